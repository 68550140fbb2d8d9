package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weirflow/weir/pipelines/internal/stage"
)

const (
	// twinPatience is how long Settle waits for an Insert of the same range that
	// is still running. One whose sender is paused runs for minutes.
	twinPatience = 5 * time.Second
	maxRepairs   = 20
)

// Settle leaves a range exactly once in its table and in every rollup, whatever
// became of earlier attempts. It replaces Insert after a takeover or a failure.
// Fence, if not nil, is called before each write and must fail for a worker that
// no longer owns the partition.
//
// It rests on two facts. An insert makes one part for each table and partition
// that it reaches, here called a piece, and a piece is stored whole or not at
// all. And a table that has logged a token for a partition drops every later
// piece with that token, even if a crash lost the first. So Settle:
//
//  1. looks for the pieces, and is done if all are there;
//  2. sends the range under its own token, after which no late twin can add a piece;
//  3. writes each piece still missing under numbered tokens, trying them in
//     order, so that two workers who repair at once make the same writes.
//
// Rollups get their pieces from stored rows where there are any, since the
// worker who stored those may have enriched them differently.
func (s *Store) Settle(ctx context.Context, b Batch, r Range, fence func(context.Context) error) error {
	if b.Len() == 0 {
		return nil
	}
	if fence == nil {
		fence = func(context.Context) error { return nil }
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	t := &settlement{Store: s, shard: s.shardOf(r.Partition), batch: b, r: r, fence: fence, raw: s.routesTable()}
	if b.Table() == "flows" {
		t.raw, t.derived = s.flowsTable(), s.rollups()
	}
	t.want = b.Count(t.raw.period)
	return t.shard.try(func(v *server) error {
		t.server = v
		return Explain(t.run(ctx))
	})
}

type settlement struct {
	*Store
	shard   *shard
	server  *server
	batch   Batch
	r       Range
	fence   func(context.Context) error
	raw     *table
	derived []*table
	want    map[time.Time]int // the batch's rows, by partition of the raw table
}

// piece is a range's share of one partition of one table.
type piece struct {
	table *table
	start time.Time
}

// survey is what the server holds of a range.
type survey struct {
	stored  map[time.Time]int // like want
	missing []piece           // the raw table's first
}

func (v survey) lacks(t *table) bool {
	return slices.ContainsFunc(v.missing, func(p piece) bool { return p.table == t })
}

func (t *settlement) run(ctx context.Context) error {
	t.awaitTwin(ctx)
	found, err := t.survey(ctx)
	if err != nil {
		return err
	}
	if len(found.missing) > 0 {
		if err := t.resend(ctx, found); err != nil {
			return err
		}
		if found, err = t.survey(ctx); err != nil {
			return err
		}
	}
	attempts := map[piece]int{}
	for {
		if doubled := t.doubled(found); doubled != nil {
			err = t.remove(ctx, *doubled)
		} else if i := slices.IndexFunc(found.missing, func(p piece) bool { return t.repairable(p, found) }); i >= 0 {
			p := found.missing[i]
			if attempts[p]++; attempts[p] > maxRepairs {
				return fmt.Errorf("table %s still lacks offsets %d to %d after %d repairs", p.table.name, t.r.From, t.r.To, maxRepairs)
			}
			err = t.repair(ctx, p, attempts[p])
		} else {
			return nil
		}
		if err != nil {
			return err
		}
		if found, err = t.survey(ctx); err != nil {
			return err
		}
	}
}

// awaitTwin uses the server's refusal to run two queries under one id. Sums are
// right without it; it keeps two enrichments from racing for different tables.
func (t *settlement) awaitTwin(ctx context.Context) {
	asTwin := clickhousego.Context(ctx, clickhousego.WithQueryID(t.queryID(t.batch, t.r)))
	for deadline := time.Now().Add(twinPatience); time.Now().Before(deadline); {
		err := t.server.sql.Exec(asTwin, "SELECT 1")
		if errorCode(err) != proto.ErrQueryWithSameIDIsAlreadyRunning || !stage.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}

func (t *settlement) survey(ctx context.Context) (survey, error) {
	var found survey
	for _, table := range append([]*table{t.raw}, t.derived...) {
		counts, err := t.count(ctx, table)
		if err != nil {
			return found, err
		}
		if table == t.raw {
			found.stored = counts
		}
		for _, start := range t.periods(table) {
			if counts[start] == 0 {
				found.missing = append(found.missing, piece{table, start})
			}
		}
	}
	return found, nil
}

// periods lists the partitions of a table that the batch reaches.
func (t *settlement) periods(table *table) []time.Time {
	starts := slices.SortedFunc(maps.Keys(t.want), time.Time.Compare)
	for i := range starts {
		starts[i] = starts[i].Truncate(table.period)
	}
	return slices.Compact(starts)
}

// count returns the range's rows in each partition. A rollup's row that has
// since been merged with a later range's counts too.
func (t *settlement) count(ctx context.Context, table *table) (map[time.Time]int, error) {
	if err := t.catchUp(ctx, t.shard, t.server, table.name); err != nil {
		return nil, err
	}
	where := t.r.rows()
	if table != t.raw {
		where = fmt.Sprintf("%s AND kafka_offset >= %d", ofPartition(t.r.TopicID, t.r.Partition), t.r.From)
	}
	pairs, err := column[[]uint64](ctx, t.server, fmt.Sprintf("SELECT [toUInt64(%s AS start), count()] FROM %s WHERE %s AND %s GROUP BY start",
		table.partitionOf(), t.local(table.name), t.span(max(table.bucket, time.Minute)), where))
	counts := map[time.Time]int{}
	for _, pair := range pairs {
		counts[time.Unix(int64(pair[0]), 0).UTC()] = int(pair[1])
	}
	return counts, err
}

// span is the condition that selects the buckets from the batch's first to its last.
func (t *settlement) span(bucket time.Duration) string {
	starts := slices.SortedFunc(maps.Keys(t.batch.Count(bucket)), time.Time.Compare)
	return during("time", starts[0], starts[len(starts)-1].Add(bucket))
}

func during(column string, from, to time.Time) string {
	return fmt.Sprintf("%[1]s >= toDateTime(%[2]d, 'UTC') AND %[1]s < toDateTime(%[3]d, 'UTC')", column, from.Unix(), to.Unix())
}

// resend is the second step. It skips rollups that are whole, in case so many
// blocks have followed that they no longer know the token.
func (t *settlement) resend(ctx context.Context, found survey) error {
	whole := slices.DeleteFunc(slices.Clone(t.derived), found.lacks)
	send := func(skipped []*table) error {
		if err := t.fence(ctx); err != nil {
			return err
		}
		return t.server.send(ctx, insertQuery(t.local(t.raw.name), t.batch, t.r, t.insertSettings(t.r.Partition, t.r.token(), skipped...)))
	}
	if len(found.stored) == 0 || len(t.derived) == 0 {
		return send(whole)
	}
	if found.lacks(t.raw) {
		if err := send(t.derived); err != nil {
			return err
		}
		var err error
		if found, err = t.survey(ctx); err != nil {
			return err
		}
	}
	switch {
	case len(whole) == len(t.derived):
		return nil
	case found.lacks(t.raw) || t.doubled(found) != nil: // the stored rows are no fit source
		return send(whole)
	}
	if err := t.fence(ctx); err != nil {
		return err
	}
	return t.server.exec(ctx, t.insertSettings(t.r.Partition, t.r.token(), whole...), fmt.Sprintf(
		"INSERT INTO %[1]s SELECT * FROM %[1]s WHERE %[2]s AND %[3]s ORDER BY ALL", t.local(t.raw.name), t.span(time.Minute), t.r.rows()))
}

// doubled returns a piece of the raw table that holds its rows twice. That takes
// a resend after the table has forgotten the token.
func (t *settlement) doubled(found survey) *piece {
	for start, want := range t.want {
		if stored := found.stored[start]; stored > want && stored%want == 0 {
			return &piece{t.raw, start}
		}
	}
	return nil
}

func (t *settlement) remove(ctx context.Context, p piece) error {
	if err := t.fence(ctx); err != nil {
		return err
	}
	t.log.Warn("replacing rows that were stored twice", "table", p.table.name, "range", t.r.token())
	return t.server.exec(ctx, nil, fmt.Sprintf("DELETE FROM %s IN PARTITION %d WHERE %s", t.local(p.table.name), p.start.Unix(), t.r.rows()))
}

// repairable is false for a piece that retention may have taken, or whose source it has.
func (t *settlement) repairable(p piece, found survey) bool {
	for start := range t.want {
		if start.Truncate(p.table.period).Equal(p.start) && !p.table.expired(start) && (p.table == t.raw || found.stored[start] > 0) {
			return true
		}
	}
	return false
}

// repair is the third step, for one piece.
func (t *settlement) repair(ctx context.Context, p piece, attempt int) error {
	if err := t.fence(ctx); err != nil {
		return err
	}
	t.log.Warn("repairing an interrupted insert", "table", p.table.name, "range", t.r.token())
	settings := t.insertSettings(t.r.Partition, fmt.Sprintf("%s:repair:%d", t.r.token(), attempt), t.derived...)
	within := during("f.time", p.start, p.start.Add(p.table.period))
	if p.table != t.raw {
		where := strings.Join([]string{within, strings.ReplaceAll(t.span(time.Minute), "time ", "f.time "), t.r.rows()}, " AND ")
		return t.server.exec(ctx, settings, "INSERT INTO "+t.local(p.table.name)+" "+t.rollUp(p.table, t.local(t.raw.name), where)+" ORDER BY ALL")
	}
	// The server picks the piece out of the whole batch.
	query := insertQuery("", t.batch, t.r, settings)
	query.Body = fmt.Sprintf("INSERT INTO %s %s SELECT * FROM sent AS f WHERE %s ORDER BY ALL", t.local(t.raw.name), query.Input.Columns(), within)
	query.ExternalTable, query.ExternalData, query.Input = "sent", query.Input, nil
	return t.server.send(ctx, query)
}
