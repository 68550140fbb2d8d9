package processor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/weirflow/weir/pipelines/internal/flow/resample"
)

// A snapshot is, in big-endian:
//
//	version(1) count(4) count × [stream(8) address(16) sequence(8) time(8)] count(4) count × resample.Bucket decoder snapshot
//
// Version 1 has neither the buckets nor their count.
const snapshotVersion = 2

var errSnapshot = errors.New("unreadable decoder state")

// Checkpoint is one of a series of snapshots. The first is whole. Each later one
// leaves out the held data that those before it have.
type Checkpoint struct {
	Series uint64
	Index  uint32
	Data   []byte
}

// series is how far a Processor's checkpoints have come.
type series struct {
	log       [16]byte
	id        uint64
	next      uint32 // index
	heldCount uint64
	written   int // bytes since the first
}

// Checkpoint hands save the next checkpoint of a log. A series goes on only while
// its later ones together are smaller than the held data, which bounds what a restore reads.
func (p *Processor) Checkpoint(log [16]byte, save func(Checkpoint) error) error {
	s := p.series
	p.series = series{} // after a failure, the next must not depend on this one
	heldCount, heldBytes := p.decoder.Held()
	if s.next == 0 || s.log != log || s.written >= heldBytes {
		s = series{log: log, id: rand.Uint64()}
	}
	snapshot, err := p.marshal(s.heldCount)
	if err != nil {
		return err
	}
	if err := save(Checkpoint{s.id, s.next, snapshot}); err != nil {
		return err
	}
	if s.next > 0 {
		s.written += len(snapshot)
	}
	s.next, s.heldCount = s.next+1, heldCount
	p.series = s
	return nil
}

// marshal leaves out the first heldCount sets of held data.
func (p *Processor) marshal(heldCount uint64) ([]byte, error) {
	decoder, err := p.decoder.MarshalIncrement(heldCount)
	if err != nil {
		return nil, err
	}
	b, err := appendList([]byte{snapshotVersion}, p.seen.oldestFirst())
	if err == nil {
		b, err = appendList(b, p.limiter.Buckets())
	}
	return append(b, decoder...), err
}

func appendList[T any](b []byte, list []T) ([]byte, error) {
	return binary.Append(binary.BigEndian.AppendUint32(b, uint32(len(list))), binary.BigEndian, list)
}

// Restore takes the data of a series' checkpoints, from the first up to the one
// that is wanted. After an error the Processor is unchanged.
func (p *Processor) Restore(snapshots [][]byte) (err error) {
	var list []position
	var buckets []resample.Bucket
	decoders := make([][]byte, len(snapshots))
	for i, b := range snapshots {
		if list, buckets, decoders[i], err = splitSnapshot(b); err != nil {
			return err
		}
	}
	if err := p.decoder.UnmarshalIncrements(decoders[0], decoders[1:]...); err != nil {
		return err
	}
	clear(p.seen)
	for i := range list {
		p.seen[list[i].Key] = &list[i]
	}
	if p.series = (series{}); p.limiter.On() {
		p.limiter.Restore(buckets)
	}
	return nil
}

func splitSnapshot(b []byte) (list []position, buckets []resample.Bucket, decoder []byte, err error) {
	if len(b) == 0 {
		return nil, nil, nil, fmt.Errorf("%w: it is empty", errSnapshot)
	}
	if b[0] < 1 || b[0] > snapshotVersion {
		return nil, nil, nil, fmt.Errorf("%w: format version %d, and this release reads up to %d", errSnapshot, b[0], snapshotVersion)
	}
	list, decoder, err = cutList[position](b[1:], "positions", maxPositions)
	if err == nil && b[0] > 1 {
		buckets, decoder, err = cutList[resample.Bucket](decoder, "rate limits", resample.MaxBuckets)
	}
	return list, buckets, decoder, err
}

func cutList[T any](b []byte, what string, most uint32) (list []T, rest []byte, err error) {
	const countBytes = 4
	if len(b) < countBytes {
		return nil, nil, fmt.Errorf("%w: it ends before its %s", errSnapshot, what)
	}
	count := binary.BigEndian.Uint32(b)
	if count > most {
		return nil, nil, fmt.Errorf("%w: it claims %d %s", errSnapshot, count, what)
	}
	list = make([]T, count)
	n, err := binary.Decode(b[countBytes:], binary.BigEndian, list)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %s: %w", errSnapshot, what, err)
	}
	return list, b[countBytes+n:], nil
}
