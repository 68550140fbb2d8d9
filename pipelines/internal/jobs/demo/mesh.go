package demo

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
	"github.com/weirflow/weir/schemas"
)

const relayed = schemas.TopicFlows + "," + schemas.TopicBMP

// Mesh spreads the routers over sites that are all linked to each other. The
// first site stores the flows. The others only collect and relay.
type Mesh struct {
	network   *Network
	addresses []string   // of each site's relay
	proxy     *linkProxy // the link from the second site to the first
}

// NewMesh plans from 2 sites to one for each router.
func (n *Network) NewMesh(count int) (*Mesh, error) {
	addresses, err := freeAddresses(count + 1)
	if err != nil {
		return nil, err
	}
	return &Mesh{n, addresses[:count], &linkProxy{from: addresses[count], to: addresses[0]}}, nil
}

func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}

// Settings returns those of the first site.
func (m *Mesh) Settings() []string {
	return []string{
		"site=" + sites[0].code, "overlay.listen=" + m.addresses[0], "relay.import=" + relayed, "relay.stores=" + relay.NetworksStore,
		"relay.store_writers=" + config.Default().Site, // that of a command with no settings
		"overlay.id=", "overlay.discover=false", "overlay.forward=true", "overlay.tls.ca_file=", "overlay.tls.cert_file=", "overlay.tls.key_file=",
	}
}

// Stages returns the first site's routers, the link that fails, and each other
// site, which serve runs on a Kafka of its own under dir.
func (m *Mesh) Stages(dir string, serve func(ctx context.Context, site *stage.Env, routers stage.Starter) error) []stage.Starter {
	routers := m.network.Routers
	stages := []stage.Starter{m.network.StartRouters(slices.Concat(routers[:1], routers[len(m.addresses):])...), m.proxy.start}
	for i := 1; i < len(m.addresses); i++ {
		stages = append(stages, func(_ context.Context, env *stage.Env) (stage.Runner, error) {
			site, err := m.site(i, dir, env.Stderr)
			return stage.RunFunc(func(ctx context.Context) error {
				return serve(ctx, site, m.network.StartRouters(routers[i]))
			}), err
		})
	}
	return stages
}

func (m *Mesh) site(i int, dir string, stderr io.Writer) (*stage.Env, error) {
	free, err := freeAddresses(3)
	if err != nil {
		return nil, err
	}
	c := config.Default()
	c.Site, c.DataDir, c.HTTP.Listen, c.Log.Level = sites[i].code, filepath.Join(dir, sites[i].code), "", "error"
	c.Kafka.EmbeddedListen, c.Collect.FlowListen, c.Collect.BMPListen = free[0], free[1:2], free[2]
	c.Registry.Listen, c.Relay.Export = "", strings.Split(relayed, ",")
	c.Relay.ExportTo = []string{sites[0].code}
	c.Overlay.Listen, c.Overlay.Peers = m.addresses[i], m.addresses[:i]
	if i == 1 {
		c.Overlay.Peers = []string{m.proxy.from}
	}
	return stage.NewEnv("up", config.NewLive(config.Source{}, c), stderr), c.Validate()
}

// Address returns the first site's relay's.
func (m *Mesh) Address() string { return m.addresses[0] }

// Link names the sites at the ends of the link that fails.
func (*Mesh) Link() (edge, core string) { return sites[1].code, sites[0].code }

// SetLinkDown makes the link fail, or work again.
func (m *Mesh) SetLinkDown(down bool) { m.proxy.cut.Store(down) }
