// Package bgpfeed is the passive side of a BGP session, which only listens. It
// turns what a router announces into the BMP messages that the router would have
// sent about its Loc-RIB (RFC 9069). It does no I/O and has no clock.
package bgpfeed

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/packet/bmp"

	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
)

// Config describes the two ends of a session.
type Config struct {
	LocalAS, PeerAS uint32
	LocalAddr       netip.Addr
}

// state is a state of RFC 4271, whose values are the subcodes of RFC 6608. With
// no OPEN sent before the peer's, there is no OpenSent.
type state uint8

const (
	active      state = 0
	openConfirm state = 2
	established state = 3
)

// Speaker is the state of one session.
type Speaker struct {
	config     Config
	state      state
	hold       time.Duration
	start      []byte // the BMP messages that begin the session
	peerHeader []byte
	buf        []byte
}

// New returns a Speaker that waits for the peer's OPEN.
func New(c Config) *Speaker { return &Speaker{config: c} }

// Output is what follows from some of the peer's bytes.
type Output struct {
	Used  int    // the length of the whole messages among them
	Reply []byte // for the peer: an OPEN and a KEEPALIVE, once
	BMP   []byte // valid until the next Receive
}

// HoldTime returns the time agreed on. It is 0 before the peer's OPEN, and if
// the session has no keepalives.
func (s *Speaker) HoldTime() time.Duration { return s.hold }

// Receive takes the whole messages at the start of b. An error ends the session,
// and the output is then that of the messages before it.
func (s *Speaker) Receive(b []byte) (out Output, err error) {
	out.BMP = s.buf[:0]
	out.Used, err = bgpwire.Each(b, func(kind uint8, message []byte) error { return s.take(kind, message, &out) })
	s.buf = out.BMP
	return out, err
}

func (s *Speaker) take(kind uint8, message []byte, out *Output) (err error) {
	switch body := message[bgp.BGP_HEADER_LENGTH:]; {
	case kind == bgp.BGP_MSG_UPDATE && s.state == established:
		// It is not parsed here. Kafka keeps its bytes, and the workers read them.
		out.BMP = binary.BigEndian.AppendUint32(append(out.BMP, bmp.BMP_VERSION), uint32(bmp.BMP_HEADER_SIZE+len(s.peerHeader)+len(message)))
		out.BMP = append(append(append(out.BMP, bmp.BMP_MSG_ROUTE_MONITORING), s.peerHeader...), message...)
	case kind == bgp.BGP_MSG_OPEN && s.state == active:
		s.state = openConfirm
		out.Reply, err = s.negotiate(body)
	case kind == bgp.BGP_MSG_KEEPALIVE && s.state == openConfirm:
		s.state, out.BMP = established, append(out.BMP, s.start...)
	case (kind == bgp.BGP_MSG_KEEPALIVE || kind == bgp.BGP_MSG_ROUTE_REFRESH) && s.state == established: // there is nothing to refresh
	default:
		return bgpwire.Unexpected(kind, body, uint8(s.state))
	}
	return err
}
