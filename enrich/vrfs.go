package enrich

import (
	"net/netip"
	"slices"

	"github.com/weirflow/weir/enrich/internal/flat"
	"github.com/weirflow/weir/internal/privateip"
	"github.com/weirflow/weir/schemas"
)

// vrfNetworks holds the networks of each VRF. They are plain steps, since there
// may be thousands of VRFs, and an Index is large even when it is empty.
type vrfNetworks struct {
	byRD   map[schemas.RD]*flat.Steps
	byName map[string]*flat.Steps // in lower case
}

func (e *NetworkEntry) inVRF() bool { return e.RD != 0 || !schemas.IsGlobalVRF(e.VRF) }

// indexVRFs groups sorted entries by VRF, and has build make each group's steps.
//
// An RD tells VRFs apart, since NetBox lets two have one name. An entry with only a
// name belongs to every VRF of that name. A flow with only such a shared name gets
// just those entries.
func indexVRFs(sorted []rankedEntry, entry func(rankedEntry) *NetworkEntry, build func([]rankedEntry) flat.Steps) *vrfNetworks {
	rds := map[string][]schemas.RD{}
	for _, ranked := range sorted {
		e := entry(ranked)
		if name := string(appendFolded(nil, e.VRF)); e.RD != 0 && !schemas.IsGlobalVRF(name) && !slices.Contains(rds[name], e.RD.Canonical()) {
			rds[name] = append(rds[name], e.RD.Canonical())
		}
	}
	byRD, byName := map[schemas.RD][]rankedEntry{}, map[string][]rankedEntry{}
	for _, ranked := range sorted {
		e := entry(ranked)
		if rd := e.RD.Canonical(); rd != 0 {
			byRD[rd] = append(byRD[rd], ranked)
			continue
		}
		name := string(appendFolded(nil, e.VRF))
		byName[name] = append(byName[name], ranked)
		for _, rd := range rds[name] {
			byRD[rd] = append(byRD[rd], ranked)
		}
	}
	v := &vrfNetworks{map[schemas.RD]*flat.Steps{}, map[string]*flat.Steps{}}
	for rd, entries := range byRD {
		v.byRD[rd] = new(build(entries))
	}
	for name, entries := range byName {
		if len(rds[name]) != 1 {
			v.byName[name] = new(build(entries))
		}
	}
	for name, shared := range rds {
		if len(shared) == 1 {
			v.byName[name] = v.byRD[shared[0]]
		}
	}
	return v
}

// choose returns an address's network, given the one that it has outside any VRF.
// That one also holds within a VRF, as for an Internet table that is kept in one,
// unless the address is private, and so may be anyone's.
func (v *vrfNetworks) choose(vrf schemas.VRF, addr netip.Addr, global uint32) uint32 {
	if vrf.IsGlobal() {
		return global
	}
	steps := v.byRD[vrf.RD.Canonical()]
	if steps == nil { // each router may have an RD of its own for a VRF
		var name [64]byte
		steps = v.byName[string(appendFolded(name[:0], vrf.Name))]
	}
	if steps != nil {
		if own := steps.Find(addr); own != 0 {
			return own
		}
	}
	if privateip.Is(addr) || addr.IsLinkLocalUnicast() {
		return 0
	}
	return global
}
