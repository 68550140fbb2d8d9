package relay

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/registry"
)

// discover gives the registry this relay's address, and links to those of the others.
func (r *relay) discover(ctx context.Context, working func()) error {
	c := r.env.Config
	client, err := registryclient.Dial(&c.Registry)
	if err != nil {
		return err
	}
	defer client.Close()
	name := registryclient.MeshGroup + "-" + r.node.ID()
	g, ctx := errgroup.WithContext(ctx)
	if c.Overlay.Listen != "" {
		host, _ := os.Hostname() // without one, a wildcard address needs overlay.advertise
		entry := registry.Registration{Name: name, Group: registryclient.MeshGroup, Host: host, Address: c.Overlay.Advertise, Site: c.Site}
		if entry.Address == "" {
			entry.Address = hostPort(r.node.Addr(), host)
		}
		g.Go(func() error { return register(ctx, client, entry) })
	}
	addresses := map[uint32]string{}
	g.Go(func() error {
		return client.Watch(ctx, 0, func(d registry.Delta) error {
			working()
			if d.Full {
				clear(addresses)
			}
			for _, n := range d.Nodes {
				delete(addresses, n.ID)
				if n.State == registry.Active && n.Group == registryclient.MeshGroup && n.Name != name {
					addresses[n.ID] = n.Address
				}
			}
			peers := slices.AppendSeq(slices.Clone(c.Overlay.Peers), maps.Values(addresses))
			for _, p := range r.node.Peers() {
				if p.Up { // a site that has lost only the registry keeps its links
					peers = append(peers, p.Address)
				}
			}
			r.node.SetPeers(peers...)
			return nil
		})
	})
	return registryclient.Explain(g.Wait())
}

// register keeps an entry until ctx ends, and then gives it up.
func register(ctx context.Context, client *registry.Client, entry registry.Registration) error {
	var node registry.Node
	err := client.Join(ctx, registry.Member{Registration: entry, OnStanding: func(s registry.Standing) { node = s.Node }})
	if err == nil && node.ID != 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = client.Shutdown(ctx, node) // if the registry misses this, the lease ends
	}
	return err
}
