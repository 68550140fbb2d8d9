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

// prependedAS returns the AS that the router adds to the paths in the present message, or 0.
func (p *Parser) prependedAS(peer *peerState) uint32 {
	switch kind := p.out.RIB; {
	case !p.AsSent:
	case kind == schemas.LocRIB:
		return p.out.Peer.AS
	case peer != nil && peer.External && (kind == schemas.AdjInPre || kind == schemas.AdjInPost):
		return peer.LocalAS
	}
	return 0
}
