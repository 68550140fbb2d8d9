package shard

import (
	"github.com/weirflow/weir/schemas"
)

// Scope is the routes of one router that a flow in a VRF may take.
type Scope struct {
	RD      schemas.RD // of the VRF's table; 0 if this router has none
	Exports Exports
	Imports Targets // as configured; they replace Exports
	// LocRIB says that the exporter's router reports the VRF's Loc-RIB, which
	// already holds what the VRF imports.
	LocRIB bool

	mask uint32
}

// Prepare must be called once the targets are set. It reports whether there are any.
func (s *Scope) Prepare() bool {
	s.mask = s.Exports.Any.mask() | s.Imports.mask()
	return s.mask != 0
}

// Membership says how surely a route is in a VRF.
type Membership uint8

// The memberships.
const (
	Foreign  Membership = iota
	InTable             // it has the VRF's distinguisher
	Imported            // its targets are the VRF's
	// Doubtful is a route that shares only some targets with the VRF, as the
	// routes of two customers do that both export to a management VPN.
	Doubtful
	// Unknown is a VPN route where a checkpoint of format 1 hides the targets.
	Unknown
	memberships
)

// Members are the routes of one prefix, by membership.
type Members [memberships][]Route

// Gather sets out to the routes of a prefix that may be in a VRF.
func (v *View) Gather(head uint32, m Moment, s *Scope, out *Members) {
	for i := range out {
		out[i] = out[i][:0]
	}
	list := v.before(head, m.limit)
	for i := range list.len() {
		way := &v.vias[list.via(i)]
		if way.vrf != s.RD && way.mask&s.mask == 0 && !v.Outdated || !v.tables[way.table].serves(m.time) {
			continue
		}
		if is := v.membership(way, s); is != Foreign {
			out[is] = append(out[is], list.route(i))
		}
	}
}

// Membership says how surely a route is in a VRF.
func (v *View) Membership(r Route, s *Scope) Membership { return v.membership(&v.vias[r.via], s) }

func (v *View) membership(way *via, s *Scope) Membership {
	t, own := &v.tables[way.table], s.Exports
	switch {
	case way.vrf == 0 || s.LocRIB && t.rib == schemas.AdjInPre:
		return Foreign
	case way.vrf == s.RD:
		if way.rd == 0 || way.targets == "" || own.Any == "" || way.targets.shared(own.Any)+way.targets.shared(s.Imports) > 0 {
			return InTable
		}
		return Doubtful // a distinguisher is no promise that the route is imported
	case s.LocRIB && way.mask&s.mask == 0:
		return Foreign
	case v.Outdated && way.rd != 0 && (way.targets == "" && t.outdated || s.mask == 0):
		return Unknown
	}
	shared, common := way.targets.shared(own.Any), way.targets.shared(own.Common)
	sure := common > 0 && common == own.Common.len() || shared == way.targets.len() && (common > 0 || own.Common == "")
	if s.Imports != "" {
		shared, sure = way.targets.shared(s.Imports), true
	}
	switch {
	case shared == 0:
		return Foreign
	case sure && !s.LocRIB:
		return Imported
	}
	return Doubtful
}
