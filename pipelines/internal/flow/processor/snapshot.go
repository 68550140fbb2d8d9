package processor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
)

// A snapshot is, in big-endian:
//
//	version(1) count(4) count × [stream(8) address(16) sequence(8) time(8)] decoder snapshot
const (
	snapshotVersion = 1
	snapshotHeader  = 5
)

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
	b := binary.BigEndian.AppendUint32([]byte{snapshotVersion}, uint32(len(p.seen)))
	b, err = binary.Append(b, binary.BigEndian, p.seen.oldestFirst())
	return append(b, decoder...), err
}

// Restore takes the data of a series' checkpoints, from the first up to the one
// that is wanted. After an error the Processor is unchanged.
func (p *Processor) Restore(snapshots [][]byte) (err error) {
	var list []position
	decoders := make([][]byte, len(snapshots))
	for i, b := range snapshots {
		if list, decoders[i], err = splitSnapshot(b); err != nil {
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
	p.series = series{}
	return nil
}

func splitSnapshot(b []byte) (list []position, decoder []byte, err error) {
	if len(b) < snapshotHeader {
		return nil, nil, fmt.Errorf("%w: it has only %d bytes", errSnapshot, len(b))
	}
	if b[0] != snapshotVersion {
		return nil, nil, fmt.Errorf("%w: format version %d, and this release reads %d", errSnapshot, b[0], snapshotVersion)
	}
	count := binary.BigEndian.Uint32(b[1:])
	if count > maxPositions {
		return nil, nil, fmt.Errorf("%w: it claims %d positions", errSnapshot, count)
	}
	list = make([]position, count)
	n, err := binary.Decode(b[snapshotHeader:], binary.BigEndian, list)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: positions: %w", errSnapshot, err)
	}
	return list, b[snapshotHeader+n:], nil
}
