package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	// twinPatience is how long Settle waits for an Insert of the same range that
	// is still running. One whose sender is paused runs for minutes.
	twinPatience = 5 * time.Second
	maxAttempts  = 8 // for one piece; each past the first takes a crash of the server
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
	t := &settlement{Store: s, shard: s.shardOf(r.Partition), batch: b, r: r, fence: fence, raw: s.routesTable(), attempts: map[piece]int{}}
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

	stored   map[time.Time]int // the server's, at the last survey
	missing  []piece           // the raw table's first
	attempts map[piece]int
}

// piece is a range's share of one partition of one table.
type piece struct {
	table *table
	start time.Time
}

func (t *settlement) lacks(table *table) bool {
	return slices.ContainsFunc(t.missing, func(p piece) bool { return p.table == table })
}

func (t *settlement) run(ctx context.Context) error {
	t.awaitTwin(ctx)
	if err := t.survey(ctx); err != nil {
		return err
	}
	// Rollups that are whole are skipped, in case so many blocks have followed
	// that they no longer know the token.
	whole := slices.DeleteFunc(slices.Clone(t.derived), t.lacks)
	if len(t.stored) == 0 {
		if err := t.write(ctx, t.resend(whole)); err != nil {
			return err
		}
		return t.mend(ctx, append([]*table{t.raw}, t.derived...)...)
	}
	if t.lacks(t.raw) {
		if err := t.write(ctx, t.resend(t.derived)); err != nil {
			return err
		}
	}
	if err := t.mend(ctx, t.raw); err != nil || len(whole) == len(t.derived) {
		return err
	}
	feed := t.resendStored(whole)
	if t.lacks(t.raw) { // retention has taken some
		feed = t.resend(whole)
	}
	if err := t.write(ctx, feed); err != nil {
		return err
	}
	return t.mend(ctx, append([]*table{t.raw}, t.derived...)...)
}

// change is a statement that changes the tables.
type change func(context.Context) error

// write makes a change if this worker still may, and looks at the result.
func (t *settlement) write(ctx context.Context, c change) error {
	if err := t.fence(ctx); err != nil {
		return err
	}
	if err := c(ctx); err != nil {
		return err
	}
	return t.survey(ctx)
}

// mend is the third step, for some of the tables.
func (t *settlement) mend(ctx context.Context, tables ...*table) error {
	for {
		var next change
		var p piece
		i := slices.IndexFunc(t.missing, func(p piece) bool { return slices.Contains(tables, p.table) && t.repairable(p) })
		if doubled := t.doubled(); doubled != nil {
			p, next = *doubled, t.remove(*doubled)
		} else if i >= 0 {
			p = t.missing[i]
			next = t.repair(p, t.attempts[p]+1)
			t.attempts[p]++
		} else {
			return nil
		}
		if t.attempts[p] > maxAttempts {
			return fmt.Errorf("table %s still lacks offsets %d to %d after %d repairs", p.table.name, t.r.From, t.r.To, maxAttempts)
		}
		if err := t.write(ctx, next); err != nil {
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
		if errorCode(err) != proto.ErrQueryWithSameIDIsAlreadyRunning || !retry.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}

func (t *settlement) survey(ctx context.Context) error {
	t.missing = nil
	for _, table := range append([]*table{t.raw}, t.derived...) {
		counts, err := t.count(ctx, table)
		if err != nil {
			return err
		}
		if table == t.raw {
			t.stored = counts
		}
		for _, start := range t.periods(table) {
			if counts[start] == 0 {
				t.missing = append(t.missing, piece{table, start})
			}
		}
	}
	return nil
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
	pairs, err := column[[]uint64](ctx, t.server, fmt.Sprintf("SELECT [toUInt64(%s AS start), count()] FROM %s AS f WHERE %s AND %s GROUP BY start",
		table.partitionOf(), t.local(table.name), t.span(table), where))
	counts := map[time.Time]int{}
	for _, pair := range pairs {
		counts[time.Unix(int64(pair[0]), 0).UTC()] = int(pair[1])
	}
	return counts, err
}

// span is the condition that selects a table's rows from the batch's first minute, or bucket, to its last.
func (t *settlement) span(table *table) string {
	bucket := max(table.bucket, time.Minute)
	starts := slices.SortedFunc(maps.Keys(t.batch.Count(bucket)), time.Time.Compare)
	return table.during(starts[0], starts[len(starts)-1].Add(bucket))
}

// resend sends the batch under the range's own token.
func (t *settlement) resend(skipped []*table) change {
	return func(ctx context.Context) error {
		return t.server.send(ctx, insertQuery(t.local(t.raw.name), t.batch, t.r, t.insertSettings(t.r.Partition, t.r.token(), skipped...)))
	}
}

// resendStored does the same with the stored rows. The raw table drops them, and
// the views see them all the same. ClickHouse deduplicates an INSERT SELECT for
// certain only if it has ORDER BY ALL.
func (t *settlement) resendStored(skipped []*table) change {
	return func(ctx context.Context) error {
		return t.server.exec(ctx, t.insertSettings(t.r.Partition, t.r.token(), skipped...), fmt.Sprintf(
			"INSERT INTO %[1]s SELECT * FROM %[1]s AS f WHERE %[2]s AND %[3]s ORDER BY ALL", t.local(t.raw.name), t.span(t.raw), t.r.rows()))
	}
}

// doubled returns a piece of the raw table that holds its rows twice. That takes
// a resend after the table has forgotten the token.
func (t *settlement) doubled() *piece {
	for start, want := range t.want {
		if stored := t.stored[start]; stored > want && stored%want == 0 {
			return &piece{t.raw, start}
		}
	}
	return nil
}

func (t *settlement) remove(p piece) change {
	return func(ctx context.Context) error {
		t.log.Warn("replacing rows that were stored twice", "table", p.table.name, "range", t.r.token())
		return t.server.exec(ctx, nil, fmt.Sprintf("DELETE FROM %s IN PARTITION %d WHERE %s", t.local(p.table.name), p.start.Unix(), t.r.rows()))
	}
}

// repairable is false for a piece that retention may have taken, or whose source it has.
func (t *settlement) repairable(p piece) bool {
	for start := range t.want {
		if start.Truncate(p.table.period).Equal(p.start) && !p.table.expired(start) && (p.table == t.raw || t.stored[start] > 0) {
			return true
		}
	}
	return false
}

func (t *settlement) repair(p piece, attempt int) change {
	return func(ctx context.Context) error {
		t.log.Warn("repairing an interrupted insert", "table", p.table.name, "range", t.r.token())
		settings := t.insertSettings(t.r.Partition, fmt.Sprintf("%s:repair:%d", t.r.token(), attempt), t.derived...)
		within := t.raw.during(p.start, p.start.Add(p.table.period))
		if p.table != t.raw {
			where := within + " AND " + t.span(t.raw) + " AND " + t.r.rows()
			return t.server.exec(ctx, settings, "INSERT INTO "+t.local(p.table.name)+" "+t.rollUpStored(p.table, where)+" ORDER BY ALL")
		}
		// The server picks the piece out of the whole batch.
		query := insertQuery("", t.batch, t.r, settings)
		query.Body = fmt.Sprintf("INSERT INTO %s %s SELECT * FROM sent AS f WHERE %s ORDER BY ALL", t.local(t.raw.name), query.Input.Columns(), within)
		query.ExternalTable, query.ExternalData, query.Input = "sent", query.Input, nil
		return t.server.send(ctx, query)
	}
}
