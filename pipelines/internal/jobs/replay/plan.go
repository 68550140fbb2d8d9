package replay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/rewrite"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/schemas"
)

// Kafka finds records by when they were produced, and an hour goes by when they
// were received. These margins cover the usual difference. A datagram that came
// later than that is found by the offsets of its stored flows.
const (
	earlyMargin = time.Minute
	lateMargin  = 5 * time.Minute
)

// Hour is one hour of a plan.
type Hour struct {
	Start  time.Time
	Stored uint64 // flows in the configured database now

	spans []kafka.Span // what to read of each partition
}

func (h Hour) end() time.Time { return h.Start.Add(time.Hour) }

// Datagrams returns how many records the hour takes reading.
func (h Hour) Datagrams() (n int64) {
	for _, span := range h.spans {
		n += max(0, span.End-span.Start)
	}
	return n
}

// ends returns, for each partition, the offset below which the hour's rows are replaced.
func (h Hour) ends() []int64 {
	ends := make([]int64, len(h.spans))
	for p, span := range h.spans {
		ends[p] = span.End
	}
	return ends
}

// partition is what Kafka holds of one flow partition.
type partition struct {
	held   kafka.Span
	oldest time.Time // about when its first record was received; zero if it has none
	limit  int64     // records from here on are left to the workers
}

func (r *Replay) plan(ctx context.Context) ([]Hour, error) {
	from := r.options.From.Truncate(time.Hour)
	to := slices.MinFunc([]time.Time{r.options.To, time.Now()}, time.Time.Compare).Add(time.Hour - 1).Truncate(time.Hour)
	partitions, err := r.describe(ctx)
	if err != nil {
		return nil, err
	}
	ranges, err := rewrite.StoredRanges(ctx, r.live, r.logs, from, to)
	if err != nil {
		return nil, err
	}
	if err := refuse(from, to, partitions, ranges); err != nil {
		return nil, err
	}
	var hours []Hour
	for _, start := range candidates(from, to, partitions, ranges) {
		h, err := r.locate(ctx, start, partitions, ranges)
		if err != nil {
			return nil, err
		}
		if h.Datagrams() > 0 {
			hours = append(hours, h)
		}
	}
	// ClickHouse could drop such an hour at once, and its rollups would be rebuilt from nothing.
	if keep := r.target.Retention(schemas.TableFlows); keep > 0 && len(hours) > 0 && time.Since(hours[0].Start) >= keep {
		return nil, fmt.Errorf("the hour of %s is past clickhouse.retention.flows (%v), so nothing was changed; use a later --from", formatHour(hours[0].Start), keep)
	}
	return hours, nil
}

func (r *Replay) describe(ctx context.Context) ([]partition, error) {
	spans, err := kafka.Spans(ctx, r.client, schemas.TopicFlows)
	if err != nil {
		return nil, err
	}
	partitions := make([]partition, len(spans))
	for number, span := range spans {
		p := partition{held: span, limit: span.End}
		commit, err := group.Offsets{Client: r.client, Group: r.env.Config.Worker.Group, Topic: schemas.TopicFlows, Partition: int32(number)}.Read(ctx)
		if err != nil {
			return nil, err
		}
		if r.options.Into == "" {
			p.limit = min(commit.Offset, span.End)
		}
		r.logs, r.limits = append(r.logs, commit.LogID(r.checkpoints.Flows.ID)), append(r.limits, p.limit)
		err = r.env.Kafka.Scan(ctx, schemas.TopicFlows, int32(number), span, func(record *kgo.Record) error {
			var d schemas.Datagram
			if d.ParseRecord(record.Value) != nil {
				return nil
			}
			// An import can be years older than the records around it.
			p.oldest = slices.MaxFunc([]time.Time{d.Time.Time(), record.Timestamp.Add(-lateMargin).UTC()}, time.Time.Compare)
			return kafka.ErrStop
		})
		if err != nil {
			return nil, err
		}
		partitions[number] = p
	}
	return partitions, nil
}

// refuse names the last hour of [from, to) of which Kafka has lost a part. It
// has lost what lies before a trimmed partition's first record, and any stored
// flow that is not in the topic as it is now.
func refuse(from, to time.Time, partitions []partition, ranges []rewrite.StoredRange) error {
	var last time.Time
	var why string
	note := func(hour time.Time, reason string) {
		if hour.After(last) && !hour.Before(from) {
			last, why = hour, reason
		}
	}
	for _, p := range partitions {
		if p.held.Start > 0 && !p.oldest.IsZero() {
			hour := slices.MinFunc([]time.Time{p.oldest, to.Add(-1)}, time.Time.Compare).Truncate(time.Hour)
			note(hour, "retention has removed datagrams from before "+p.oldest.Format(time.DateTime))
		}
	}
	for _, h := range ranges {
		if h.Foreign || int(h.Partition) >= len(partitions) {
			note(h.Hour, "it has stored flows that did not come from the present "+schemas.TopicFlows)
		} else if held := partitions[h.Partition].held; int64(h.First) < held.Start || int64(h.Last) >= held.End {
			note(h.Hour, "the datagrams of some of its stored flows are gone")
		}
	}
	if last.IsZero() {
		return nil
	}
	return fmt.Errorf("nothing was changed, because Kafka no longer holds the whole hour of %s: %s. The earliest --from that can work is %q",
		formatHour(last), why, formatHour(last.Add(time.Hour)))
}

// candidates lists the hours of [from, to) that have stored flows or that Kafka
// reaches back to. The rest are empty, however wide the range.
func candidates(from, to time.Time, partitions []partition, ranges []rewrite.StoredRange) []time.Time {
	var starts []time.Time
	for _, h := range ranges {
		starts = append(starts, h.Hour.UTC())
	}
	first := to
	for _, p := range partitions {
		if !p.oldest.IsZero() && p.oldest.Before(first) {
			first = p.oldest.Truncate(time.Hour)
		}
	}
	for start := slices.MaxFunc([]time.Time{first, from}, time.Time.Compare); start.Before(to); start = start.Add(time.Hour) {
		starts = append(starts, start.UTC())
	}
	slices.SortFunc(starts, time.Time.Compare)
	return slices.CompactFunc(starts, time.Time.Equal)
}

// locate finds the offsets that hold an hour.
func (r *Replay) locate(ctx context.Context, start time.Time, partitions []partition, ranges []rewrite.StoredRange) (Hour, error) {
	h := Hour{Start: start, spans: make([]kafka.Span, len(partitions))}
	begins, err := kafka.SpansSince(ctx, r.client, schemas.TopicFlows, start.Add(-earlyMargin))
	if err != nil {
		return h, err
	}
	ends, err := kafka.SpansSince(ctx, r.client, schemas.TopicFlows, h.end().Add(lateMargin))
	if err != nil {
		return h, err
	}
	for p := range partitions {
		h.spans[p] = kafka.Span{Start: begins[p].Start, End: ends[p].Start}
	}
	for _, stored := range ranges {
		if stored.Hour.Equal(start) {
			h.Stored += stored.Rows
			span := &h.spans[stored.Partition]
			span.Start, span.End = min(span.Start, int64(stored.First)), max(span.End, int64(stored.Last)+1)
		}
	}
	for p := range partitions {
		h.spans[p].End = min(h.spans[p].End, partitions[p].limit)
	}
	return h, nil
}
