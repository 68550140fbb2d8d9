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
	VRF      string // its name
	NextHop  netip.Addr
	Label    uint32
	Imported bool // as for a flow from a file
}

// Explanation lists every route that covers an address.
type Explanation struct {
	Router     schemas.RouterID // the exporter's own, unless Match is NoMatch
	Match      MatchKind
	RD         schemas.RD  // of the table that the query names, or 0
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
	Targets    []schemas.RouteTarget
	OriginAS   uint32
	Stale      bool // from an earlier session
	// Rejected marks a pre-policy route that is missing from the routes that its
	// router reports as accepted.
	Rejected bool
	// Usable marks the routes that the flow could take: the winner and its
	// alternatives, on any router.
	Usable bool
	Chosen bool
	Reason string // why it won or lost, in a few words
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
	l.Time, l.Own, l.Hop, l.Label = cmp.Or(q.Time, shard.Forever), own, shard.Hop(q.NextHop), q.Label
	t := r.vrfs.table(&schemas.VRF{RD: q.RD, Name: q.VRF}, vrfQuery{q.Exporter.Addr, own, l.Time, q.Addr.Unmap().Is6()})
	l.VRF, l.Table, e.RD = t.rd, t.kind, t.rd
	b.Run()
	e.TooOld = st.tooOld(l)
	x := explainer{Lookup: l, addr: q.Addr.Unmap()}
	x.scope, _ = b.Scope(0)
	for _, v := range st.Views {
		first := len(e.Candidates)
		b.Each(0, v, func(h search.Hit) bool {
			e.Candidates = append(e.Candidates, x.candidate(h))
			return true
		})
		clearAccepted(e.Candidates[first:])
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

// explainer describes the routes that a finished lookup met.
type explainer struct {
	*search.Lookup
	addr  netip.Addr
	scope shard.Scope
}

func (l *explainer) candidate(h search.Hit) Candidate {
	v, source := h.View, h.View.Source(h.Route)
	c := Candidate{
		Router: v.ID, Peer: source.Peer, RIB: source.RIB, Family: source.Family, Stale: source.Stale,
		Route:   schemas.NLRI{Prefix: netip.PrefixFrom(l.addr, h.Bits).Masked(), RD: source.RD, PathID: h.Route.PathID, Label: h.Route.Label},
		NextHop: v.NextHop(h.Route), OriginAS: v.OriginAS(h.Route), Targets: source.Targets.List(),
		Chosen: v == l.Hit.View && h.Route == l.Hit.Route && h.Bits == l.Hit.Bits,
	}
	a := &c.Attributes
	v.Unpack(h.Route, a)
	a.ASPath, a.Communities, a.LargeCommunities = slices.Clone(a.ASPath), slices.Clone(a.Communities), slices.Clone(a.LargeCommunities)
	switch outside := l.whyOutside(h); {
	case c.Chosen:
		c.Usable, c.Reason = true, l.whyWon()
	case v.Superseded(h.Route, l.Time):
		c.Rejected, c.Reason = true, "rejected: not among the routes that the router accepted"
	case outside != "":
		c.Reason = outside
	default:
		c.Usable, c.Reason = true, l.whyLost(h)
	}
	return c
}

// clearAccepted takes the mark off those superseded routes of one router that
// it also reports after policy. A Loc-RIB does not name a route's peer, and
// policy may have changed its next hop or its path.
func clearAccepted(all []Candidate) {
	for i := range all {
		pre := &all[i]
		if pre.Rejected && slices.ContainsFunc(all, func(c Candidate) bool {
			if c.Route.Prefix != pre.Route.Prefix || c.Route.RD != pre.Route.RD {
				return false
			}
			same := c.NextHop == pre.NextHop || slices.Equal(c.Attributes.ASPath, pre.Attributes.ASPath)
			if c.RIB == schemas.LocRIB {
				return same && c.Peer.RD == pre.Peer.RD
			}
			return c.RIB == schemas.AdjInPost && c.Peer.Key() == pre.Peer.Key() &&
				(c.Route.PathID == pre.Route.PathID || c.Route.PathID == 0 && same)
		}) {
			pre.Rejected, pre.Reason = false, "before policy; the accepted copy counts"
		}
	}
}

func (l *explainer) whyWon() string {
	switch {
	case l.Hit.Basis == search.ByTarget:
		return "VPN route that the VRF imports by its route target"
	case l.Hit.Basis == search.ByDoubt:
		return "VPN route that the VRF may import, and the only one with the flow's next hop"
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

// whyOutside says why a route is not in the flow's table, or returns "".
func (l *explainer) whyOutside(h search.Hit) string {
	won, vrf, scope := l.Hit, h.View.VRF(h.Route), l.scope
	if l.Table == search.LocalVRF && h.View != l.Own {
		scope.RD = 0
	}
	switch is := h.View.Relation(h.Route, &scope); {
	case won.View != nil && vrf == won.View.VRF(won.Route) && won.Basis != search.ByTable,
		l.VRF == 0 && vrf == 0 && won.View != nil && won.Basis == search.ByTable,
		is == shard.InTable || is == shard.Imported:
		return ""
	case vrf == 0:
		return "in the global table, and the flow is not"
	case l.Table == search.UnknownVRF:
		return "the exporter's router has no VRF of that name"
	case l.VRF == 0 && won.View == nil:
		return "several VRFs fit, and the flow names none"
	case l.VRF != 0 && is == shard.Unknown:
		return "route targets unknown until the router's next BMP session"
	case l.VRF != 0 && scope.LocRIB && (vrf == l.VRF || is == shard.Doubtful):
		return "not in the VRF's Loc-RIB"
	case is == shard.Doubtful:
		return "its route targets differ from the VRF's"
	}
	return "in another VRF"
}

func (l *explainer) whyLost(h search.Hit) string {
	won := l.Hit
	switch {
	case won.View == nil:
		return "a more specific VPN route has unknown route targets"
	case won.View == l.Own && h.View != l.Own:
		return "not on the exporter's router"
	case won.Basis != search.ByTable && l.Label != 0 && won.Route.Label == l.Label && h.Route.Label != l.Label:
		return "not the flow's label"
	case h.Bits < won.Bits:
		return "shorter prefix"
	case l.HasHop(won) && !l.HasHop(h):
		return "not the flow's next hop"
	case h.Bits > won.Bits:
		return "not the flow's label or next hop"
	case h.View == won.View:
		return lostAt[h.View.Deciding(won.Route, h.Route)]
	}
	if c, rule := shard.Prefer(won.View, won.Route, h.View, h.Route); c < 0 {
		return lostAt[rule]
	}
	return "tie, lost on the router's site and address"
}
