package checkpoint

import (
	"encoding/binary"
	"fmt"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

const recordVersion = 1

// header starts each record of schemas.TopicState, in big-endian. One chunk of
// a snapshot follows.
type header struct {
	Version uint8
	Position
	Nonce  uint64 // tells two writers of one offset apart
	Chunk  uint32
	Chunks uint32
}

// split cuts a snapshot into record values.
func split(h header, snapshot []byte) [][]byte {
	return statelog.Split(snapshot, func(index, count int) []byte {
		h.Version, h.Chunk, h.Chunks = recordVersion, uint32(index), uint32(count)
		value, _ := binary.Append(nil, binary.BigEndian, h) // it fails only for a type of no fixed size
		return value
	})
}

func parse(value []byte) (h header, chunk []byte, err error) {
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
	header // of its first chunk
	statelog.Joiner
}

// finder picks the newest whole checkpoint of one partition that is not past an offset.
type finder struct {
	want Position // with the highest Offset
	open checkpoint
	best *checkpoint
}

// add takes the topic's records in order. Chunks that a crash cut short, or that
// a deposed writer mixed with another's, never make a whole.
func (f *finder) add(h header, chunk []byte) {
	if h.TopicID != f.want.TopicID || h.Partition != f.want.Partition || h.Offset > f.want.Offset {
		return
	}
	if h.Chunk == 0 {
		f.open = checkpoint{header: h}
	}
	if h.Nonce == f.open.Nonce && f.open.Add(int(h.Chunk), chunk) && h.Chunk+1 == h.Chunks && (f.best == nil || h.Offset >= f.best.Offset) {
		f.best = new(f.open)
	}
}
