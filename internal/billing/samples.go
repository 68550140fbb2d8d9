package billing

import (
	"encoding/binary"
	"errors"
)

// Origin says where a sample came from.
type Origin uint8

// The origins. Closed bills store these numbers.
const (
	Missing Origin = iota
	FromFlows
	FromCounters
)

func (o Origin) String() string { return [...]string{"missing", "flows", "counters"}[o] }

// Sample is an account's bytes in five minutes. A missing one has those that are known.
type Sample struct {
	In, Out uint64
	Origin  Origin
}

// Samples are a period's, in order from its start.
type Samples []Sample

// Encode writes each sample's origin, in and out as varints.
func (samples Samples) Encode() (b []byte) {
	for _, s := range samples {
		b = binary.AppendUvarint(binary.AppendUvarint(append(b, byte(s.Origin)), s.In), s.Out)
	}
	return b
}

// DecodeSamples reads what Encode wrote.
func DecodeSamples(b []byte) (samples Samples, _ error) {
	for len(b) > 0 {
		var fields [3]uint64
		for i := range fields {
			var n int
			if fields[i], n = binary.Uvarint(b); n <= 0 || fields[0] > uint64(FromCounters) {
				return nil, errors.New("its samples are damaged")
			}
			b = b[n:]
		}
		samples = append(samples, Sample{fields[1], fields[2], Origin(fields[0])})
	}
	return samples, nil
}
