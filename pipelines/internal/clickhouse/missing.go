package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/spread"
)

// extent says when some rows were received, and when the first of their flows began.
type extent struct{ began, first, last time.Time }

// extents holds the extent of a range's rows in each partition of its raw table, by the partition's start.
type extents map[time.Time]extent

func extentsOf(b Batch, partition time.Duration) extents {
	all := extents{}
	for minute := range b.Count(time.Minute) {
		e, known := all[minute.Truncate(partition)]
		if !known {
			e = extent{minute, minute, minute}
		}
		all[minute.Truncate(partition)] = e.join(extent{minute, minute, minute})
	}
	if flows, ok := b.(*batch.Flows); ok {
		for start, began := range flows.Began(partition) {
			all[start] = extent{began, all[start].first, all[start].last}
		}
	}
	return all
}

func (e extent) join(o extent) extent {
	earlier := func(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
	return extent{earlier(e.began, o.began), earlier(e.first, o.first), slices.MaxFunc([]time.Time{e.last, o.last}, time.Time.Compare)}
}

// span joins the extents, of which there must be some.
func (es extents) span() extent {
	all := slices.Collect(maps.Values(es))
	for _, e := range all {
		all[0] = all[0].join(e)
	}
	return all[0]
}

// span is the condition that selects a table's rows from the range's first minute, or bucket, to its last.
func (t *reconciliation) span(table *Table) string {
	e, bucket := t.extents.span(), max(table.Bucket, time.Minute)
	if table != t.raw {
		e.first = e.began
	}
	return table.During(e.first.Truncate(bucket), e.last.Truncate(bucket).Add(bucket))
}

// findMissing looks for the range's parts in every table.
func (t *reconciliation) findMissing(ctx context.Context) error {
	t.missing, t.unspread = map[*Table][]time.Time{}, nil
	if err := t.lookAtRaw(ctx); err != nil || len(t.extents) == 0 {
		return err
	}
	for _, rollup := range t.rollups {
		if err := t.lookAtRollup(ctx, rollup); err != nil {
			return err
		}
	}
	return nil
}

// look selects some numbers for each partition of a table, after that partition's start.
func (t *reconciliation) look(ctx context.Context, table *Table, numbers, where string) ([][]int64, error) {
	if err := t.SyncReplica(ctx, t.shard, t.server, table.Name); err != nil {
		return nil, err
	}
	return Values[[]int64](ctx, t.server, fmt.Sprintf("SELECT [toInt64(%s AS start), %s] FROM %s AS f WHERE %s GROUP BY start",
		table.PartitionKey(), numbers, t.Local(table.Name), where))
}

func (t *reconciliation) lookAtRaw(ctx context.Context) error {
	where, began := t.r.rows(), spread.Began
	if t.rollups == nil {
		t.extents, began = t.own, "0"
	}
	if len(t.extents) > 0 { // at first, stored flows may lie at times for which the batch has none
		where += " AND " + t.span(t.raw)
	}
	rows, err := t.look(ctx, t.raw, "min("+began+"), toUnixTimestamp(min(time)), toUnixTimestamp(max(time))", where)
	stored := extents{}
	for _, row := range rows {
		stored[time.Unix(row[0], 0).UTC()] = extent{time.UnixMilli(row[1]).UTC(), time.Unix(row[2], 0).UTC(), time.Unix(row[3], 0).UTC()}
	}
	for start := range t.own {
		if _, present := stored[start]; !present {
			t.missing[t.raw] = append(t.missing[t.raw], start)
		}
	}
	if t.extents = maps.Clone(t.own); !t.fromBatch {
		maps.Copy(t.extents, stored)
	}
	return err
}

// lookAtRollup counts a row that has since been merged with a later range's too.
func (t *reconciliation) lookAtRollup(ctx context.Context, rollup *Table) error {
	rows, err := t.look(ctx, rollup, "max(received = '')",
		fmt.Sprintf("%s AND %s AND kafka_offset >= %d", t.span(rollup), ofPartition(t.r.TopicID, t.r.Partition), t.r.From))
	// Rows of format 1 reach no earlier partition than their flows.
	unspread := slices.ContainsFunc(rows, func(row []int64) bool { return row[1] != 0 })
	if unspread {
		t.unspread = append(t.unspread, rollup)
	}
	wanted := map[time.Time]bool{}
	for start, e := range t.extents {
		if wanted[start.Truncate(rollup.Partition)] = true; !unspread {
			wanted[e.began.Truncate(rollup.Partition)] = true
		}
	}
	for _, row := range rows {
		delete(wanted, time.Unix(row[0], 0).UTC())
	}
	maps.DeleteFunc(wanted, func(start time.Time, _ bool) bool { return start.Unix() < 0 }) // no partition key can name it
	t.missing[rollup] = slices.Collect(maps.Keys(wanted))
	return err
}

// kept is false for a partition whose part retention may have taken.
func (t *reconciliation) kept(table *Table, partition time.Time) bool {
	holds := func(at time.Time) bool {
		return at.Truncate(table.Partition).Equal(partition) && !t.expired(table.Name, at.Truncate(t.raw.Partition))
	}
	for start, e := range t.extents {
		if holds(start) || table != t.raw && holds(e.began) {
			return true
		}
	}
	return false
}
