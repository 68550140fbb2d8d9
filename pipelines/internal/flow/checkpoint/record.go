package checkpoint

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

const (
	recordVersion = 2
	headerLenV1   = 45 // it has no Index
)

// header starts each record of schemas.TopicState, in big-endian. One chunk of
// a snapshot follows.
type header struct {
	Version uint8
	Position
	Nonce  uint64 // of the series; it tells two writers of one offset apart
	Chunk  uint32
	Chunks uint32
	Index  uint32 // in the series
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
	if len(value) > 0 && (value[0] == 0 || value[0] > recordVersion) {
		return h, nil, fmt.Errorf("%w: format version %d, and this release reads up to %d", schemas.ErrRecord, value[0], recordVersion)
	}
	if len(value) >= headerLenV1 && value[0] == 1 {
		value = slices.Concat(value[:headerLenV1], make([]byte, 4), value[headerLenV1:])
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
	previous *checkpoint // in its series
}

// series returns the snapshots that a restore needs, first to last.
func (c *checkpoint) series() (snapshots [][]byte) {
	for ; c != nil; c = c.previous {
		snapshots = append(snapshots, c.Data)
	}
	slices.Reverse(snapshots)
	return snapshots
}

// finder picks the newest whole checkpoint of one partition that is not past an offset.
type finder struct {
	want Position // with the highest Offset
	open checkpoint
	best *checkpoint

	// The latest of the last two series, since a deposed writer may come in between.
	latest [2]*checkpoint
	orphan *header // the newest whose series began before the records given
}

// isDone reports whether earlier records could not give a newer checkpoint.
func (f *finder) isDone() bool {
	return f.best != nil && (f.orphan == nil || f.orphan.Offset <= f.best.Offset)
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
	if h.Nonce == f.open.Nonce && h.Index == f.open.Index && f.open.Add(int(h.Chunk), chunk) && h.Chunk+1 == h.Chunks {
		f.addWhole(new(f.open))
	}
}

func (f *finder) addWhole(c *checkpoint) {
	for _, earlier := range f.latest {
		if earlier != nil && earlier.Nonce == c.Nonce && earlier.Index+1 == c.Index {
			c.previous = earlier
		}
	}
	if c.Index > 0 && c.previous == nil {
		if f.orphan == nil || c.Offset > f.orphan.Offset {
			f.orphan = &c.header
		}
		return
	}
	if f.latest[0] != c.previous {
		f.latest[1] = f.latest[0]
	}
	if f.latest[0] = c; f.best == nil || c.Offset >= f.best.Offset {
		f.best = c
	}
}
