package seal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/weirflow/weir/overlay/internal/codec"
)

func peerOf(k *Keyring) Peer { return Peer{k.self, k.Key()} }

func sealText(from *Keyring, lane int, text string, to ...*Keyring) []byte {
	var peers []Peer
	for _, k := range to {
		peers = append(peers, peerOf(k))
	}
	return from.Seal(nil, peers, "topic", lane, []byte(text))
}

func TestOpenTakesOnlyWhatWasSealedForIt(t *testing.T) {
	const text = "a secret of some length"
	a, b, c := NewKeyring("a"), NewKeyring("b"), NewKeyring("c")
	for _, to := range [][]*Keyring{{b}, {b, c}} {
		message := sealText(a, 0, text, to...)
		if bytes.Contains(message, []byte("secret")) {
			t.Fatal("the text can be read")
		}
		for name, try := range map[string]func() ([]byte, error){
			"under another topic":      func() ([]byte, error) { return b.Open(nil, peerOf(a), "other", message) },
			"from another node":        func() ([]byte, error) { return b.Open(nil, peerOf(c), "topic", message) },
			"after a restart":          func() ([]byte, error) { return NewKeyring("b").Open(nil, peerOf(a), "topic", message) },
			"by a node that is not in": func() ([]byte, error) { return NewKeyring("d").Open(nil, peerOf(a), "topic", message) },
			"back at its sender":       func() ([]byte, error) { return a.Open(nil, peerOf(b), "topic", message) },
		} {
			if _, err := try(); !errors.Is(err, ErrUnauthentic) {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, k := range to {
			if got, err := k.Open(nil, peerOf(a), "topic", message); err != nil || string(got) != text {
				t.Errorf("%s got %q, %v", k.self, got, err)
			}
			if _, err := k.Open(nil, peerOf(a), "topic", message); !errors.Is(err, ErrReplayed) {
				t.Errorf("a second time at %s: %v", k.self, err)
			}
		}
		for i := range message { // a change in one receiver's box is no matter to the other
			altered, refused := sealText(a, 0, text, to...), false
			altered[i] ^= 1
			for _, k := range to {
				got, err := k.Open(nil, peerOf(a), "topic", altered)
				if refused = refused || err != nil; err == nil && string(got) != text {
					t.Fatalf("byte %d was altered, and %s got %q", i, k.self, got)
				}
			}
			if !refused {
				t.Errorf("nobody noticed a change of byte %d", i)
			}
		}
	}
}

func TestReceiverCannotRewriteASharedBody(t *testing.T) {
	a, hop, c := NewKeyring("a"), NewKeyring("hop"), NewKeyring("c")
	message := sealText(a, 0, "true", hop, c)
	r := codec.NewReader(message[3:])
	_, counter, box := r.Text("", 9), r.Uint(""), r.Bytes("", 99)
	body := message[len(message)-len("true")-tagSize:]
	key, err := hop.pair(peerOf(a)).in[0].cipherAt(counter).Open(nil, nonce(counter), box, additionalData("topic", true, body))
	if err != nil {
		t.Fatal(err)
	}
	newCipher(key).Seal(body[:0], nonce(0), []byte("fake"), nil)
	if got, err := c.Open(nil, peerOf(a), "topic", message); err == nil {
		t.Errorf("c took %q", got)
	}
}

func TestLanesAndKeysChangeIndependently(t *testing.T) {
	a, b := NewKeyring("a"), NewKeyring("b")
	slow := sealText(a, 1, "slow", b)
	for i := range 1<<keyShift + 10 {
		if got, err := b.Open(nil, peerOf(a), "topic", sealText(a, 0, strconv.Itoa(i), b)); err != nil || string(got) != strconv.Itoa(i) {
			t.Fatalf("message %d: %q, %v", i, got, err)
		}
	}
	if _, err := b.Open(nil, peerOf(a), "topic", slow); err != nil {
		t.Errorf("the overtaken message: %v", err)
	}
	clear(a.pairs) // as if evicted
	if _, err := b.Open(nil, peerOf(a), "topic", sealText(a, 0, "again", b)); err != nil {
		t.Errorf("a new pair counted from the start again: %v", err)
	}
}

func TestKeyringKeepsAReplayWindowWhenAnotherNodeUsesManyIDs(t *testing.T) {
	a, b, hop := NewKeyring("a"), NewKeyring("b"), NewKeyring("hop")
	message := sealText(a, 0, "once", b)
	if _, err := b.Open(nil, peerOf(a), "topic", message); err != nil {
		t.Fatal(err)
	}
	for i := range maxPairs + 1 {
		b.pair(Peer{"hop~" + strconv.Itoa(i), hop.Key()})
	}
	if _, err := b.Open(nil, peerOf(a), "topic", message); !errors.Is(err, ErrReplayed) || len(b.pairs) != maxPairs {
		t.Errorf("a replay, with %d pairs: %v", len(b.pairs), err)
	}
}

func TestWindowMatchesModel(t *testing.T) {
	rng, w, seen, top := rand.New(rand.NewPCG(1, 2)), window{}, map[uint64]bool{}, uint64(0)
	for base := uint64(1); base < 300_000; base += rng.Uint64N(4) + 3000*(rng.Uint64N(2000)/1999) {
		counter := base + rng.Uint64N(windowSize+200)
		top = max(top, counter)
		if got, want := w.admit(counter), !seen[counter] && top-counter < windowSize; got != want {
			t.Fatalf("counter %d, with %d at the top: %v", counter, top, got)
		}
		seen[counter] = true
	}
}

func FuzzOpen(f *testing.F) {
	stranger, a, b := NewKeyring("a"), NewKeyring("a"), NewKeyring("b")
	f.Add(sealText(stranger, 0, "one", b))
	f.Add(sealText(stranger, 1, "two", b, NewKeyring("c")))
	f.Fuzz(func(t *testing.T, message []byte) {
		if got, err := b.Open(nil, peerOf(a), "topic", message); err == nil {
			t.Errorf("took %q, which a never sealed", got)
		}
	})
}
