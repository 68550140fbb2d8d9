package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/registry"
)

const (
	// maxSiteNodes keeps one site from taking all of the core's node ids.
	maxSiteNodes = 1000
	// After this long without a list of nodes from a site, their leases are no longer renewed.
	rosterSilence = 10 * time.Second
)

// gateway calls the core's registry on behalf of edge sites. It has an ordinary node's rights,
// and not an admin's.
type gateway struct {
	mesh     *overlay.Node
	site     string
	client   *registry.Client
	problems *siteProblems
	nonce    string // tells its registrations from those of a spare relay

	mu     sync.Mutex
	counts map[string]int // of proxies, by site
}

func newGateway(mesh *overlay.Node, client *registry.Client, problems *siteProblems) *gateway {
	return &gateway{mesh: mesh, site: mesh.Site(mesh.ID()), client: client, problems: problems, nonce: rand.Text(), counts: map[string]int{}}
}

func (g *gateway) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return g.mesh.Consume(ctx, nodesChannel+g.site+"/", g.serve) })
	group.Go(func() error { return g.sendSettings(ctx) })
	return group.Wait()
}

// sendSettings gives each edge the version in force, and then each new one.
func (g *gateway) sendSettings(ctx context.Context) error {
	edges, err := g.mesh.Produce(settingsChannel + g.site + "/")
	if err != nil {
		return err
	}
	defer edges.Close()
	var last []byte
	var served []overlay.Consumer
	for retry.Sleep(ctx, syncInterval) {
		consumers := slices.DeleteFunc(edges.Consumers(), func(c overlay.Consumer) bool { return c.Room() <= 0 })
		if len(consumers) == 0 {
			continue
		}
		call, cancel := context.WithTimeout(ctx, callTimeout)
		_, s, err := g.client.Config(call)
		cancel()
		// Join reports a lost registry, so the error is ignored here. Settings that were copied from
		// another core are not passed on, or two sites that follow each other would push for ever.
		if err != nil || s.Version == 0 || s.Upstream != 0 {
			continue
		}
		event, err := message{Settings: &coreSettings{s.Version, s.Time.UTC(), s.Author, s.Document}}.encode()
		if err != nil {
			return err
		}
		if !bytes.Equal(event, last) {
			last, served = event, nil
		}
		lacking := slices.DeleteFunc(slices.Clone(consumers), func(c overlay.Consumer) bool { return slices.Contains(served, c) })
		if served = consumers; len(lacking) > 0 {
			if err := edges.SendTo(event, lacking...); err != nil {
				return err
			}
		}
	}
	return nil
}

// serve keeps the nodes that one relay lists registered, for as long as it keeps sending its list.
func (g *gateway) serve(ctx context.Context, s *overlay.Stream) {
	subject, proxies := "the nodes of the site "+s.Site, map[string]*proxy{}
	defer func() {
		for _, p := range proxies {
			p.stop()
		}
		g.problems.set(subject, nil, "")
	}()
	for {
		wait, cancel := context.WithTimeout(ctx, rosterSilence)
		event, err := receive(wait, s)
		cancel()
		if err != nil {
			return
		}
		m, err := parseMessage(event)
		if err == nil && s.Site != g.site {
			err = g.reconcile(ctx, s, m.Nodes, proxies)
		}
		if errors.Is(err, registry.ErrUnavailable) { // Join reports that
			err = nil
		}
		g.problems.set(subject, err, "Some of them are missing from `weir nodes`. Run the same release at that site and in the registries here.")
	}
}

// reconcile makes the proxies match a roster.
func (g *gateway) reconcile(ctx context.Context, s *overlay.Stream, nodes []edgeNode, proxies map[string]*proxy) (err error) {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	roster := map[string]edgeNode{}
	for _, n := range nodes {
		roster[n.Name] = n
	}
	for name, p := range proxies {
		if n, listed := roster[name]; !listed || n.Stopped || g.registration(s, n) != p.registration {
			p.stop()
			delete(proxies, name)
			if granted := p.granted.Load(); n.Stopped && granted != nil {
				_ = g.client.Shutdown(call, *granted) // if the registry misses this, the lease ends
			}
		}
	}
	list := sync.OnceValues(func() (registry.Delta, error) { return g.client.List(call, 0) })
	for _, n := range nodes {
		if p := proxies[n.Name]; p != nil {
			err = cmp.Or(err, p.report(call, g.client, n))
			continue
		} else if n.Stopped {
			continue
		}
		here, listErr := list()
		if listErr != nil {
			return listErr
		}
		// A site whose registry.addresses name this registry is listed already.
		if slices.ContainsFunc(here.Nodes, func(own registry.Node) bool { return own.Name == n.Name && own.Instance == n.Instance }) {
			continue
		}
		if !g.count(s.Site, 1) {
			return fmt.Errorf("the site has more than %d nodes", maxSiteNodes)
		}
		p := startProxy(ctx, g.client, g.registration(s, n))
		p.release = func() { g.count(s.Site, -1) }
		proxies[n.Name] = p
	}
	return err
}

// registration names an edge's node after a site in its relay's certificate, whatever site the
// node claims.
func (g *gateway) registration(s *overlay.Stream, n edgeNode) registry.Registration {
	site := s.Site
	if slices.Contains(s.Sites(), n.Site) {
		site = n.Site
	}
	return registry.Registration{
		Name: site + "/" + n.Name, Instance: fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, g.nonce, s.Producer, n.Instance))),
		Group: registryclient.EdgeGroup(n.Role), Host: n.Host, Address: n.Address, Site: site, Build: n.Build,
	}
}

// count changes a site's number of proxies, unless that would pass the limit.
func (g *gateway) count(site string, change int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.counts[site]+change > maxSiteNodes {
		return false
	}
	if g.counts[site] += change; g.counts[site] == 0 {
		delete(g.counts, site)
	}
	return true
}

// proxy holds one edge node's lease in the core's registry.
type proxy struct {
	registration registry.Registration
	cancel       context.CancelFunc
	release      func()
	joining      sync.WaitGroup
	granted      atomic.Pointer[registry.Node]
	refused      atomic.Pointer[error]
	reported     registry.Node
}

func startProxy(ctx context.Context, client *registry.Client, r registry.Registration) *proxy {
	p := &proxy{registration: r}
	ctx, p.cancel = context.WithCancel(ctx)
	member := registry.Member{Registration: r, OnStanding: func(s registry.Standing) {
		if p.refused.Store(nil); s.Node.ID != 0 {
			p.granted.Store(&s.Node)
		}
	}}
	p.joining.Go(func() {
		for ctx.Err() == nil {
			// If the name is in use, a spare relay at either site has registered it.
			if err := client.Join(ctx, member); err != nil && !errors.Is(err, registry.ErrNameInUse) {
				p.refused.Store(&err)
			}
			retry.Sleep(ctx, rosterSilence)
		}
	})
	return p
}

// stop ends the renewals, so the lease expires.
func (p *proxy) stop() {
	p.cancel()
	p.joining.Wait()
	p.release()
}

// report passes on which settings the node runs, if the registry has not been told.
func (p *proxy) report(ctx context.Context, client *registry.Client, n edgeNode) error {
	if refused := p.refused.Load(); refused != nil {
		return fmt.Errorf("the registry refuses %.80q: %w", n.Name, *refused)
	}
	granted := p.granted.Load()
	if granted == nil {
		return nil
	}
	now := *granted
	if now.SettingsVersion, now.SettingsError = n.Settings, n.SettingsError; now == p.reported {
		return nil
	}
	err := client.ReportSettings(ctx, now)
	if err == nil {
		p.reported = now
	}
	return err
}
