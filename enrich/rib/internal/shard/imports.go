package shard

import "github.com/weirflow/weir/schemas"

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

// Relation says how surely a route is in a VRF.
type Relation uint8

// The relations.
const (
	Foreign  Relation = iota
	InTable           // it has the VRF's distinguisher
	Imported          // its targets are the VRF's
	// Doubtful is a route that shares only some targets with the VRF, as the
	// routes of two customers do that both export to a management VPN.
	Doubtful
	// Unknown is a VPN route where a checkpoint of format 1 hides the targets.
	Unknown
	relations
)

// RelatedRoutes are the routes of one prefix, by relation.
type RelatedRoutes [relations][]Route

// viaTag lets Gather pass over other customers' routes without loading their vias.
type viaTag struct{ vrf, targets uint32 }

func hashRD(rd schemas.RD) uint32 { return uint32(rd * 0x9e3779b97f4a7c15 >> 32) }

// Gather sets out to the routes of a prefix that may be in a VRF, and reports
// whether it found any.
func (v *View) Gather(head uint32, m Moment, s *Scope, out *RelatedRoutes) (found bool) {
	for i := range out {
		out[i] = out[i][:0]
	}
	list, tags, vrf, mask, all := v.before(head, m.limit), v.viaTags, hashRD(s.RD), s.mask, v.Outdated
	for i, n, width := 0, list.len(), list.width(); i < n; i++ {
		id := list[versionHeader+i*width]
		if tag := tags[id]; tag.vrf != vrf && tag.targets&mask == 0 && !all {
			continue
		}
		way := &v.vias[id]
		if !v.tables[way.table].serves(m.time) {
			continue
		}
		if is := v.relation(way, s); is != Foreign {
			out[is], found = append(out[is], list.route(i)), true
		}
	}
	return found
}

// Relation says how surely a route is in a VRF.
func (v *View) Relation(r Route, s *Scope) Relation { return v.relation(&v.vias[r.via], s) }

func (v *View) relation(way *via, s *Scope) Relation {
	t, own := &v.tables[way.table], s.Exports
	switch {
	case way.vrf == 0 || s.LocRIB && t.rib == schemas.AdjInPre:
		return Foreign
	case way.vrf == s.RD:
		if way.rd == 0 || way.targets == "" || own.Any == "" || way.targets.shared(own.Any)+way.targets.shared(s.Imports) > 0 {
			return InTable
		}
		return Doubtful // a distinguisher is no promise that the route is imported
	case v.Outdated && !s.LocRIB && way.rd != 0 && (way.targets == "" && t.outdated || s.mask == 0):
		return Unknown
	}
	shared := way.targets.shared(own.Any)
	common := shared
	if shared > 0 && own.Common.len() < own.Any.len() {
		common = way.targets.shared(own.Common)
	}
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
