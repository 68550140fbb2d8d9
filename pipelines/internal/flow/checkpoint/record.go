package checkpoint

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirflow/weir/schemas"
)

const (
	recordVersion = 1
	pieceSize     = 512 << 10 // well below a broker's default limit on a record
)

// header starts each record of schemas.TopicState, in big-endian. One piece of
// a snapshot follows.
type header struct {
	Version   uint8
	TopicID   [16]byte // of the flow topic
	Partition int32
	Offset    int64  // the snapshot is the state before this record
	Nonce     uint64 // tells two writers of one offset apart
	Piece     uint32
	Pieces    uint32
}

// split cuts a snapshot into record values.
func split(h header, snapshot []byte) [][]byte {
	pieces := slices.Collect(slices.Chunk(snapshot, pieceSize))
	h.Version, h.Pieces = recordVersion, uint32(len(pieces))
	for i, piece := range pieces {
		h.Piece = uint32(i)
		value, _ := binary.Append(nil, binary.BigEndian, h) // it fails only for a type of no fixed size
		pieces[i] = append(value, piece...)
	}
	return pieces
}

func parse(value []byte) (h header, piece []byte, err error) {
	if len(value) > 0 && value[0] != recordVersion {
		return h, nil, fmt.Errorf("%w: format version %d, and this release reads %d", schemas.ErrRecord, value[0], recordVersion)
	}
	n, err := binary.Decode(value, binary.BigEndian, &h)
	if err != nil {
		return h, nil, fmt.Errorf("%w: %w", schemas.ErrRecord, err)
	}
	return h, value[n:], nil
}

// checkpoint is a snapshot, whole or in the making.
type checkpoint struct {
	header   // of its latest piece
	snapshot []byte
}

// finder picks the newest whole checkpoint of one partition that is not past an offset.
type finder struct {
	want header // TopicID, Partition, and the highest Offset
	open checkpoint
	best *checkpoint
}

// add takes the topic's records in order. Pieces that a crash cut short, or that
// a deposed writer mixed with another's, never make a whole.
func (f *finder) add(h header, piece []byte) {
	if h.TopicID != f.want.TopicID || h.Partition != f.want.Partition || h.Offset > f.want.Offset {
		return
	}
	switch {
	case h.Piece == 0:
		f.open = checkpoint{h, slices.Clone(piece)}
	case h.Nonce == f.open.Nonce && h.Piece == f.open.Piece+1 && f.open.snapshot != nil:
		f.open = checkpoint{h, append(f.open.snapshot, piece...)}
	default:
		return
	}
	if h.Piece+1 == h.Pieces && (f.best == nil || h.Offset >= f.best.Offset) {
		f.best = new(f.open)
	}
}
