package demo

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

// formerAS is named by the ROAs that somebody forgot to change.
const formerAS = 64499

// signedPrefixes returns the state of each prefix that has a ROA. Those of the well-known networks and the
// customers are valid, except for the university's IPv6 prefix. Two prefixes of the long tail are invalid too.
func (n *Network) signedPrefixes() map[netip.Prefix]schemas.RPKIState {
	states := map[netip.Prefix]schemas.RPKIState{}
	for _, network := range routegen.Popular {
		for _, prefix := range network.Prefixes {
			states[prefix] = schemas.RPKIValid
		}
	}
	for _, c := range n.Customers {
		if states[c.Prefix] = schemas.RPKIValid; n.network(&c).Role == "campus" && c.Prefix.Addr().Is6() {
			states[c.Prefix] = schemas.RPKIInvalid
		}
	}
	wanted := []schemas.RPKIState{schemas.RPKIInvalid, schemas.RPKIInvalidCovered}
	for _, r := range n.Remotes {
		if states[r.Prefix] != 0 || len(wanted) == 0 {
			continue
		}
		state := schemas.RPKIInvalid
		if slices.ContainsFunc(n.table.Prefixes, func(p netip.Prefix) bool { return p.Bits() < r.Prefix.Bits() && p.Overlaps(r.Prefix) }) {
			state = schemas.RPKIInvalidCovered
		}
		if i := slices.Index(wanted, state); i >= 0 {
			states[r.Prefix], wanted = state, slices.Delete(wanted, i, i+1)
		}
	}
	return states
}

// rpkiSettings writes a validator's file into dir, and returns the settings that name it.
func (n *Network) rpkiSettings(dir string) ([]string, error) {
	var roas []object
	states := n.signedPrefixes()
	for _, r := range slices.Concat(n.Remotes, n.Customers) {
		if states[r.Prefix].IsInvalid() {
			r.AS = formerAS
		}
		if states[r.Prefix] != 0 {
			roas = append(roas, object{"prefix": r.Prefix, "maxLength": r.Prefix.Bits(), "asn": r.AS})
		}
	}
	path := filepath.Join(dir, "vrps.json")
	text, _ := json.Marshal(object{"roas": roas}) // only plain values are given
	return []string{setting("enrich.rpki.files", []string{path}), "enrich.rpki.max_file_age=8760h"}, os.WriteFile(path, text, 0o600)
}

// spoof gives some of the hosting customer's flows the source of another network,
// as a rented server in an attack would. It returns where the source seems to be.
func (n *Network) spoof(f *schemas.Flow, from *Remote) *Remote {
	if !f.DstAddr.Is4() || f.DstAddr.As4()[3]%16 != 0 || from.Links[0].Connectivity != Customer || n.network(from).Role != "hosting" {
		return from
	}
	victim := &n.Remotes[slices.IndexFunc(n.Remotes, func(r Remote) bool { return r.Prefix.Addr().Is4() && r.Links[0].Connectivity == Transit })]
	addr := victim.Prefix.Addr().As4()
	addr[3] = 1 + f.SrcAddr.As4()[3]%4
	f.SrcAddr = netip.AddrFrom4(addr)
	return victim
}
