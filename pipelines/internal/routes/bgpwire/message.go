// Package bgpwire has what both of Weir's BGP speakers need: framing, OPEN,
// KEEPALIVE and NOTIFICATION. It does no I/O and has no clock.
package bgpwire

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

const (
	// MaxHoldTime is the hold time that Weir offers, in seconds.
	MaxHoldTime      = 180
	maxMessageLength = 4096
)

// Errors that end a session, besides the peer's faults.
var (
	// ErrNotified says that the peer has sent a NOTIFICATION.
	ErrNotified = errors.New("the peer closed the session")
	// ErrCease says that its NOTIFICATION was an ordinary end.
	ErrCease = fmt.Errorf("%w with a Cease", ErrNotified)
)

// Each calls take with each whole message at the start of b, until a call fails. It returns
// the total length of the messages that it passed.
func Each(b []byte, take func(kind uint8, message []byte) error) (used int, err error) {
	for err == nil && len(b) >= bgp.BGP_HEADER_LENGTH {
		var header bgp.BGPHeader
		if err = header.DecodeFromBytes(b[:bgp.BGP_HEADER_LENGTH]); err != nil {
			break
		}
		if header.Len > maxMessageLength {
			return used, bgp.NewMessageError(bgp.BGP_ERROR_MESSAGE_HEADER_ERROR, bgp.BGP_ERROR_SUB_BAD_MESSAGE_LENGTH, slices.Clone(b[16:18]),
				fmt.Sprintf("a message has %d bytes, and the limit is %d", header.Len, maxMessageLength))
		}
		if int(header.Len) > len(b) {
			break
		}
		err = take(header.Type, b[:header.Len])
		b, used = b[header.Len:], used+int(header.Len)
	}
	return used, err
}

// Unexpected returns the error that ends a session after a message that its state does not
// allow. The state is a subcode of RFC 6608.
func Unexpected(kind uint8, body []byte, state uint8) error {
	switch {
	case kind == bgp.BGP_MSG_NOTIFICATION:
		return notified(body)
	case kind < bgp.BGP_MSG_OPEN || kind > bgp.BGP_MSG_ROUTE_REFRESH:
		return bgp.NewMessageError(bgp.BGP_ERROR_MESSAGE_HEADER_ERROR, bgp.BGP_ERROR_SUB_BAD_MESSAGE_TYPE, []byte{kind}, fmt.Sprintf("a message of the unknown type %d", kind))
	}
	return bgp.NewMessageError(bgp.BGP_ERROR_FSM_ERROR, state, nil, fmt.Sprintf("a message of type %d is not allowed in this state of the session", kind))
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
func Keepalive() []byte { return Serialize(bgp.NewBGPKeepAliveMessage()) }

// Notification returns the message that tells the peer why its session ends, or
// nil if the peer has ended it. A deadline that was exceeded is the hold timer.
func Notification(reason error) []byte {
	if fault, ok := errors.AsType[*bgp.MessageError](reason); ok {
		return Serialize(bgp.NewBGPNotificationMessage(fault.TypeCode, fault.SubTypeCode, fault.Data))
	}
	switch {
	case errors.Is(reason, ErrNotified) || errors.Is(reason, io.EOF):
		return nil
	case errors.Is(reason, os.ErrDeadlineExceeded):
		return Serialize(bgp.NewBGPNotificationMessage(bgp.BGP_ERROR_HOLD_TIMER_EXPIRED, 0, nil))
	}
	// After any other Cease, RFC 4486 has the peer wait longer before it returns.
	return Serialize(bgp.NewBGPNotificationMessage(bgp.BGP_ERROR_CEASE, bgp.BGP_ERROR_SUB_ADMINISTRATIVE_RESET, nil))
}

// Serialize returns a message's bytes.
func Serialize(m *bgp.BGPMessage) []byte {
	b, _ := m.Serialize() // it fails only for a message that is too long, and ours are short
	return b
}
