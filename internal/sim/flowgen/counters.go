package flowgen

import (
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Counters returns sFlow datagrams with a counter sample for each reading. Packets go out as unicast.
func (e *Encoder) Counters(now time.Time, readings []schemas.CounterReading) (datagrams [][]byte) {
	for some := range slices.Chunk(readings, 8) {
		b := appendTypedAddr(appendWords[uint32](nil, 5), e.Agent)
		b = appendWords(b, e.Domain, e.next(1), e.uptime(now, now), uint32(len(some)))
		for _, r := range some {
			status := uint32(3)
			if r.Down {
				status = 1
			}
			record := appendWords(be.AppendUint64(appendWords(nil, r.Index, r.Type), uint64(r.Speed)*1e6), 1, status)
			for _, c := range []schemas.Counts{r.In, r.Out} { // each ends in a field that Weir does not read
				record = appendWords(be.AppendUint64(record, c.Octets), uint32(c.Packets), 0, 0, uint32(c.Discards), uint32(c.Errors), 0)
			}
			sample := appendTagged(appendWords(nil, e.sequence, r.Index&0xffffff, 2), 1, record)
			b = appendTagged(b, 2, appendTagged(sample, 1005, pad(append(appendWords(nil, uint32(len(r.Name))), r.Name...))))
		}
		datagrams = append(datagrams, b)
	}
	return datagrams
}
