package rib

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// Query asks how a flow's destination would be looked up.
type Query struct {
	Addr     netip.Addr
	Time     schemas.Timestamp  // zero means now
	Exporter schemas.ExporterID // optional, as are the rest
	Name     string             // the exporter's
	RD       schemas.RD
	NextHop  netip.Addr
	Label    uint32
	Imported bool // as for a flow from a file
}

// Explanation lists every route that covers an address.
type Explanation struct {
	Router     schemas.RouterID // the exporter's own, unless Match is NoMatch
	Match      MatchKind
	Candidates []Candidate // the winner first, if there is one
	TooOld     bool        // the time lies before the history kept
}

// Candidate is one route that covers an address.
type Candidate struct {
	Router     schemas.RouterID
	Peer       schemas.Peer
	RIB        schemas.RIBKind
	Family     schemas.Family
	Route      schemas.NLRI
	NextHop    netip.Addr
	Attributes schemas.Attributes
	OriginAS   uint32
	Stale      bool // from an earlier session
	Chosen     bool
	Reason     string // why it won or lost, in a few words
}

// Explain answers a query as Enrich would, and says why.
func (r *RIB) Explain(q Query) Explanation {
	st := r.state.Load().serving(q.Imported)
	var e Explanation
	var own *shard.View
	if i, kind := r.match(st, q.Exporter, q.Name); kind != NoMatch {
		own = st.Views[i]
		e.Router, e.Match = own.ID, kind
	}
	if !q.Addr.IsValid() {
		return e
	}
	b := new(search.Batch)
	b.Start(&st.Routers)
	l := b.Add(q.Addr)
	l.Time, l.Own, l.VRF, l.Hop, l.Label = cmp.Or(q.Time, shard.Forever), own, q.RD, shard.Hop(q.NextHop), q.Label
	b.Run()
	e.TooOld = st.tooOld(l)
	for _, v := range st.Views {
		b.Each(0, v, func(h search.Hit) bool {
			e.Candidates = append(e.Candidates, candidate(q.Addr.Unmap(), l, h))
			return true
		})
	}
	slices.SortStableFunc(e.Candidates, func(a, b Candidate) int {
		switch {
		case a.Chosen:
			return -1
		case b.Chosen:
			return 1
		}
		return cmp.Compare(b.Route.Prefix.Bits(), a.Route.Prefix.Bits())
	})
	return e
}

func candidate(addr netip.Addr, l *search.Lookup, h search.Hit) Candidate {
	v, source := h.View, h.View.Source(h.Route)
	c := Candidate{
		Router: v.ID, Peer: source.Peer, RIB: source.RIB, Family: source.Family, Stale: source.Stale,
		Route:   schemas.NLRI{Prefix: netip.PrefixFrom(addr, h.Bits).Masked(), RD: source.RD, PathID: h.Route.PathID, Label: h.Route.Label},
		NextHop: v.NextHop(h.Route), OriginAS: v.OriginAS(h.Route),
		Chosen: v == l.Hit.View && h.Route == l.Hit.Route && h.Bits == l.Hit.Bits,
	}
	a := &c.Attributes
	v.Unpack(h.Route, a)
	a.ASPath, a.Communities, a.LargeCommunities = slices.Clone(a.ASPath), slices.Clone(a.Communities), slices.Clone(a.LargeCommunities)
	if c.Chosen {
		c.Reason = whyWon(l)
	} else {
		c.Reason = whyLost(l, h)
	}
	return c
}

func whyWon(l *search.Lookup) string {
	switch {
	case l.Hit.Basis == search.ByLabel:
		return "VPN route with the flow's next hop and label"
	case l.Hit.Basis == search.ByGuess:
		return "no global route, and no other VRF fits as well"
	case l.Own == nil:
		return "best route of the longest prefix"
	case l.Hit.View == l.Own:
		return "best route of the longest prefix on the exporter's router"
	}
	return "the exporter's router has no route, or only a default"
}

var lostAt = [...]string{
	shard.RuleRIB:        "lesser view (Loc-RIB, then post-policy, then pre-policy)",
	shard.RuleLocalPref:  "lower local preference",
	shard.RulePathLength: "longer AS path",
	shard.RuleOrigin:     "worse origin",
	shard.RuleMED:        "higher MED",
	shard.RuleExternal:   "learned over iBGP",
	shard.RuleIdentity:   "tie, lost on BGP id, peer address or path id",
}

func whyLost(l *search.Lookup, h search.Hit) string {
	won, vrf := l.Hit, h.View.VRF(h.Route)
	switch {
	case won.View == nil && l.VRF == 0:
		return "several VRFs fit, and the flow names none"
	case won.View == nil || vrf != won.View.VRF(won.Route):
		if vrf == 0 {
			return "in the global table, and the flow is not"
		}
		return "in another VRF"
	case won.View == l.Own && h.View != l.Own:
		return "not on the exporter's router"
	case won.Basis != search.ByTable && won.Route.Label == l.Label && h.Route.Label != l.Label:
		return "not the flow's label"
	case h.Bits < won.Bits:
		return "shorter prefix"
	case l.HasHop(won) && !l.HasHop(h):
		return "not the flow's next hop"
	case h.View == won.View:
		return lostAt[h.View.Deciding(won.Route, h.Route)]
	}
	if c, rule := shard.Prefer(won.View, won.Route, h.View, h.Route); c < 0 {
		return lostAt[rule]
	}
	return "tie, lost on the router's site and address"
}
