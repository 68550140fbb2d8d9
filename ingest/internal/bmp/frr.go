package bmp

import (
	"fmt"

	"github.com/weirflow/weir/schemas"
)

// writesAsSent reports whether a sysDescr is that of an FRR which encodes BMP with
// its code for sending UPDATEs. That puts the router's own AS before the path of
// each eBGP route, and leaves its local preference out. The path alone cannot tell,
// since an import policy may really prepend that AS. FRR fixed the path during version 10.
func writesAsSent(description string) bool {
	var major int
	_, err := fmt.Sscanf(description, "FRRouting %d", &major)
	return err == nil && major <= 10
}

// prepended returns the AS that the router adds to the paths in the present message, or 0.
// FRR does not report its AS for a BGP session that came up before BMP was configured.
// The second result is then the peer's AS, before which the router's stands.
func (p *Parser) prepended(peer *peerState) (as, to uint32) {
	switch kind := p.out.RIB; {
	case !p.AsSent:
	case kind == schemas.LocRIB:
		return p.out.Peer.AS, 0
	case kind != schemas.AdjInPre && kind != schemas.AdjInPost:
	case peer == nil || peer.LocalAS == 0:
		return 0, p.out.Peer.AS
	case peer.External:
		return peer.LocalAS, 0
	}
	return 0, 0
}
