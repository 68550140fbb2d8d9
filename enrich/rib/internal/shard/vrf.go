package shard

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

// exportsRetention is how long a VRF keeps its targets after its last route has
// gone. They are configuration, so it goes on importing by them.
const exportsRetention = 24 * time.Hour

// vrfs is what a router has shown of its VRFs.
type vrfs struct {
	byName  datedMap[vrfName, Instance]
	names   datedMap[schemas.RD, string]
	exports datedMap[schemas.RD, Exports]
	locRIBs datedMap[schemas.RD, families] // those in which the Loc-RIB has had routes
}

// vrfName has a family because Junos has a table for each.
type vrfName struct {
	name string
	v6   bool
}

// Instance is the table that a router keeps a VRF's routes in.
type Instance struct {
	RD schemas.RD
	// Local says that RD is the router's own number for the table, and means
	// nothing on another router.
	Local bool
}

// Exports are the targets on a VRF's own routes. BMP does not tell what a VRF
// imports, so they stand in for that.
type Exports struct {
	Any    Targets // on any of its routes
	Common Targets // on all of them
}

// Named returns the VRF of a name, or the zero Instance.
func (v *View) Named(name string, v6 bool, t schemas.Timestamp) Instance {
	t = v.clamp(t)
	in := v.byName.at(vrfName{name, v6}, t)
	if v.names.at(in.RD, t) != name { // its distinguisher has gone to another
		return Instance{}
	}
	return in
}

// VRFName returns the name of a VRF, or "".
func (v *View) VRFName(rd schemas.RD, t schemas.Timestamp) string { return v.names.at(rd, v.clamp(t)) }

// Exports returns the targets of a VRF's routes.
func (v *View) Exports(rd schemas.RD, t schemas.Timestamp) Exports {
	return v.exports.at(rd, v.clamp(t))
}

// HasScopes reports whether any VRF has targets or a Loc-RIB.
func (v *View) HasScopes() bool { return len(v.exports.values)+len(v.locRIBs.values) > 0 || v.Outdated }

// HasLocRIB reports whether the router sends a VRF's Loc-RIB.
func (v *View) HasLocRIB(rd schemas.RD, v6 bool, t schemas.Timestamp) bool {
	family := schemas.IPv4Unicast
	if v6 {
		family = schemas.IPv6Unicast
	}
	return v.locRIBs.at(rd, v.clamp(t))&familyOf(family) != 0
}

// nameVRF takes the table name of a Peer Up.
func (s *Shard) nameVRF(p schemas.Peer, table string, at schemas.Timestamp) {
	in := Instance{RD: vrfOf(p, 0), Local: p.Type == schemas.LocalPeer || p.RD>>32 == 0}
	name, only4 := strings.CutSuffix(table, ".inet.0")
	name, only6 := strings.CutSuffix(name, ".inet6.0")
	if in.RD == 0 || name == "" {
		return
	}
	if len(s.v.names.values) > 2*s.limits.Peers || len(s.v.byName.values) > 4*s.limits.Peers {
		s.v.names, s.v.byName = datedMap[schemas.RD, string]{}, datedMap[vrfName, Instance]{}
		s.nameVRFs(at) // most are of peers that have gone
	}
	s.v.names.set(in.RD, at, name)
	if !only6 {
		s.v.byName.set(vrfName{name, false}, at, in)
	}
	if !only4 {
		s.v.byName.set(vrfName{name, true}, at, in)
	}
}

// nameVRFs takes the table names of all peers, of those that are up last.
func (s *Shard) nameVRFs(at schemas.Timestamp) {
	for _, up := range []bool{false, true} {
		for _, p := range s.v.Peers {
			if info := p.Info.Load(); info.Up == up {
				s.nameVRF(info.ID, info.TableName, at)
			}
		}
	}
}

// updateExports works out the targets of the VRFs whose routes have changed.
func (s *Shard) updateExports(at schemas.Timestamp) {
	if len(s.vrfVias) > 0 {
		s.updateAddresses()
	}
	if s.allVRFsChanged {
		s.allVRFsChanged = false
		for rd := range s.vrfVias {
			s.changedVRFs[rd] = true
		}
		for rd := range s.v.exports.values {
			s.changedVRFs[rd] = true
		}
	}
	if len(s.changedVRFs) == 0 {
		return
	}
	for rd := range s.changedVRFs {
		if exports := s.exportsOf(rd, at); exports.Any != "" {
			s.v.exports.set(rd, at, exports)
		} else if !s.v.exports.values[rd].changesAfter(at) {
			s.v.exports.set(rd, at.Add(min(exportsRetention, Forever.Sub(at))), Exports{})
		}
	}
	s.changedVRFs = map[schemas.RD]bool{} // a cleared map stays as slow to walk as it was large
}

// How surely a route's targets are those that its VRF exports, best first.
const (
	exportedHere = iota // the router itself is the next hop, or the route is from a customer's site
	sameRD              // other routers may use the distinguisher too
	inLocRIB            // imported routes are there too
	noEvidence
)

func (s *Shard) exportsOf(rd schemas.RD, at schemas.Timestamp) Exports {
	best, sets, counts := noEvidence, 0, map[schemas.RouteTarget]int{}
	for _, id := range s.vrfVias[rd] {
		evidence := s.evidence(id, at)
		if evidence == noEvidence || evidence > best {
			continue
		}
		if evidence < best {
			best, sets = evidence, 0
			clear(counts)
		}
		sets++
		for _, t := range s.v.vias[id].targets.List() {
			counts[t]++
		}
	}
	var all, common []schemas.RouteTarget
	for t, n := range counts {
		if all = append(all, t); n == sets {
			common = append(common, t)
		}
	}
	exports := Exports{Any: NewTargets(all)}
	if exports.Common = exports.Any; len(common) < len(all) {
		exports.Common = NewTargets(common)
	}
	return exports
}

func (s *Shard) evidence(id uint32, at schemas.Timestamp) int {
	way := &s.v.vias[id]
	t := &s.v.tables[way.table]
	inVRF := vrfOf(t.id, 0) != 0
	switch {
	case s.viaRoutes[id] == 0 || t.ended || t.superseded.at(at):
		return noEvidence
	case inVRF && t.rib == schemas.LocRIB:
		return inLocRIB
	case inVRF || !way.hop.IsValid() || way.hop == s.v.ID.Addr || s.v.HasAddress(way.hop):
		return exportedHere
	}
	return sameRD
}

// HasAddress reports whether an address is the router's own on a BGP session.
func (v *View) HasAddress(a netip.Addr) bool {
	_, found := slices.BinarySearchFunc(v.Addresses, a, netip.Addr.Compare)
	return found
}
