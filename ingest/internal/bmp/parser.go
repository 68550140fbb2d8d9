package bmp

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"github.com/weirflow/weir/ingest/internal/bgpmsg"
	"github.com/weirflow/weir/schemas"
)

// The message types that change routes or name the router.
const (
	typeRouteMonitoring = 0
	typePeerDown        = 2
	typePeerUp          = 3
	typeInitiation      = 4
)

// The flags of the per-peer header. A Loc-RIB peer has none of them.
const (
	flagIPv6      = 0x80
	flagPost      = 0x40
	flagTwoByteAS = 0x20
	flagOut       = 0x10
)

const (
	peerHeaderLen = 42
	tlvSysDescr   = 1
	tlvSysName    = 2
	tlvTableName  = 3
	maxText       = 255
)

// Counts counts the unusual messages that a parser has read without error.
type Counts struct {
	Retried     uint64 // messages that parsed only with the opposite ADD-PATH encoding
	Unsupported uint64 // messages with routes of a family that Weir does not read
}

// Parser is the state of one BMP session. The zero Parser is ready to use.
type Parser struct {
	// With Forced, PathIDs holds for every peer, whatever its OPENs say.
	Forced  bool
	PathIDs bgpmsg.Families

	Name string
	// AsSent says that the router writes an eBGP route as it would send it to that peer.
	AsSent bool
	Counts Counts
	// Fault is why the last message's routes were treated as withdrawn, or nil.
	Fault error

	peers  map[schemas.PeerKey]*peerState
	update bgpmsg.Update
	out    schemas.RouteUpdate
}

// Parse reads one whole message. After an error nothing has been emitted.
func (p *Parser) Parse(t schemas.Timestamp, msg []byte, emit func(*schemas.RouteUpdate)) error {
	p.Fault = nil
	if n, err := Split(msg); err != nil {
		return err
	} else if n == 0 || n != len(msg) {
		return fmt.Errorf("%d bytes are not one whole BMP message", len(msg))
	}
	version, kind, body := msg[0], msg[5], msg[commonHeaderLen:]
	if kind == typeInitiation {
		if name, ok := findText(body, tlvSysName); ok {
			p.Name = name
		}
		if description, ok := findText(body, tlvSysDescr); ok {
			p.AsSent = writesAsSent(description)
		}
		return nil
	}
	if kind != typeRouteMonitoring && kind != typePeerUp && kind != typePeerDown {
		return nil // statistics, mirroring and termination; RFC 7854 has unknown types ignored too
	}
	flags, err := p.readPeerHeader(t, body)
	if err != nil {
		return err
	}
	peer := p.out.Peer
	switch body = body[peerHeaderLen:]; kind {
	case typeRouteMonitoring:
		err = p.monitor(version, flags, body, emit)
	case typePeerUp:
		err = p.peerUp(flags, body, emit)
	case typePeerDown:
		if state := p.find(peer); state != nil {
			delete(p.peers, state.Key)
		}
		p.out.Action = schemas.PeerDown
		emit(&p.out)
	}
	p.Fault = withPeerName(peer, p.Fault)
	return withPeerName(peer, err)
}

// withPeerName adds a peer's name to an error, if there is one.
func withPeerName(peer schemas.Peer, err error) error {
	switch {
	case err == nil:
		return nil
	case peer.Type == schemas.LocRIBPeer:
		return fmt.Errorf("Loc-RIB %v: %w", peer.RD, err)
	}
	return fmt.Errorf("peer %v: %w", peer.Addr, err)
}

// readPeerHeader starts p.out afresh.
func (p *Parser) readPeerHeader(t schemas.Timestamp, b []byte) (flags byte, err error) {
	if len(b) < peerHeaderLen {
		return 0, fmt.Errorf("the per-peer header has %d of %d bytes", len(b), peerHeaderLen)
	}
	p.out = schemas.RouteUpdate{Time: t, RIB: schemas.LocRIB, Peer: schemas.Peer{
		Type:  schemas.PeerType(b[0]),
		RD:    schemas.RD(binary.BigEndian.Uint64(b[2:])),
		AS:    binary.BigEndian.Uint32(b[26:]),
		BGPID: netip.AddrFrom4([4]byte(b[30:])),
	}}
	switch kind := p.out.Peer.Type; {
	case kind == schemas.LocRIBPeer:
		return 0, nil
	case kind > schemas.LocRIBPeer:
		return 0, fmt.Errorf("unknown peer type %d", kind)
	}
	flags = b[1]
	p.out.Peer.Addr = readAddr(b[10:], flags)
	switch flags & (flagOut | flagPost) {
	case 0:
		p.out.RIB = schemas.AdjInPre
	case flagPost:
		p.out.RIB = schemas.AdjInPost
	case flagOut:
		p.out.RIB = schemas.AdjOutPre
	default:
		p.out.RIB = schemas.AdjOutPost
	}
	return flags, nil
}

func readAddr(b []byte, flags byte) netip.Addr {
	if flags&flagIPv6 != 0 {
		return netip.AddrFrom16([16]byte(b)).Unmap()
	}
	return netip.AddrFrom4([4]byte(b[12:]))
}

func (p *Parser) monitor(version, flags byte, b []byte, emit func(*schemas.RouteUpdate)) error {
	var stated *bgpmsg.Open
	if version == 4 {
		var err error
		if b, stated, err = unwrapV4(b); err != nil {
			return err
		}
	}
	peer, kind := p.find(p.out.Peer), p.out.RIB
	enc := bgpmsg.Encoding{
		TwoByteAS: flags&flagTwoByteAS != 0, PathIDs: p.PathIDs, Fixed: p.Forced,
		External: kind == schemas.AdjInPre && peer != nil && peer.External,
		// Routers report the routes that they originate as those of a peer with no address.
		Installed: kind != schemas.AdjInPre && kind != schemas.AdjInPost || p.out.Peer.Addr.IsUnspecified(),
	}
	enc.PrependedAS, enc.PrependedTo = p.prepended(peer)
	switch {
	case p.Forced:
	case stated != nil:
		enc.PathIDs = pathIDs(p.out.RIB, *stated, bgpmsg.Open{Sends: bgpmsg.AllFamilies, Receives: bgpmsg.AllFamilies})
	case peer != nil:
		enc.PathIDs = peer.Views[p.out.RIB].PathIDs
	}
	// RFC 7854 has one UPDATE here. Any that follow it are read too, and are
	// checked first, so that an error emits nothing.
	_, _, rest, _ := bgpmsg.Next(b)
	var err error
	for bgpmsg.IsMessage(rest) {
		if rest, err = p.nextUpdate(rest, enc); err != nil {
			return err
		}
	}
	for more := true; more; more = bgpmsg.IsMessage(b) {
		if b, err = p.nextUpdate(b, enc); err != nil {
			return err
		}
		p.emitUpdate(emit)
	}
	return nil
}

// nextUpdate decodes the BGP message that starts b into p.update.
func (p *Parser) nextUpdate(b []byte, enc bgpmsg.Encoding) (rest []byte, err error) {
	kind, body, rest, err := bgpmsg.Next(b)
	if err != nil {
		return nil, err
	}
	if kind != bgpmsg.TypeUpdate {
		return nil, fmt.Errorf("route monitoring holds a BGP message of type %d, not an UPDATE", kind)
	}
	return rest, p.update.Decode(body, enc)
}

func (p *Parser) emitUpdate(emit func(*schemas.RouteUpdate)) {
	p.Fault = cmp.Or(p.Fault, p.update.Fault)
	if p.update.Unsupported {
		p.Counts.Unsupported++
	}
	if p.update.Retried != 0 {
		p.Counts.Retried++
		if peer := p.peer(p.out.Peer); peer != nil {
			peer.Views[p.out.RIB].learn(p.update.Retried)
		}
	}
	p.update.Emit(&p.out, emit)
}

// unwrapV4 finds the UPDATE among the TLVs of a version 4 route monitoring
// message, and the router's ADD-PATH capability if the message states it. The
// drafts keep renumbering both TLVs, so they are known by their content.
func unwrapV4(b []byte) (update []byte, stated *bgpmsg.Open, err error) {
	const headerLen, enterprise, addPath = 6, 0x8000, 69 // type(2) length(2) index(2)
	for len(b) > 0 {
		if len(b) < headerLen || len(b) < headerLen+int(binary.BigEndian.Uint16(b[2:])) {
			return nil, nil, errors.New("a TLV overruns the message")
		}
		kind, index := binary.BigEndian.Uint16(b), binary.BigEndian.Uint16(b[4:])
		value := b[headerLen : headerLen+int(binary.BigEndian.Uint16(b[2:]))]
		b = b[headerLen+len(value):]
		switch {
		case kind&enterprise != 0 || index != 0:
		case bgpmsg.IsMessage(value):
			update = value
		case len(value) >= 6 && value[0] == addPath && int(value[1]) == len(value)-2 && value[1]%4 == 0:
			if stated == nil {
				stated = &bgpmsg.Open{}
			}
			stated.AddCapabilities(value)
		}
	}
	if update == nil {
		return nil, nil, errors.New("no TLV holds a BGP message")
	}
	return update, stated, nil
}

// findText returns the first information TLV of a type, without unprintable characters.
func findText(b []byte, want uint16) (string, bool) {
	for len(b) >= 4 {
		end := 4 + int(binary.BigEndian.Uint16(b[2:]))
		if end > len(b) {
			break
		}
		if binary.BigEndian.Uint16(b) == want {
			return strings.TrimSpace(strings.Map(printable, string(b[4:min(end, 4+maxText)]))), true
		}
		b = b[end:]
	}
	return "", false
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return -1
}
