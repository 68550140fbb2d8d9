package relay

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// maxRemembered bounds the sites, and the neighbours, that a relay remembers.
const maxRemembered = 4096

var (
	linkUp = prometheus.NewDesc("weir_overlay_link_up",
		"Whether a link is up, by the neighbour's id, or its address until it has answered.", []string{"peer"}, nil)
	siteReachable = prometheus.NewDesc("weir_overlay_site_reachable",
		"Whether there is a path to a site that this relay has seen since it started.", []string{"site"}, nil)
)

// presence remembers the sites and links that a relay has had, so that it can
// tell when one is missing. Commands that join the mesh count as neither.
type presence struct {
	mu         sync.Mutex
	sites      map[string]bool
	neighbours map[string]bool // except those whose link was closed on request
}

func (p *presence) note(e overlay.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Kind == overlay.PeerRemoved {
		delete(p.neighbours, e.Node)
	} else if e.Kind == overlay.PeerAdded && !IsVisitor(e.Node) && len(p.neighbours) < maxRemembered {
		p.neighbours[e.Node] = true
	}
}

// states returns whether each link is up, and whether each other site is reachable.
func (p *presence) states(node *overlay.Node) (links, sites map[string]bool) {
	nodes, dialled := node.Nodes(), node.Peers()
	p.mu.Lock()
	defer p.mu.Unlock()
	for site := range p.sites {
		p.sites[site] = false
	}
	for _, n := range nodes {
		_, known := p.sites[n.Site]
		if n.Site != "" && n.Site != nodes[0].Site && !IsVisitor(n.ID) && (known || len(p.sites) < maxRemembered) {
			p.sites[n.Site] = true
		}
	}
	links = map[string]bool{}
	for id := range p.neighbours {
		links[id] = slices.Contains(nodes[0].Peers, id)
	}
	for _, peer := range dialled {
		links[cmp.Or(peer.ID, peer.Address)] = peer.Up
	}
	return links, maps.Clone(p.sites)
}

func (r *relay) reportLostSites(report *status.Report) {
	_, sites := r.presence.states(r.node)
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		if !sites[site] {
			report.AddProblem("site "+site, "The relay "+r.node.ID()+" has no path to it.",
				"Check its relay, its certificate and its links. Its records wait in its Kafka. If it is gone for good, restart this relay.")
		}
	}
}

// presenceMetrics is the Prometheus collector of a relay's links and sites.
type presenceMetrics struct{ *relay }

// Describe implements prometheus.Collector.
func (presenceMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- linkUp
	out <- siteReachable
}

// Collect implements prometheus.Collector.
func (m presenceMetrics) Collect(out chan<- prometheus.Metric) {
	links, sites := m.presence.states(m.node)
	for desc, states := range map[*prometheus.Desc]map[string]bool{linkUp: links, siteReachable: sites} {
		for name, up := range states {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, telemetry.OneIf(up), name)
		}
	}
}
