package processor

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A snapshot is, in big-endian:
//
//	version(1) count(4) count × [stream(8) address(16) sequence(8) time(8)] decoder snapshot
const (
	snapshotVersion = 1
	snapshotHeader  = 5
)

var errSnapshot = errors.New("unreadable decoder state")

// MarshalBinary returns all that the Processor has learned from its records.
func (p *Processor) MarshalBinary() ([]byte, error) {
	decoder, err := p.decoder.MarshalBinary()
	if err != nil {
		return nil, err
	}
	b := binary.BigEndian.AppendUint32([]byte{snapshotVersion}, uint32(len(p.seen)))
	b, err = binary.Append(b, binary.BigEndian, p.seen.oldestFirst())
	return append(b, decoder...), err
}

// UnmarshalBinary restores a snapshot. After an error the Processor is unchanged.
func (p *Processor) UnmarshalBinary(b []byte) error {
	if len(b) < snapshotHeader {
		return fmt.Errorf("%w: it has only %d bytes", errSnapshot, len(b))
	}
	if b[0] != snapshotVersion {
		return fmt.Errorf("%w: format version %d, and this release reads %d", errSnapshot, b[0], snapshotVersion)
	}
	count := binary.BigEndian.Uint32(b[1:])
	if count > maxPositions {
		return fmt.Errorf("%w: it claims %d positions", errSnapshot, count)
	}
	list := make([]position, count)
	n, err := binary.Decode(b[snapshotHeader:], binary.BigEndian, list)
	if err != nil {
		return fmt.Errorf("%w: positions: %w", errSnapshot, err)
	}
	if err := p.decoder.UnmarshalBinary(b[snapshotHeader+n:]); err != nil {
		return err
	}
	clear(p.seen)
	for i := range list {
		p.seen[list[i].Key] = &list[i]
	}
	return nil
}
