package whatif

import (
	"net/netip"
	"slices"
)

// Traffic that crossed the core is rerouted by the router at which it entered,
// which prefers its own exits. That router's flows into the core tell which it is.

// entry is a router at which a destination's traffic entered the network.
type entry struct {
	router int // nowhere if it is not known
	toward int // the router that it was sent to, or nowhere
	weight float64
}

func (n *Network) indexEntries() {
	n.entries = map[netip.Prefix][]entry{}
	for i, w := range n.Ways {
		l, t := &n.links[w.Link], n.ways[i].table
		if !l.internal || w.FromCore || t.rd != 0 || !t.known {
			continue
		}
		for _, d := range w.Destinations {
			if d.Addr.IsValid() && d.Load.Bits > 0 {
				n.entries[d.block()] = append(n.entries[d.block()], entry{l.router, n.ways[i].home, d.Load.Bits})
			}
		}
	}
}

// entriesOf appends where a destination's traffic entered, with weights that add up to 1.
func (n *Network) entriesOf(list []entry, q *lookup, d *Destination) []entry {
	if !n.Ways[q.way].FromCore {
		return append(list, entry{router: q.router, weight: 1})
	}
	var sum float64
	for _, e := range n.entries[d.block()] {
		if !q.inVRF && e.router != q.router && (e.toward == nowhere || e.toward == q.router) {
			list, sum = append(list, e), sum+e.weight
		}
	}
	for i := range list {
		list[i].weight /= sum
	}
	if len(list) == 0 {
		return append(list, entry{router: nowhere, weight: 1})
	}
	return list
}

// crossing is a way through the core.
type crossing struct{ from, to int }

// cross records that traffic which entered at one router, and left at another, takes a new share's exit.
func (r *rerouter) cross(entered, left int, s share, load Load) {
	if s.router == left {
		return
	}
	if entered == nowhere || s.router == nowhere && s.target != r.unreachable() {
		r.coreMoved = true
		return
	}
	if old := (crossing{entered, left}); entered != left {
		r.crossings[old] = r.crossings[old].Plus(load.Times(-1))
	}
	if now := (crossing{entered, s.router}); entered != s.router && s.router != nowhere {
		r.crossings[now] = r.crossings[now].Plus(load)
	}
}

// loadCore puts the crossings on the internal links. Without the IGP, that can be
// done only for a core of two routers, whose links all lead to each other.
func (r *rerouter) loadCore() {
	var core []int
	for i := range r.routers {
		if len(r.routers[i].core) > 0 {
			core = append(core, i)
		}
	}
	for c, load := range r.crossings {
		links := slices.DeleteFunc(slices.Clone(r.routers[c.from].core), func(l int) bool { return r.linkDown[l] })
		if len(core) != 2 || !slices.Contains(core, c.to) || len(links) == 0 {
			r.coreMoved = true
			return
		}
		var sum float64
		for _, l := range links {
			sum += r.links[l].before.Bits
		}
		for _, l := range links {
			part := 1 / float64(len(links))
			if sum > 0 {
				part = r.links[l].before.Bits / sum
			}
			r.change[l] = r.change[l].Plus(load.Times(part))
		}
	}
}
