package enrich

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/enrich/internal/flat"
	"github.com/weirflow/weir/schemas"
)

// NetworkEntry is what one row of a list says of a prefix.
type NetworkEntry struct {
	Prefix netip.Prefix
	schemas.Network
	ASN uint32

	// VRF and RD confine the entry to the flows in one VRF, by its name, in any
	// letter case, or by its route distinguisher. Either is enough.
	VRF string
	RD  schemas.RD
}

// Networks maps addresses to the operator's descriptions. It never changes.
type Networks struct {
	index    *flat.Index
	networks []schemas.Network // by the index's value, less 1
	asns     []uint32
	vrfs     *vrfNetworks // nil if no entry has a VRF; the index has the entries that have none
}

// NewNetworks indexes lists of networks. A longer prefix inherits what it does
// not set, within its VRF. Among entries for the same prefix, a later one overrides
// what it sets.
func NewNetworks(lists ...[]NetworkEntry) *Networks {
	type description struct {
		schemas.Network
		asn uint32
	}
	sorted := sortEntries(lists)
	descriptions := newInterner[description](len(sorted))
	entryOf := func(ranked rankedEntry) *NetworkEntry { return &lists[ranked.list][ranked.row] }
	build := func(sorted []rankedEntry) flat.Steps {
		var builder flat.Builder
		for _, ranked := range sorted {
			entry, parent := entryOf(ranked), descriptions.value(builder.Covering(ranked.prefix))
			builder.Add(ranked.prefix, descriptions.id(description{
				schemas.Network{
					Name:   cmp.Or(entry.Name, parent.Name),
					Role:   cmp.Or(entry.Role, parent.Role),
					Site:   cmp.Or(entry.Site, parent.Site),
					Tenant: cmp.Or(entry.Tenant, parent.Tenant),
				},
				cmp.Or(entry.ASN, parent.asn),
			}))
		}
		return builder.Steps()
	}
	global := sorted[:0]
	var confined []rankedEntry
	for _, ranked := range sorted {
		if entryOf(ranked).inVRF() {
			confined = append(confined, ranked)
		} else {
			global = append(global, ranked)
		}
	}
	n := &Networks{index: flat.NewIndex(build(global))}
	if len(confined) > 0 {
		n.vrfs = indexVRFs(confined, entryOf, build)
	}
	n.networks, n.asns = make([]schemas.Network, len(descriptions.values)), make([]uint32, len(descriptions.values))
	for i, d := range descriptions.values {
		n.networks[i], n.asns[i] = d.Network, d.asn
	}
	return n
}

type rankedEntry struct {
	prefix    netip.Prefix
	list, row int32
}

func sortEntries(lists [][]NetworkEntry) []rankedEntry {
	var ranked []rankedEntry
	for l, list := range lists {
		ranked = slices.Grow(ranked, len(list))
		for row := range list {
			if prefix := list[row].Prefix; prefix.IsValid() {
				ranked = append(ranked, rankedEntry{prefix.Masked(), int32(l), int32(row)})
			}
		}
	}
	slices.SortFunc(ranked, func(a, b rankedEntry) int {
		if order := a.prefix.Addr().Compare(b.prefix.Addr()); order != 0 {
			return order
		}
		return cmp.Or(a.prefix.Bits()-b.prefix.Bits(), int(a.list-b.list), int(a.row-b.row))
	})
	return ranked
}
