package processor

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// maxPositions bounds a partition's table. A duplicate follows its original closely,
// so forgetting the senders that have been silent longest loses nothing.
const maxPositions = 1 << 16

const positionBytes = 128 // in memory

// senderKey names one sender's datagrams within one socket reader's stream.
// They share a Kafka key, so they stay in order across partitions and relays.
type senderKey struct {
	Stream uint64
	Addr   [16]byte
}

// position is the last datagram taken from a sender.
type position struct {
	Key      senderKey
	Sequence uint64
	Time     schemas.Timestamp
}

// positions tells a record that was written twice from a new one.
type positions map[senderKey]*position

// advance reports whether d is new, and remembers it.
func (ps positions) advance(d *schemas.Datagram, limit int) bool {
	if d.Stream == 0 {
		return true
	}
	key := senderKey{d.Stream, d.Source.Addr().As16()}
	last := ps[key]
	switch {
	case last == nil:
		if len(ps) >= limit {
			for _, p := range ps.oldestFirst()[:len(ps)-limit/2] {
				delete(ps, p.Key)
			}
		}
		last = &position{Key: key}
		ps[key] = last
	case d.Sequence <= last.Sequence:
		return false
	}
	last.Sequence, last.Time = d.Sequence, d.Time
	return true
}

// oldestFirst lists the positions in an order that is the same on every worker.
func (ps positions) oldestFirst() []position {
	list := make([]position, 0, len(ps))
	for _, p := range ps {
		list = append(list, *p)
	}
	slices.SortFunc(list, func(a, b position) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Key.Stream, b.Key.Stream),
			bytes.Compare(a.Key.Addr[:], b.Key.Addr[:]))
	})
	return list
}
