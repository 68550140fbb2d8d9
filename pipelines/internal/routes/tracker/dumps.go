package tracker

import (
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// Beginning is the time given to the first imported table. Nothing is known of the routes
// before that table, so it also applies to earlier flows.
const Beginning schemas.Timestamp = 1

// maxDumpedPeers is the most that one MRT peer index can name.
const maxDumpedPeers = 1 << 16

// dumps says which import last dumped each family of each MRT peer.
type dumps map[netip.Addr]map[schemas.Family]uint64

// replaces records an entry of a table dump, and reports whether an earlier dump held the same
// table, whose routes must then be removed. Another family of the same peer does not count,
// because route collectors dump IPv4 and IPv6 to separate files.
func (d dumps) replaces(u *schemas.RouteUpdate, session uint64) bool {
	peer := u.Peer.Addr
	if peer.IsLinkLocalUnicast() { // neighbours on other links may have it too
		peer = peer.WithZone(fmt.Sprint(u.Peer.AS, "-", u.Peer.BGPID))
	}
	families := d[peer]
	earlier, known := families[u.Family]
	if known && earlier == session || families == nil && len(d) == maxDumpedPeers {
		return false
	}
	if known || families == nil {
		families = map[schemas.Family]uint64{}
		d[peer] = families
	}
	families[u.Family] = session
	return known
}

// applyTable takes in MRT records. Imports add to one table that never closes.
func (r *Router) applyTable(record *schemas.BMPRecord) {
	if r.Phase == "" {
		r.Phase, r.Opened = PhaseUp, record.Time
	}
	if r.dumps == nil {
		r.dumps = dumps{}
	}
	r.Watermark = max(r.Watermark, record.Time)
	skipped := ingest.ParseMRT(record.Time, record.Payload, func(u *schemas.RouteUpdate, dump bool) {
		if dump && r.dumps.replaces(u, record.Session) {
			r.update(&schemas.RouteUpdate{Time: u.Time, Action: schemas.PeerDown, Peer: u.Peer, RIB: u.RIB})
		}
		r.update(u)
	})
	for _, err := range skipped {
		r.skip(err)
	}
}
