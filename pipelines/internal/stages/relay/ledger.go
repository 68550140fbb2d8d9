package relay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// The state of a checkpoint, with its format's version.
const (
	open   = "1-open"   // the source's records may follow it
	closed = "1-closed" // none do
)

// position is how far one source partition has been imported.
type position struct {
	next        int64 // at the source; fromStart if nothing has come
	destination int32 // the partition here that takes all of its records
}

// ledger tracks how much of one source this site's topic holds.
//
// The records' origin headers are authoritative. A checkpoint only avoids reading them all: it
// is a committed offset of the topic here, whose metadata gives the source's positions as of
// that offset.
type ledger struct {
	client    *kgo.Client
	source    source
	lease     *lease
	positions []position
	bookmarks map[int32]bookmark // by source partition
}

func openLedger(ctx context.Context, env *stage.Env, client *kgo.Client, held *lease) (*ledger, error) {
	s := held.source
	checkpoints, err := kafka.Committed(ctx, client, s.group())
	if err != nil {
		return nil, err
	}
	spans, err := kafka.Spans(ctx, client, s.topic)
	if err != nil || len(spans) == 0 {
		return nil, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
	}
	l := &ledger{client, s, held, make([]position, s.partitions), map[int32]bookmark{}}
	for p := range l.positions {
		l.positions[p] = position{fromStart, int32(p % len(spans))}
	}
	origin := s.origin()
	for i, span := range spans {
		destination := int32(i)
		if c, found := checkpoints.Lookup(s.topic, destination); found && c.At <= span.End {
			switch l.restore(destination, c.Metadata) {
			case open:
				span.Start = max(span.Start, c.At)
			case closed:
				// Records can follow even a closed checkpoint, if Kafka's committed offsets have gone back. So
				// the rest is read anyway, except in these two topics, which are too large for that and whose
				// readers drop duplicates.
				if s.topic == schemas.TopicFlows || s.topic == schemas.TopicBMP {
					continue
				}
				span.Start = max(span.Start, c.At)
			}
		}
		err := env.Kafka.Scan(ctx, s.topic, destination, span, func(record *kgo.Record) error {
			if p, offset, ours := positionOf(record, origin); ours {
				l.advance(p, position{offset + 1, destination})
			} else if p, offset, found := s.positionUnderOtherID(record); found && p < s.partitions && l.positions[p].next == fromStart {
				l.bookmarks[p] = bookmarkOf(record, p, offset)
			}
			return cmp.Or(checkOrigin(record), held.hold(ctx))
		})
		if err != nil {
			return nil, err
		}
	}
	return l, l.save(ctx, open)
}

// restore reads a checkpoint's metadata, "STATE PARTITION:NEXT ...", and returns its state.
func (l *ledger) restore(destination int32, metadata string) (state string) {
	state, rest, _ := strings.Cut(metadata, " ")
	if state != open && state != closed {
		return ""
	}
	for field := range strings.FieldsSeq(rest) {
		var p int32
		var next int64
		if _, err := fmt.Sscanf(field, "%d:%d", &p, &next); err != nil {
			return ""
		}
		l.advance(p, position{next, destination})
	}
	return state
}

func (l *ledger) advance(p int32, to position) {
	if p >= 0 && int(p) < len(l.positions) && to.next > l.positions[p].next {
		l.positions[p] = to
	}
}

func (l *ledger) offsets() []int64 {
	offsets := make([]int64, len(l.positions))
	for p, position := range l.positions {
		offsets[p] = position.next
	}
	return offsets
}

// openBookmarks returns the bookmarks of the partitions that have no position yet.
func (l *ledger) openBookmarks() []bookmark {
	maps.DeleteFunc(l.bookmarks, func(p int32, _ bookmark) bool { return l.positions[p].next != fromStart })
	return slices.Collect(maps.Values(l.bookmarks))
}

// save commits a checkpoint. No record of the source may be in flight.
func (l *ledger) save(ctx context.Context, state string) error {
	spans, err := kafka.Spans(ctx, l.client, l.source.topic)
	if err != nil {
		return err
	}
	// If another relay has written since this one lost the lease, a checkpoint at these offsets
	// would hide its records.
	if err := l.lease.confirm(ctx); err != nil {
		return err
	}
	if len(l.openBookmarks()) > 0 {
		return nil // a checkpoint would hide the bookmarked records from the next start
	}
	metadata := map[int32]string{}
	for p, position := range l.positions {
		if position.next != fromStart {
			metadata[position.destination] += fmt.Sprintf(" %d:%d", p, position.next)
		}
	}
	var offsets []kadm.Offset
	for destination, span := range spans {
		offsets = append(offsets, kadm.Offset{Topic: l.source.topic, Partition: int32(destination), At: span.End, LeaderEpoch: -1, Metadata: state + metadata[int32(destination)]})
	}
	return kafka.Commit(ctx, l.client, l.source.group(), offsets...)
}
