package detect

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/gaissmai/bart"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/privateip"
	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/schemas"
)

// vrfKey identifies a network's VRF. It is zero for the global table.
type vrfKey struct {
	name string
	rd   schemas.RD
}

// network is a prefix of one VRF, with the values that it inherits filled in.
type network struct {
	prefix netip.Prefix
	vrf    vrfKey
	schemas.Network
	ambiguous bool // its addresses may also be someone else's
}

// customer returns the tenant, or else the name of a network with the role customer.
func (n *network) customer() string {
	if n.Tenant == "" && strings.EqualFold(n.Role, "customer") {
		return n.Name
	}
	return n.Tenant
}

// labelsOf returns the name and customer of each network that overlaps the protected space.
//
// Tenants see attacks by these labels, and the detector sums an address's traffic in
// all VRFs. So addresses that several customers may use get no labels.
func labelsOf(lists [][]enrich.NetworkEntry, protected []netip.Prefix) (labels []detection.Label) {
	var seen bart.Table[*network]
	for _, n := range resolveNetworks(lists, protected) {
		addr := n.prefix.Addr()
		n.ambiguous = n.vrf != vrfKey{} && (privateip.Is(addr) || addr.IsLinkLocalUnicast())
		if outer, ok := seen.LookupPrefix(n.prefix); ok {
			n.ambiguous = n.ambiguous || outer.ambiguous || n.conflictsWith(outer)
		}
		seen.Insert(n.prefix, n)
		label := detection.Label{Prefix: n.prefix}
		if !n.ambiguous {
			label.Name, label.Customer = n.Name, n.customer()
		}
		labels = append(labels, label)
	}
	return labels
}

// conflictsWith reports whether a covering network gives n's addresses to another customer in
// another VRF. A shorter prefix of the global table does not, since a VRF's network overrides it.
func (n *network) conflictsWith(outer *network) bool {
	own, other := n.customer(), outer.customer()
	return n.vrf != outer.vrf && own != "" && other != "" && own != other && (outer.vrf != vrfKey{} || outer.prefix == n.prefix)
}

// resolveNetworks merges entries as enrich.NewNetworks does. In the result, a prefix precedes those within it.
func resolveNetworks(lists [][]enrich.NetworkEntry, protected []netip.Prefix) (networks []*network) {
	var space bart.Lite
	for _, prefix := range protected {
		space.Insert(prefix)
	}
	var entries []*network
	for _, list := range lists {
		for _, e := range list {
			if !space.OverlapsPrefix(e.Prefix.Masked()) {
				continue
			}
			n := &network{prefix: e.Prefix.Masked(), vrf: vrfKey{rd: e.RD.Canonical()}, Network: e.Network}
			if !schemas.IsGlobalVRF(e.VRF) {
				n.vrf.name = strings.ToLower(e.VRF)
			}
			entries = append(entries, n)
		}
	}
	slices.SortStableFunc(entries, func(a, b *network) int { return a.prefix.Compare(b.prefix) })
	tables := map[vrfKey]*bart.Table[*network]{}
	for _, n := range entries {
		if tables[n.vrf] == nil {
			tables[n.vrf] = new(bart.Table[*network])
		}
		if outer, ok := tables[n.vrf].LookupPrefix(n.prefix); ok {
			n.Name, n.Role, n.Tenant = cmp.Or(n.Name, outer.Name), cmp.Or(n.Role, outer.Role), cmp.Or(n.Tenant, outer.Tenant)
			if outer.prefix == n.prefix {
				outer.Network = n.Network
				continue
			}
		}
		tables[n.vrf].Insert(n.prefix, n)
		networks = append(networks, n)
	}
	return networks
}
