// Package seal encrypts and authenticates messages from end to end. It does no I/O.
//
// Each process has an X25519 key, which its signed adverts carry. Two nodes
// derive a secret for each direction from theirs, and count their messages.
//
//	message: lane shared list-of(receiver counter box) body
//
// A message for one node is the box itself, and has no body. A message for several nodes has
// one body, so that it crosses a shared link once. The body's key is used for no other
// message, so a node that joins later or has left can read nothing else. Each box holds that
// key, and authenticates the body's hash. Without the hash, any receiver could use the key to
// write in the sender's name.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/weirflow/weir/overlay/internal/codec"
)

const (
	// Lanes is how many sequences a sender has. One may overtake another by any distance.
	Lanes = 2

	keySize      = 32
	tagSize      = 16
	maxReceivers = 4096
	maxPairs     = maxReceivers + 512
	// A counter's upper bits choose the key, so that none protects too much.
	keyShift = 16
)

// The reasons to refuse a message that is well formed.
var (
	ErrUnauthentic = errors.New("the message was altered, or is not from that node to this process")
	ErrReplayed    = errors.New("the message has come before, or is far too late")
)

// Peer is another process: its node's id, and its public key.
type Peer struct {
	ID  string
	Key [keySize]byte
}

// Keyring is one process's keys and counters. It is safe for concurrent use.
type Keyring struct {
	self    string
	private *ecdh.PrivateKey

	mu    sync.Mutex
	pairs map[Peer]*pair
	uses  uint64 // of any pair; no counter is greater
}

// pair is what two processes share. Keyring.mu guards it.
type pair struct {
	used    uint64
	out, in [Lanes]sequence
	next    [Lanes]uint64
	seen    [Lanes]window
}

// sequence gives the keys of one lane in one direction.
type sequence struct {
	secret []byte
	epoch  uint64
	cipher cipher.AEAD // of that epoch
}

func (s *sequence) cipherAt(counter uint64) cipher.AEAD {
	if epoch := counter >> keyShift; s.cipher == nil || epoch != s.epoch {
		s.epoch, s.cipher = epoch, newCipher(must(hkdf.Expand(sha256.New, s.secret, string(codec.AppendUint(nil, epoch)), keySize)))
	}
	return s.cipher
}

func newCipher(key []byte) cipher.AEAD { return must(cipher.NewGCM(must(aes.NewCipher(key)))) }

func nonce(counter uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 4, 12), counter) }

// must is for calls that fail only on a wrong size.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// NewKeyring makes a key that lasts as long as the process, and is never stored.
func NewKeyring(self string) *Keyring {
	return &Keyring{self: self, private: must(ecdh.X25519().GenerateKey(rand.Reader)), pairs: map[Peer]*pair{}}
}

// Key returns the public key.
func (k *Keyring) Key() [keySize]byte { return [keySize]byte(k.private.PublicKey().Bytes()) }

// pair returns nil for a key that is no use. The caller holds the lock.
func (k *Keyring) pair(peer Peer) *pair {
	p := k.pairs[peer]
	if p == nil {
		shared, err := k.private.ECDH(must(ecdh.X25519().NewPublicKey(peer.Key[:])))
		if err != nil {
			return nil
		}
		k.evict()
		p = &pair{}
		self := Peer{k.self, k.Key()}
		for lane := range Lanes {
			p.out[lane].secret, p.in[lane].secret = derive(shared, self, peer, lane), derive(shared, peer, self, lane)
			p.next[lane] = k.uses // so a pair that was evicted repeats no nonce
		}
		k.pairs[peer] = p
	}
	k.uses++
	p.used = k.uses
	return p
}

func derive(shared []byte, from, to Peer, lane int) []byte {
	info := codec.AppendUint([]byte("weir overlay channel"), lane)
	for _, p := range []Peer{from, to} {
		info = append(codec.AppendText(info, p.ID), p.Key[:]...)
	}
	return must(hkdf.Key(sha256.New, shared, nil, string(info), keySize))
}

// holder returns the name of a peer's certificate. One certificate permits any number of ids
// after a tilde.
func (p Peer) holder() string {
	name, _, _ := strings.Cut(p.ID, "~")
	return name
}

// evict makes room by removing the least recently used pair of the certificate that has the
// most. A pair's replay window is removed with it, so one node must not be able to push out
// another's pair and then replay its messages.
func (k *Keyring) evict() {
	if len(k.pairs) < maxPairs {
		return
	}
	held := map[string]int{}
	for peer := range k.pairs {
		held[peer.holder()]++
	}
	var chosen Peer
	var most int
	var used uint64
	for peer, p := range k.pairs {
		if n := held[peer.holder()]; n > most || n == most && p.used < used {
			chosen, most, used = peer, n, p.used
		}
	}
	delete(k.pairs, chosen)
}

// additionalData is what a box authenticates besides its content.
func additionalData(topic string, shared bool, body []byte) []byte {
	b := codec.AppendBool(codec.AppendText(nil, topic), shared)
	if !shared {
		return b
	}
	hash := sha256.Sum256(body)
	return append(b, hash[:]...)
}

// Seal appends to b the message that carries plain to some peers under a topic.
// It may overwrite plain, and the 16 bytes of its capacity that follow.
func (k *Keyring) Seal(b []byte, to []Peer, topic string, lane int, plain []byte) []byte {
	type slot struct {
		id      string
		counter uint64
		cipher  cipher.AEAD
	}
	slots := make([]slot, 0, len(to))
	k.mu.Lock()
	for _, peer := range to {
		if p := k.pair(peer); p != nil {
			p.next[lane]++
			slots = append(slots, slot{peer.ID, p.next[lane], p.out[lane].cipherAt(p.next[lane])})
		}
	}
	k.mu.Unlock()

	var body []byte
	shared := len(slots) > 1
	if shared {
		key := make([]byte, keySize)
		rand.Read(key)
		body, plain = newCipher(key).Seal(plain[:0], nonce(0), plain, nil), key
	}
	additional := additionalData(topic, shared, body)
	b = codec.AppendUint(codec.AppendBool(codec.AppendUint(b, lane), shared), len(slots))
	for _, s := range slots {
		b = codec.AppendUint(codec.AppendUint(codec.AppendText(b, s.id), s.counter), len(plain)+tagSize)
		b = s.cipher.Seal(slices.Grow(b, len(plain)+tagSize), nonce(s.counter), plain, additional)
	}
	return append(b, body...)
}

// Open appends to b what a peer sealed for this process under a topic. It takes
// each message once, in any order. It leaves the message as it is, since that
// may be on its way to other nodes.
func (k *Keyring) Open(b []byte, from Peer, topic string, message []byte) ([]byte, error) {
	r := codec.NewReader(message)
	lane, shared := r.UpTo("lane", Lanes-1), r.Bool("shared flag")
	var counter uint64
	var box, body []byte
	for range r.Count("receiver count", maxReceivers) {
		if id, n, sealed := r.Bytes("receiver", codec.MaxID), r.Uint("counter"), r.Bytes("box", len(message)); string(id) == k.self {
			counter, box = n, sealed
		}
	}
	if shared {
		body = r.Rest()
	}
	if err := r.Close(); err != nil {
		return nil, err
	}

	k.mu.Lock()
	p := k.pair(from)
	if p == nil {
		k.mu.Unlock()
		return nil, ErrUnauthentic
	}
	aead := p.in[lane].cipherAt(counter)
	k.mu.Unlock()
	plain, err := aead.Open(b, nonce(counter), box, additionalData(topic, shared, body))
	if key := plain[min(len(b), len(plain)):]; err == nil && shared && len(key) == keySize {
		plain, err = newCipher(key).Open(b, nonce(0), body, nil)
	} else if shared {
		err = ErrUnauthentic
	}
	if err != nil {
		return nil, ErrUnauthentic
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if !p.seen[lane].admit(counter) {
		return nil, ErrReplayed
	}
	return plain, nil
}
