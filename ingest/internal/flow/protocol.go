package flow

import (
	"fmt"

	"github.com/weirflow/weir/schemas"
)

// Sniff tells a datagram's protocol by its version field. It returns 0 if that
// is none of them.
func Sniff(b []byte) schemas.FlowType {
	if len(b) < 4 {
		return 0
	}
	switch be.Uint16(b) {
	case 5:
		return schemas.NetFlow5
	case 9:
		return schemas.NetFlow9
	case 10:
		return schemas.IPFIX
	}
	if be.Uint32(b) == 5 {
		return schemas.SFlow5
	}
	return 0
}

// Unsupported names the protocol of a datagram that has the version number of
// one that is not read. It returns "" for any other.
func Unsupported(b []byte) string {
	if len(b) < 8 {
		return ""
	}
	if version, agentType := be.Uint32(b), be.Uint32(b[4:]); version >= 2 && version <= 4 && (agentType == 1 || agentType == 2) {
		return fmt.Sprintf("sFlow version %d", version)
	}
	if version := be.Uint16(b); version == 1 || version >= 6 && version <= 8 {
		return fmt.Sprintf("NetFlow version %d", version)
	}
	return ""
}
