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
	next int64 // at the source; fromStart if nothing has come
	home int32 // the partition here that takes all of its records
}

// ledger knows what this site's topic holds of one source.
//
// The truth is in the records' origin headers. A checkpoint only saves reading
// them all: it is a committed offset of the topic here, whose metadata gives
// the source positions as of that offset.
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
		home := int32(i)
		if c, found := checkpoints.Lookup(s.topic, home); found && c.At <= span.End {
			switch l.restore(home, c.Metadata) {
			case open:
				span.Start = max(span.Start, c.At)
			case closed:
				// If Kafka's offsets have gone back, records follow all the same. Only these
				// topics are too large to read again, and their readers drop repeats.
				if s.topic == schemas.TopicFlows || s.topic == schemas.TopicBMP {
					continue
				}
				span.Start = max(span.Start, c.At)
			}
		}
		err := env.Kafka.Scan(ctx, s.topic, home, span, func(record *kgo.Record) error {
			if p, offset, ours := positionOf(record, origin); ours {
				l.advance(p, position{offset + 1, home})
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
func (l *ledger) restore(home int32, metadata string) (state string) {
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
		l.advance(p, position{next, home})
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
	// Had another relay written before these ends, the checkpoint would hide its records.
	if err := l.lease.confirm(ctx); err != nil {
		return err
	}
	if len(l.openBookmarks()) > 0 {
		return nil // it would hide their records from the next start
	}
	metadata := map[int32]string{}
	for p, position := range l.positions {
		if position.next != fromStart {
			metadata[position.home] += fmt.Sprintf(" %d:%d", p, position.next)
		}
	}
	var offsets []kadm.Offset
	for home, span := range spans {
		offsets = append(offsets, kadm.Offset{Topic: l.source.topic, Partition: int32(home), At: span.End, LeaderEpoch: -1, Metadata: state + metadata[int32(home)]})
	}
	return kafka.Commit(ctx, l.client, l.source.group(), offsets...)
}
