// Package bgpfeed is the passive side of a BGP session, which only listens. It
// turns what a router announces into the BMP messages that the router would have
// sent about its Loc-RIB (RFC 9069). It does no I/O and has no clock.
package bgpfeed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/packet/bmp"
)

const (
	maxHoldTime      = 180 // seconds
	maxMessageLength = 4096
)

// Errors that end a session, besides the peer's faults.
var (
	// ErrNotified says that the peer has sent a NOTIFICATION.
	ErrNotified = errors.New("the peer closed the session")
	// ErrCease says that its NOTIFICATION was an ordinary end.
	ErrCease = fmt.Errorf("%w with a Cease", ErrNotified)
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
	for err == nil && len(b) >= bgp.BGP_HEADER_LENGTH {
		var header bgp.BGPHeader
		if err = header.DecodeFromBytes(b[:bgp.BGP_HEADER_LENGTH]); err != nil {
			break
		}
		if header.Len > maxMessageLength {
			err = bgp.NewMessageError(bgp.BGP_ERROR_MESSAGE_HEADER_ERROR, bgp.BGP_ERROR_SUB_BAD_MESSAGE_LENGTH, slices.Clone(b[16:18]),
				fmt.Sprintf("a message of %d bytes, where %d is the most", header.Len, maxMessageLength))
			break
		}
		if int(header.Len) > len(b) {
			break
		}
		err = s.take(header.Type, b[:header.Len], &out)
		b, out.Used = b[header.Len:], out.Used+int(header.Len)
	}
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
	case kind == bgp.BGP_MSG_NOTIFICATION:
		return notified(body)
	case kind < bgp.BGP_MSG_OPEN || kind > bgp.BGP_MSG_ROUTE_REFRESH:
		return bgp.NewMessageError(bgp.BGP_ERROR_MESSAGE_HEADER_ERROR, bgp.BGP_ERROR_SUB_BAD_MESSAGE_TYPE, []byte{kind}, fmt.Sprintf("a message of the unknown type %d", kind))
	default:
		return bgp.NewMessageError(bgp.BGP_ERROR_FSM_ERROR, uint8(s.state), nil, fmt.Sprintf("a message of type %d came out of turn", kind))
	}
	return err
}

func notified(body []byte) error {
	var n bgp.BGPNotification
	if n.DecodeFromBytes(body) != nil {
		return ErrNotified
	}
	cause := ErrNotified
	if n.ErrorCode == bgp.BGP_ERROR_CEASE {
		cause = ErrCease
	}
	return fmt.Errorf("%w: %v", cause, bgp.NewNotificationErrorCode(n.ErrorCode, n.ErrorSubcode))
}

// Keepalive returns a KEEPALIVE message.
func Keepalive() []byte { return serialize(bgp.NewBGPKeepAliveMessage()) }

// Notification returns the message that tells the peer why its session ends, or
// nil if the peer has ended it. A deadline that was exceeded is the hold timer.
func Notification(reason error) []byte {
	if fault, ok := errors.AsType[*bgp.MessageError](reason); ok {
		return serialize(bgp.NewBGPNotificationMessage(fault.TypeCode, fault.SubTypeCode, fault.Data))
	}
	switch {
	case errors.Is(reason, ErrNotified) || errors.Is(reason, io.EOF):
		return nil
	case errors.Is(reason, os.ErrDeadlineExceeded):
		return serialize(bgp.NewBGPNotificationMessage(bgp.BGP_ERROR_HOLD_TIMER_EXPIRED, 0, nil))
	}
	// After any other Cease, RFC 4486 has the peer wait longer before it returns.
	return serialize(bgp.NewBGPNotificationMessage(bgp.BGP_ERROR_CEASE, bgp.BGP_ERROR_SUB_ADMINISTRATIVE_RESET, nil))
}

func serialize(m *bgp.BGPMessage) []byte {
	b, _ := m.Serialize() // it fails only for a message that is too long, and ours are short
	return b
}
