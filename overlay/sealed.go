package overlay

import (
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/seal"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// With TLS, a channel's messages are sealed: encrypted and authenticated from end to end.
// Ciphertext does not compress, so the sender compresses first. The first byte of the
// plaintext says whether it did.
const (
	uncompressed byte = iota
	compressed
)

// sealOverhead is what sealing adds to a message for a few nodes, at most.
const sealOverhead = 1 << 10

// sharedConcurrency is how many messages a process compresses at once, and how many it expands.
const sharedConcurrency = 4

var (
	sharedEncoder = sync.OnceValue(func() *zstd.Encoder { return newEncoder(sharedConcurrency) })
	sharedDecoder = sync.OnceValue(func() *zstd.Decoder { return newDecoder(sharedConcurrency) })
)

// sendSealed sends a message to those of its receivers that are trusted.
func (n *Node) sendSealed(topic string, lane int, s channel.Send) {
	ids, peers := make([]string, 0, len(s.To)), make([]seal.Peer, 0, len(s.To))
	n.mu.Lock()
	for _, id := range s.To {
		if who := n.identities[id]; who != nil {
			ids, peers = append(ids, id), append(peers, who.peer)
		}
	}
	n.mu.Unlock()
	if len(ids) == 0 {
		n.counts.noPath.Add(1)
		return
	}
	plain, sealed := wire.NewBuffer(len(s.Payload)+sealOverhead), wire.NewBuffer(len(s.Payload)+sealOverhead)
	defer plain.Free()
	defer sealed.Free()
	plain.B = append(s.AppendHead(append(plain.B, uncompressed)), s.Payload...)
	if n.config.Compress && len(plain.B) >= minCompressed {
		if sealed.B = sharedEncoder().EncodeAll(plain.B[1:], append(sealed.B, compressed)); len(sealed.B) < len(plain.B) {
			plain, sealed = sealed, plain
		}
	}
	sealed.B = n.keyring.Seal(sealed.B[:0], peers, topic, lane-laneUrgent, plain.B)
	n.out.direct(ids, topic, lane, nil, sealed.B)
}

// open returns the message that a node has sealed, in a buffer of the caller's.
// It counts one that it refuses.
func (n *Node) open(buffer []byte, from *identity, m Message) (message []byte, ok bool) {
	plain, err := n.keyring.Open(buffer, from.peer, m.Topic, m.Payload)
	switch {
	case errors.Is(err, seal.ErrReplayed):
		n.counts.replayed.Add(1)
		return nil, false
	case err != nil:
		n.counts.unauthentic.Add(1)
		return nil, false
	case len(plain) > 0 && plain[0] == uncompressed:
		return plain[1:], true
	case len(plain) > 0 && plain[0] == compressed:
		message, err = sharedDecoder().DecodeAll(plain[1:], nil)
	default:
		err = codec.ErrMalformed
	}
	if err != nil {
		n.counts.malformed.Add(1)
	}
	return message, err == nil
}
