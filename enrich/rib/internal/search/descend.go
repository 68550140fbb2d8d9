package search

import (
	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// probes are lookups on their way through one router each.
type probes struct {
	lookups [Size]uint8
	refs    [Size]index.Ref // the prefix to try
	heads   [Size]uint32
	routes  [Size]shard.Route
	runs    [Size]run
	used    int // the most runs since Clear
}

// run is neighbouring probes of one router at one time, as the flows of a
// datagram are.
type run struct {
	view     *shard.View
	trie     *index.Trie
	moment   shard.Moment
	from, to int
}

// probe searches a router for each of some lookups, or with no router given,
// each lookup's own.
func (b *Batch) probe(lookups []uint8, other *shard.View) {
	p := &b.probes
	runs, n := p.runs[:0], 0
	var r *run
	var time schemas.Timestamp
	for _, i := range lookups {
		l, v := &b.Lookups[i%Size], other
		if v == l.Own {
			continue
		}
		if v == nil {
			v = l.Own
		}
		trie, ref := b.start(int(i%Size), v)
		if ref.Bits() < l.floor() {
			continue
		}
		if r == nil || v != r.view || l.Time != time || n-r.from == index.Group {
			runs = append(runs, run{v, trie, v.At(l.Time), n, n})
			r, time = &runs[len(runs)-1], l.Time
		}
		p.lookups[n], p.refs[n] = i, ref
		n++
		r.to = n
	}
	p.used = max(p.used, len(runs))
	for len(runs) > 0 {
		b.pick(runs)
		runs = b.climb(b.recordHits(runs))
	}
}

// floor is the length below which a prefix cannot win.
func (l *Lookup) floor() int {
	if l.Hit.View != nil && l.Hit.View == l.Own {
		return 1 // the own router's default route yields only to a more specific one
	}
	return l.Hit.Bits
}

// pick finds the route, if any, that each probe's prefix has.
func (b *Batch) pick(runs []run) {
	p := &b.probes
	for i := range runs {
		r := &runs[i]
		r.view.Locate(p.refs[r.from:r.to], p.heads[r.from:r.to])
	}
	for i := range runs {
		r := &runs[i]
		r.view.Heads(p.heads[r.from:r.to])
	}
	for i := range runs {
		b.choose(&runs[i])
	}
}

// choose is the step from heads to routes.
func (b *Batch) choose(r *run) {
	p := &b.probes
	heads, routes := p.heads[r.from:r.to], p.routes[r.from:r.to]
	r.view.SingleRoutes(heads, r.moment, routes)
	for j := range routes {
		if l := &b.Lookups[p.lookups[r.from+j]%Size]; !routes[j].IsValid() || l.VRF != 0 {
			routes[j] = r.view.Pick(heads[j], r.moment, l.VRF, l.Hop)
		}
	}
	r.view.PrefetchAttributes(routes, heads)
}

// recordHits gives the lookups what their probes found, and keeps the probes that
// found nothing.
func (b *Batch) recordHits(runs []run) []run {
	p := &b.probes
	left, n := runs[:0], 0
	for i := range runs {
		r, from := &runs[i], n
		for j := r.from; j < r.to; j++ {
			switch l, route := &b.Lookups[p.lookups[j]%Size], &p.routes[j]; {
			case !route.IsValid():
				p.lookups[n], p.refs[n] = p.lookups[j], p.refs[j]
				n++
			case r.view == l.Own:
				l.Hit.View, l.Hit.Route, l.Hit.Bits = r.view, *route, p.refs[j].Bits()
			default:
				l.offer(&Hit{View: r.view, Route: *route, Bits: p.refs[j].Bits()})
			}
		}
		if n > from {
			left = append(left, run{r.view, r.trie, r.moment, from, n})
		}
	}
	return left
}

// climb moves each probe to the next shorter prefix, and keeps those that may
// still win.
func (b *Batch) climb(runs []run) []run {
	p := &b.probes
	for i := range runs {
		r := &runs[i]
		for j := r.from; j < r.to; j++ {
			p.refs[j] = r.trie.Parent(p.refs[j])
		}
	}
	left, n := runs[:0], 0
	for i := range runs {
		r, from := &runs[i], n
		for j := r.from; j < r.to; j++ {
			if p.refs[j].Bits() >= b.Lookups[p.lookups[j]].floor() {
				p.lookups[n], p.refs[n] = p.lookups[j], p.refs[j]
				n++
			}
		}
		if n > from {
			left = append(left, run{r.view, r.trie, r.moment, from, n})
		}
	}
	return left
}
