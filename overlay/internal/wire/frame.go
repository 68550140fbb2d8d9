// Package wire holds what crosses a link: frames, the handshake, routes and
// batches. It does no I/O.
package wire

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"sync"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// Sizes, in bytes.
const (
	HeaderLen    = 5 // type(1) length of the body(4)
	MaxPayload   = 16 << 20
	MaxBody      = MaxPayload + 4<<20 // a full batch, and then the largest message
	MaxHandshake = 1 << 10            // the longest body before the link is up
)

// Type says what a frame holds.
type Type uint8

// The types of frame.
const (
	TypeHello Type = iota + 1
	TypeAccept
	TypeDrop
	TypeHeartbeat
	TypeAdverts
	TypeBatch
	TypeUrgent      // a batch that overtakes others in each queue
	TypeCertificate // the sender's renewed one
	TypeResync      // asks for all adverts again

	// Compressed is a flag on a type: the body is a zstd frame.
	Compressed Type = 0x80
)

// Begin empties b and starts a frame in it. Append the body, then call Finish.
func Begin(b []byte, t Type) []byte { return append(b[:0], byte(t), 0, 0, 0, 0) }

// Finish writes the length into a frame's header.
func Finish(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-HeaderLen))
	return frame
}

// BodyLen reads the length from a header, and refuses one above limit.
func BodyLen(header []byte, limit int) (int, error) {
	n := binary.BigEndian.Uint32(header[1:])
	if int64(n) > int64(limit) {
		return 0, fmt.Errorf("%w: an oversized frame of %d bytes; the limit is %d", codec.ErrMalformed, n, limit)
	}
	return int(n), nil
}

// Buffer holds a frame. It has one owner at a time, and the last one frees it.
type Buffer struct{ B []byte }

// pools[i] holds buffers with room for at least 1<<i bytes. Size classes keep a
// queue of small frames from pinning large buffers.
var pools [22]sync.Pool

// NewBuffer returns an empty buffer with room for size bytes.
func NewBuffer(size int) *Buffer {
	class := bits.Len(uint(max(size, 256) - 1))
	if class >= len(pools) {
		return &Buffer{make([]byte, 0, size)}
	}
	if b, ok := pools[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{make([]byte, 0, 1<<class)}
}

// Free gives the buffer back for reuse.
func (b *Buffer) Free() {
	if class := bits.Len(uint(cap(b.B))) - 1; class >= 0 && class < len(pools) {
		b.B = b.B[:0]
		pools[class].Put(b)
	}
}
