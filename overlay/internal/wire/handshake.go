package wire

import (
	"errors"
	"fmt"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// Magic opens each direction of a connection, before the first frame.
const Magic = "WEIR"

// Version is the protocol's version. Version 1 has no signatures or end-to-end encryption, so
// it is not accepted: an attacker could otherwise force a downgrade to it.
const Version = 2

// Hello is the first frame from each end.
type Hello struct {
	Lowest, Highest uint64 // protocol versions
	ID              string
	Incarnation     uint64
	Forwards        bool
}

// Frame encodes the hello.
func (h Hello) Frame() []byte {
	b := codec.AppendUint(codec.AppendUint(Begin(nil, TypeHello), h.Lowest), h.Highest)
	b = codec.AppendUint(codec.AppendText(b, h.ID), h.Incarnation)
	return Finish(codec.AppendBool(b, h.Forwards))
}

// DropCode says why a connection is being closed.
type DropCode uint8

// The reasons to close a connection.
const (
	DropRefused   DropCode = iota // the other end broke a rule
	DropDuplicate                 // the two nodes have a link already
	DropLeaving                   // on request, or at shutdown
)

// Drop is the last frame of a connection. As an error, it came from the peer.
type Drop struct {
	Code   DropCode
	Reason string
}

const maxReason = 512

func (d Drop) Error() string { return fmt.Sprintf("the peer closed the link: %q", d.Reason) }

// Frame encodes the drop.
func (d Drop) Frame() []byte {
	b := codec.AppendUint(Begin(nil, TypeDrop), d.Code)
	return Finish(codec.AppendText(b, d.Reason[:min(len(d.Reason), maxReason)]))
}

// ParseDrop returns the Drop that a frame's body holds, or what is wrong with it.
func ParseDrop(body []byte) error {
	r := codec.NewReader(body)
	d := Drop{DropCode(r.UpTo("drop code", 255)), r.Text("reason", maxReason)}
	if err := r.Close(); err != nil {
		return err
	}
	return d
}

// These errors end a handshake because the link is not needed. They are not faults.
var (
	ErrDuplicate = errors.New("a link between these two ids is up already")
	ErrSelf      = errors.New("the node has dialled itself")
)

// Handshake is one end of a new connection. Both ends send a hello at once.
// The smaller id is the originator, whoever dialled: it alone accepts or
// refuses the connection, so two nodes that dial each other keep the same one.
type Handshake struct {
	Self Hello
	// Verify checks the id that the peer claims.
	Verify func(id string) error
	// Linked returns the hello of the link that is up to a node, if one is.
	Linked func(id string) (Hello, bool)

	Peer Hello // set once its hello has arrived
}

// Step takes the peer's next frame and returns the frame to answer with, if
// any. When up is true, the connection replaces any other link to the peer, and
// the caller must record that before Linked is next called. After an error, the
// caller sends the answer and closes the connection.
func (h *Handshake) Step(t Type, body []byte) (answer []byte, up bool, err error) {
	switch {
	case t == TypeDrop:
		return nil, false, ParseDrop(body)
	case t == TypeHello && h.Peer.ID == "":
		answer, up, err = h.hello(body)
	case t == TypeAccept && h.Peer.ID != "":
		err = h.accepted(body)
		up = err == nil
	default:
		err = fmt.Errorf("%w: a frame of type %d in the handshake", codec.ErrMalformed, t)
	}
	if errors.Is(err, ErrDuplicate) {
		answer = Drop{DropDuplicate, err.Error()}.Frame()
	} else if err != nil {
		answer = Drop{DropRefused, err.Error()}.Frame()
	}
	return answer, up, err
}

func (h *Handshake) hello(body []byte) (answer []byte, up bool, err error) {
	r := codec.NewReader(body)
	peer := Hello{r.Uint("lowest version"), r.Uint("highest version"), r.ID("id"), r.Uint("incarnation"), r.Bool("forwarding flag")}
	r.Rest() // later versions may add fields
	if err := r.Close(); err != nil {
		return nil, false, err
	}
	version := min(h.Self.Highest, peer.Highest)
	if version < max(h.Self.Lowest, peer.Lowest) {
		return nil, false, fmt.Errorf("no shared protocol version: %s speaks %d to %d, and %s speaks %d to %d; upgrade the older one",
			h.Self.ID, h.Self.Lowest, h.Self.Highest, peer.ID, peer.Lowest, peer.Highest)
	}
	if err := h.Verify(peer.ID); err != nil {
		return nil, false, err
	}
	h.Peer = peer
	if peer == h.Self {
		return nil, false, ErrSelf
	}
	if peer.ID == h.Self.ID {
		return nil, false, fmt.Errorf("both ends have the id %s; each node needs its own", peer.ID)
	}
	if peer.ID < h.Self.ID {
		return nil, false, nil
	}
	if _, linked := h.Linked(peer.ID); linked {
		return nil, false, ErrDuplicate
	}
	return Finish(codec.AppendUint(Begin(nil, TypeAccept), version)), true, nil
}

func (h *Handshake) accepted(body []byte) error {
	r := codec.NewReader(body)
	if version := r.Uint("version"); version < h.Self.Lowest || version > h.Self.Highest {
		r.Fail("protocol version %d was not offered", version)
	}
	if err := r.Close(); err != nil {
		return err
	}
	// Another incarnation is a restart, whose old link will time out, or a second
	// node with the same id, which must not displace the first.
	if old, linked := h.Linked(h.Peer.ID); linked && old.Incarnation != h.Peer.Incarnation {
		return ErrDuplicate
	}
	return nil
}
