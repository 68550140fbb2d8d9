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
}

// Networks maps addresses to the operator's descriptions. It never changes.
type Networks struct {
	index    *flat.Index
	networks []schemas.Network // by the index's value, less 1
	asns     []uint32
}

// NewNetworks indexes lists of networks. A longer prefix inherits what it does
// not set. Among entries for the same prefix, a later one overrides what it sets.
func NewNetworks(lists ...[]NetworkEntry) *Networks {
	type description struct {
		schemas.Network
		asn uint32
	}
	sorted := sortEntries(lists)
	descriptions := newInterner[description](len(sorted))
	var builder flat.Builder
	for _, ranked := range sorted {
		entry := &lists[ranked.list][ranked.row]
		parent := descriptions.value(builder.Covering(ranked.prefix))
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
	count := len(descriptions.values)
	n := &Networks{flat.NewIndex(builder.Steps()), make([]schemas.Network, count), make([]uint32, count)}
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
