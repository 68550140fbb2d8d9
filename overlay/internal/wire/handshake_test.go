package wire

import (
	"errors"
	"strings"
	"testing"
)

func hello(id string) Hello { return Hello{Version, Version, id, 1, true} }

func newHandshake(id string, linked func(string) (Hello, bool)) *Handshake {
	return &Handshake{Self: hello(id), Verify: func(string) error { return nil }, Linked: linked}
}

func unlinked(string) (Hello, bool) { return Hello{}, false }

// replay runs two connections between a and b. End e belongs to connection e/2
// and node e%2, and each choice is the end that reads its next frame. It returns
// the ends that could read next.
func replay(t *testing.T, choices []int) (next []int) {
	var ends [4]*Handshake
	var inbox [4][][]byte
	var kept [2][]int // by node: the connections that came up
	for e := range ends {
		ends[e] = newHandshake("ab"[e%2:][:1], func(id string) (Hello, bool) { return hello(id), len(kept[e%2]) > 0 })
		inbox[e^1] = [][]byte{ends[e].Self.Frame()}
	}
	for _, e := range choices {
		frame := inbox[e][0]
		inbox[e] = inbox[e][1:]
		answer, up, err := ends[e].Step(Type(frame[0]), frame[HeaderLen:])
		if drop, _ := errors.AsType[Drop](err); err != nil && drop.Code != DropDuplicate && !errors.Is(err, ErrDuplicate) {
			t.Fatalf("%v: a dial failed: %v", choices, err)
		}
		if answer != nil {
			inbox[e^1] = append(inbox[e^1], answer)
		}
		if up {
			kept[e%2] = append(kept[e%2], e/2)
		}
	}
	for e := range ends {
		if len(inbox[e]) > 0 {
			next = append(next, e)
		}
	}
	if next == nil && (len(kept[0]) != 1 || len(kept[1]) != 1 || kept[0][0] != kept[1][0]) {
		t.Errorf("%v: the nodes keep %v", choices, kept)
	}
	return next
}

func TestHandshakeOfSimultaneousDialsInEveryOrder(t *testing.T) {
	runs := 0
	var explore func(choices []int)
	explore = func(choices []int) {
		next := replay(t, choices)
		if next == nil {
			runs++
		}
		for _, e := range next {
			explore(append(choices[:len(choices):len(choices)], e))
		}
	}
	explore(nil)
	if runs != 80 { // two connections of 2 orders each, and 20 ways to merge them
		t.Errorf("explored %d interleavings", runs)
	}
}

func TestHandshakeRefusesABadHello(t *testing.T) {
	for want, frame := range map[string][]byte{
		"no shared protocol version": Hello{7, 9, "b", 1, true}.Frame(),
		"both ends have the id a":    Hello{Version, Version, "a", 2, true}.Frame(),
		"has dialled itself":         hello("a").Frame(),
		"is not a node id":           hello("b\n").Frame(),
		"a frame of type 2":          Begin(nil, TypeAccept),
	} {
		answer, up, err := newHandshake("a", unlinked).Step(Type(frame[0]), frame[HeaderLen:])
		if up || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(ParseDrop(answer[HeaderLen:]).Error(), want) {
			t.Errorf("want %q, got up %v, %v, and the answer %q", want, up, err, answer)
		}
	}
}

func FuzzHandshake(f *testing.F) {
	f.Add(hello("a").Frame()[HeaderLen:], uint8(TypeAccept), []byte{Version})
	f.Add(hello("a").Frame()[HeaderLen:], uint8(TypeDrop), Drop{DropRefused, "no"}.Frame()[HeaderLen:])
	f.Fuzz(func(t *testing.T, first []byte, kind uint8, second []byte) {
		h := newHandshake("m", unlinked)
		_, up, err := h.Step(TypeHello, first)
		if err == nil && !up {
			_, up, err = h.Step(Type(kind), second)
		}
		if up && (err != nil || h.Peer.ID == "" || h.Peer.ID == "m") {
			t.Errorf("up with %+v, %v", h.Peer, err)
		}
	})
}
