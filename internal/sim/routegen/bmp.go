package routegen

import (
	"encoding/binary"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// BMP message types (RFC 7854).
const (
	routeMonitoring = 0
	peerDown        = 2
	peerUp          = 3
	initiation      = 4
)

var be = binary.BigEndian

// AppendInitiation appends the message that starts a BMP session.
func AppendInitiation(b []byte, sysName string) []byte {
	const sysDescrTLV, sysNameTLV = 1, 2
	start := len(b)
	b = append(b, 3, 0, 0, 0, 0, initiation)
	b = appendTLV(b, sysDescrTLV, "Weir's simulated router")
	return endMessage(appendTLV(b, sysNameTLV, sysName), start)
}

// AppendBMP appends an update as one BMP message, of any action and any family
// but EVPN. Path ids are left out, as the Peer Up does not offer ADD-PATH. The
// update must fit a BGP message.
func AppendBMP(b []byte, u *schemas.RouteUpdate) []byte {
	start := len(b)
	switch u.Action {
	case schemas.PeerUp:
		b = appendAddr(appendHeaders(b, peerUp, u), u.LocalAddr)
		b = be.AppendUint16(be.AppendUint16(b, 179), 50000)
		b = appendOpen(appendOpen(b, u.LocalAS, u.LocalBGPID), u.Peer.AS, u.Peer.BGPID)
		if u.TableName != "" {
			const tableNameTLV = 3
			b = appendTLV(b, tableNameTLV, u.TableName)
		}
	case schemas.PeerDown:
		const remoteClosed, localClosedWithTLVs = 4, 6
		reason := byte(remoteClosed)
		if u.Peer.Type == schemas.LocRIBPeer {
			reason = localClosedWithTLVs
		}
		b = append(appendHeaders(b, peerDown, u), reason)
	default:
		b = appendUpdate(appendHeaders(b, routeMonitoring, u), u)
	}
	return endMessage(b, start)
}

func endMessage(b []byte, start int) []byte {
	be.PutUint32(b[start+1:], uint32(len(b)-start))
	return b
}

func appendTLV(b []byte, kind uint16, value string) []byte {
	return append(be.AppendUint16(be.AppendUint16(b, kind), uint16(len(value))), value...)
}

// appendHeaders appends the common header and the per-peer header.
func appendHeaders(b []byte, kind byte, u *schemas.RouteUpdate) []byte {
	const ipv6, postPolicy, adjOut = 0x80, 0x40, 0x10
	var flags byte
	if u.Peer.Addr.Is6() {
		flags |= ipv6
	}
	if u.RIB == schemas.AdjInPost || u.RIB == schemas.AdjOutPost {
		flags |= postPolicy
	}
	if u.RIB == schemas.AdjOutPre || u.RIB == schemas.AdjOutPost {
		flags |= adjOut
	}
	b = append(b, 3, 0, 0, 0, 0, kind, byte(u.Peer.Type), flags)
	b = appendAddr(be.AppendUint64(b, uint64(u.Peer.RD)), u.Peer.Addr)
	b = appendID(be.AppendUint32(b, u.Peer.AS), u.Peer.BGPID)
	return be.AppendUint32(be.AppendUint32(b, uint32(u.Time/1e9)), uint32(u.Time%1e9/1e3))
}

// appendAddr appends 16 bytes, with an IPv4 address in the last four.
func appendAddr(b []byte, a netip.Addr) []byte {
	return append(append(b, make([]byte, 16-a.BitLen()/8)...), a.AsSlice()...)
}

func appendID(b []byte, id netip.Addr) []byte {
	if !id.Is4() {
		id = netip.IPv4Unspecified()
	}
	return append(b, id.AsSlice()...)
}
