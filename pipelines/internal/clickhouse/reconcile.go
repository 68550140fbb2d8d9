package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	// duplicateTimeout is how long Reconcile waits for an Insert of the same range that
	// is still running. One whose sender is paused runs for minutes.
	duplicateTimeout = 5 * time.Second
	maxAttempts      = 8 // for one part; each past the first takes a crash of the server
)

// Reconcile leaves a range exactly once in its table and in every rollup, whatever
// became of earlier attempts. It replaces Insert after a takeover or a failure.
// Fence, if not nil, is called before each write and must fail for a worker that
// no longer owns the partition.
//
// It rests on two facts. An insert makes one part for each table and partition
// that it reaches, and a part is stored whole or not at
// all. And a table that has logged a token for a partition drops every later
// part with that token, even if a crash lost the first. So Reconcile:
//
//  1. looks for the parts, and is done if all are there;
//  2. sends the range under its own token, after which no late duplicate can add a part;
//  3. writes each part still missing under numbered tokens, trying them in
//     order, so that two workers who repair at once make the same writes.
//
// Rollups get their parts from stored rows where there are any, since the
// worker who stored those may have enriched them differently.
func (s *Store) Reconcile(ctx context.Context, b Batch, r Range, fence func(context.Context) error) error {
	if b.Len() == 0 {
		return nil
	}
	if fence == nil {
		fence = func(context.Context) error { return nil }
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_ = s.Refresh(ctx) // what has expired is not repaired; if this server is down, a replica may not be
	t := &reconciliation{Store: s, shard: s.ShardOf(r.Partition), batch: b, r: r, fence: fence, raw: s.Table(b.Table()), attempts: map[part]int{}}
	t.batchBegan = map[time.Time]time.Time{}
	if flows, ok := b.(*batch.Flows); ok {
		t.derived, t.batchBegan = s.Rollups(), flows.Began(t.raw.Partition)
	}
	t.want = b.Count(t.raw.Partition)
	return t.shard.try(func(v *Server) error {
		t.server = v
		if err := t.run(ctx); err != nil {
			return Explain(err)
		}
		return t.confirmQuorum(ctx)
	})
}

type reconciliation struct {
	*Store
	shard      *Shard
	server     *Server
	batch      Batch
	r          Range
	fence      func(context.Context) error
	raw        *Table
	derived    []*Table
	want       map[time.Time]int       // the batch's rows, by partition of the raw table
	batchBegan map[time.Time]time.Time // when the first of those flows began

	stored   map[time.Time]int       // the server's, at the last look
	began    map[time.Time]time.Time // by the stored rows where there are any, or else by the batch
	present  string                  // makes an insert skip the rollups' parts that are there
	unspread []*Table                // the rollups that have some of the range as format 1 wrote it
	owned    time.Time               // when the fence was last asked
	missing  []part                  // the raw table's first
	attempts map[part]int
}

// part is a range's rows in one partition of one table.
type part struct {
	table *Table
	start time.Time
}

func (t *reconciliation) lacks(table *Table) bool {
	return slices.ContainsFunc(t.missing, func(p part) bool { return p.table == table })
}

func (t *reconciliation) run(ctx context.Context) error {
	t.awaitDuplicate(ctx)
	if err := t.findMissing(ctx); err != nil {
		return err
	}
	// What the rollups have is skipped, in case it came under another token, or so
	// many blocks have followed that they no longer know this one.
	whole := slices.DeleteFunc(slices.Clone(t.derived), t.lacks)
	// What format 1 began is finished in its way, or pieces would be lost or doubled at midnight.
	skipped := SkipViews(slices.Concat(whole, t.unspread)...) + t.present
	if len(t.stored) == 0 {
		if err := t.write(ctx, t.resend(skipped)); err != nil {
			return err
		}
		return t.repair(ctx, append([]*Table{t.raw}, t.derived...)...)
	}
	if t.lacks(t.raw) {
		if err := t.write(ctx, t.resend(SkipViews(t.derived...))); err != nil {
			return err
		}
	}
	if err := t.repair(ctx, t.raw); err != nil || len(whole) == len(t.derived) {
		return err
	}
	feed := t.resendStored(skipped)
	if t.lacks(t.raw) { // retention has taken some
		feed = t.resend(skipped)
	}
	if err := t.write(ctx, feed); err != nil {
		return err
	}
	return t.repair(ctx, append([]*Table{t.raw}, t.derived...)...)
}

// confirmQuorum fails unless a majority of the replicas have what this one has.
// Parts that were only found may be those of an insert that missed its quorum,
// and the others would discard them if this replica died.
func (t *reconciliation) confirmQuorum(ctx context.Context) (err error) {
	needed := len(t.shard.Replicas) / 2
	for _, v := range t.shard.Replicas {
		if v == t.server || needed == 0 {
			continue
		}
		other := *t
		other.server = v
		if failure := other.findMissing(ctx); failure != nil {
			err = failure
		} else if len(other.missing) <= len(t.missing) {
			needed--
		}
	}
	if needed > 0 {
		return fmt.Errorf("offsets %d to %d are not yet on a majority of the replicas of shard %d: %w", t.r.From, t.r.To, t.shard.Number, cmp.Or(err, errReplicaBehind))
	}
	return nil
}

var errReplicaBehind = errors.New("a replica lacks them")

// change is a statement that changes the tables.
type change func(context.Context) error

// write makes a change if this worker still may, and looks at the result.
func (t *reconciliation) write(ctx context.Context, c change) error {
	t.owned = time.Now()
	if err := t.fence(ctx); err != nil {
		return err
	}
	if err := c(ctx); err != nil {
		return err
	}
	return t.findMissing(ctx)
}

// repair is the third step, for some of the tables.
func (t *reconciliation) repair(ctx context.Context, tables ...*Table) error {
	for {
		var next change
		var p part
		i := slices.IndexFunc(t.missing, func(p part) bool { return slices.Contains(tables, p.table) && t.repairable(p) })
		if doubled := t.doubled(); doubled != nil {
			p, next = *doubled, t.remove(*doubled)
		} else if i >= 0 {
			p = t.missing[i]
			next = t.repairPart(p, t.attempts[p]+1)
			t.attempts[p]++
		} else {
			return nil
		}
		if t.attempts[p] > maxAttempts {
			return fmt.Errorf("table %s still lacks offsets %d to %d after %d repairs", p.table.Name, t.r.From, t.r.To, maxAttempts)
		}
		if err := t.write(ctx, next); err != nil {
			return err
		}
	}
}

// awaitDuplicate uses the server's refusal to run two queries under one id. Sums are
// right without it; it keeps two enrichments from racing for different tables.
func (t *reconciliation) awaitDuplicate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(clickhousego.Context(ctx, clickhousego.WithQueryID(t.queryID(t.batch, t.r))), duplicateTimeout)
	defer cancel()
	_ = retry.While(ctx, HasCode(proto.ErrQueryWithSameIDIsAlreadyRunning), func() error { return t.server.SQL.Exec(ctx, "SELECT 1") })
}

func (t *reconciliation) findMissing(ctx context.Context) error {
	t.missing, t.unspread, t.present, t.stored = nil, nil, "", map[time.Time]int{}
	t.began = maps.Clone(t.batchBegan)
	for _, table := range append([]*Table{t.raw}, t.derived...) {
		found, err := t.look(ctx, table)
		if err != nil {
			return err
		}
		unspread := false
		for start, f := range found {
			if table == t.raw {
				t.stored[start], t.began[start] = f.rows, f.began
			} else {
				t.present += skipPartition(table, start)
				unspread = unspread || f.unspread
			}
		}
		if unspread {
			t.unspread = append(t.unspread, table)
		}
		var starts []time.Time
		for start := range t.want {
			if starts = append(starts, start.Truncate(table.Partition)); table != t.raw && !unspread {
				starts = append(starts, t.began[start].Truncate(table.Partition))
			}
		}
		slices.SortFunc(starts, time.Time.Compare)
		for _, start := range slices.Compact(starts) {
			if found[start].rows == 0 {
				t.missing = append(t.missing, part{table, start})
			}
		}
	}
	return nil
}

// contents is what one partition of a table has of a range.
type contents struct {
	rows     int
	began    time.Time // when the first of its flows did
	unspread bool      // format 1 wrote them, so they reach no earlier partition
}

// look returns the range's rows in each partition. A rollup's row that has
// since been merged with a later range's counts too.
func (t *reconciliation) look(ctx context.Context, table *Table) (map[time.Time]contents, error) {
	if err := t.SyncReplica(ctx, t.shard, t.server, table.Name); err != nil {
		return nil, err
	}
	where, began, unspread := t.r.rows(), "0", "0"
	if table != t.raw {
		where = fmt.Sprintf("%s AND kafka_offset >= %d", ofPartition(t.r.TopicID, t.r.Partition), t.r.From)
		unspread = "max(received = '')"
	} else if t.derived != nil {
		began = "min(" + spread.Began + ")"
	}
	rows, err := Values[[]int64](ctx, t.server, fmt.Sprintf("SELECT [toInt64(%s AS start), toInt64(count()), %s, %s] FROM %s AS f WHERE %s AND %s GROUP BY start",
		table.PartitionKey(), began, unspread, t.Local(table.Name), t.span(table), where))
	found := map[time.Time]contents{}
	for _, row := range rows {
		found[time.Unix(row[0], 0).UTC()] = contents{int(row[1]), time.UnixMilli(row[2]).UTC(), row[3] != 0}
	}
	return found, err
}

// span is the condition that selects a table's rows from the batch's first minute, or bucket, to its last.
func (t *reconciliation) span(table *Table) string {
	bucket := max(table.Bucket, time.Minute)
	starts := slices.SortedFunc(maps.Keys(t.batch.Count(bucket)), time.Time.Compare)
	first := starts[0]
	if table != t.raw {
		first = slices.MinFunc(slices.Collect(maps.Values(t.began)), time.Time.Compare).Truncate(bucket)
	}
	return table.During(first, starts[len(starts)-1].Add(bucket))
}

// resend sends the batch under the range's own token.
func (t *reconciliation) resend(skipped string) change {
	return func(ctx context.Context) error {
		return t.server.sendAsOf(ctx, InsertQuery(t.Local(t.raw.Name), t.batch, t.r, t.insertSettings(t.r.Partition, t.r.token(), skipped)), t.owned)
	}
}

// resendStored does the same with the stored rows. The raw table drops them, and
// the views see them all the same. ClickHouse deduplicates an INSERT SELECT for
// certain only if it has ORDER BY ALL.
func (t *reconciliation) resendStored(skipped string) change {
	return func(ctx context.Context) error {
		return t.server.sendAsOf(ctx, ch.Query{
			Body:     fmt.Sprintf("INSERT INTO %[1]s SELECT * FROM %[1]s AS f WHERE %[2]s AND %[3]s ORDER BY ALL", t.Local(t.raw.Name), t.span(t.raw), t.r.rows()),
			Settings: settingList(t.insertSettings(t.r.Partition, t.r.token(), skipped)),
		}, t.owned)
	}
}

// doubled returns a part of the raw table that holds its rows twice. That takes
// a resend after the table has forgotten the token.
func (t *reconciliation) doubled() *part {
	for start, want := range t.want {
		if stored := t.stored[start]; stored > want && stored%want == 0 {
			return &part{t.raw, start}
		}
	}
	return nil
}

func (t *reconciliation) remove(p part) change {
	return func(ctx context.Context) error {
		t.Log().Warn("replacing rows that were stored twice", "table", p.table.Name, "range", t.r.token())
		return t.server.Exec(ctx, nil, fmt.Sprintf("DELETE FROM %s IN PARTITION %d WHERE %s", t.Local(p.table.Name), p.start.Unix(), t.r.rows()))
	}
}

// repairable is false for a part that retention may have taken, or whose source it has.
func (t *reconciliation) repairable(p part) bool {
	for start := range t.want {
		holds := func(at time.Time) bool {
			return at.Truncate(p.table.Partition).Equal(p.start) && !t.expired(p.table.Name, at.Truncate(t.raw.Partition))
		}
		if p.table == t.raw && holds(start) || p.table != t.raw && t.stored[start] > 0 && (holds(start) || holds(t.began[start])) {
			return true
		}
	}
	return false
}

func (t *reconciliation) repairPart(p part, attempt int) change {
	return func(ctx context.Context) error {
		t.Log().Warn("repairing an interrupted insert", "table", p.table.Name, "range", t.r.token())
		settings := t.insertSettings(t.r.Partition, fmt.Sprintf("%s:repair:%d", t.r.token(), attempt), SkipViews(t.derived...))
		within := p.table.During(p.start, p.start.Add(p.table.Partition))
		if p.table != t.raw {
			rollUp := t.RollUpStored
			if slices.Contains(t.unspread, p.table) {
				rollUp = t.rollUpUnspread
			}
			return t.server.Exec(ctx, settings, fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM (%s) AS f WHERE %s ORDER BY ALL",
				t.Local(p.table.Name), NameList(p.table.Columns), rollUp(p.table, t.span(t.raw)+" AND "+t.r.rows()), within))
		}
		// The server picks the part out of the whole batch.
		query := InsertQuery("", t.batch, t.r, settings)
		query.Body = fmt.Sprintf("INSERT INTO %s %s SELECT * FROM sent AS f WHERE %s ORDER BY ALL", t.Local(t.raw.Name), query.Input.Columns(), within)
		query.ExternalTable, query.ExternalData, query.Input = "sent", query.Input, nil
		return t.server.Send(ctx, query)
	}
}
