package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	// duplicateTimeout is how long Reconcile waits for an Insert of the same range that
	// is still running. One whose sender is paused runs for minutes.
	duplicateTimeout = 5 * time.Second
	maxAttempts      = 8 // for one table; each past the second takes a crash of the server
)

// Reconcile leaves a range exactly once in its table and in every rollup, whatever
// became of earlier attempts. It replaces Insert after a takeover or a failure.
// Fence, if not nil, is called before each write and must fail for a worker that
// no longer owns the partition.
//
// It rests on two facts. An insert makes one part for each partition that it
// reaches, and a part is stored whole or not at all. And a table that has logged a
// token for a partition drops every later part with that token, even if a crash
// lost the first. So Reconcile looks for the parts, and writes each that is missing:
//
//  1. under the range's own token, after which no late duplicate can add it;
//  2. then under numbered tokens, trying them in order, so that two workers who
//     repair at once make the same writes.
//
// The raw table comes first. Rollups get their parts from its rows, since the
// worker who stored those may have enriched or rejected flows differently.
func (s *Store) Reconcile(ctx context.Context, b Batch, r Range, fence func(context.Context) error) error {
	flows, ofFlows := b.(*batch.Flows)
	if b.Len() == 0 && !ofFlows {
		return nil
	}
	if fence == nil {
		fence = func(context.Context) error { return nil }
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_ = s.Refresh(ctx) // what has expired is not repaired; if this server is down, a replica may not be
	t := &reconciliation{Store: s, shard: s.ShardOf(r.Partition), batch: b, r: r, fence: fence, raw: s.Table(b.Table())}
	t.own = extentsOf(b, t.raw.Partition)
	if ofFlows {
		t.rollups, t.sums = s.Rollups(), sync.OnceValue(flows.Sum)
		t.fromBatch = len(t.own) > 0 && s.expired(t.raw.Name, t.own.span().first.Truncate(t.raw.Partition).Add(-writeTimeout))
	}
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
	shard     *Shard
	server    *Server
	batch     Batch
	sums      func() *batch.Sums
	r         Range
	fence     func(context.Context) error
	raw       *Table
	rollups   []*Table
	own       extents // of the batch
	fromBatch bool    // retention may take some of the range's raw rows before they are summed

	// At the last look:
	extents  extents                // of the stored rows where there are any, or else of the batch
	unspread []*Table               // the rollups that have some of the range as format 1 wrote it
	missing  map[*Table][]time.Time // the starts of the partitions that lack their part
}

func (t *reconciliation) run(ctx context.Context) error {
	t.awaitDuplicate(ctx)
	if err := t.excludeFormat1(ctx); err != nil {
		return err
	}
	if err := t.findMissing(ctx); err != nil {
		return err
	}
	for _, table := range append([]*Table{t.raw}, t.rollups...) {
		if err := t.complete(ctx, table); err != nil {
			return err
		}
	}
	return nil
}

// complete writes the parts that a table lacks.
func (t *reconciliation) complete(ctx context.Context, table *Table) error {
	for attempt := range maxAttempts {
		starts, token := t.missing[table], t.r.token()
		if attempt > 0 {
			starts = slices.DeleteFunc(slices.Clone(starts), func(start time.Time) bool { return !t.kept(table, start) })
			token += fmt.Sprint(":repair:", attempt)
		}
		if len(starts) == 0 {
			return nil
		}
		if err := t.fence(ctx); err != nil {
			return err
		}
		if attempt > 0 {
			t.Log().Warn("repairing an interrupted insert", "table", table.Name, "range", t.r.token())
		}
		if err := t.write(ctx, table, starts, token); err != nil {
			return err
		}
		if err := t.findMissing(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("table %s still lacks offsets %d to %d after %d attempts", table.Name, t.r.From, t.r.To, maxAttempts)
}

// missingParts counts the parts that were missing at the last look.
func (t *reconciliation) missingParts() (n int) {
	for _, starts := range t.missing {
		n += len(starts)
	}
	return n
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
		} else if other.missingParts() <= t.missingParts() {
			needed--
		}
	}
	if needed > 0 {
		return fmt.Errorf("offsets %d to %d are not yet on a majority of the replicas of shard %d: %w", t.r.From, t.r.To, t.shard.Number, cmp.Or(err, errReplicaBehind))
	}
	return nil
}

var errReplicaBehind = errors.New("a replica lacks them")

// awaitDuplicate uses the server's refusal to run two queries under one id. The totals are
// right without it. It keeps two workers that enrich differently from each filling some of the tables.
func (t *reconciliation) awaitDuplicate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(clickhousego.Context(ctx, clickhousego.WithQueryID(t.queryID(t.raw.Name, t.raw.Name, t.r))), duplicateTimeout)
	defer cancel()
	_ = retry.While(ctx, HasCode(proto.ErrQueryWithSameIDIsAlreadyRunning), func() error { return t.server.SQL.Exec(ctx, "SELECT 1") })
}

// excludeFormat1 fails while a worker of format 1 still inserts the range. An insert that
// began before the migration goes through the old views, which do not refuse it.
func (t *reconciliation) excludeFormat1(ctx context.Context) error {
	if t.rollups == nil {
		return nil
	}
	running, err := Values[string](ctx, t.server, fmt.Sprintf("SELECT query_id FROM system.processes WHERE current_database = '%s' "+
		"AND Settings['insert_deduplication_token'] = '%s' AND position(Settings['log_comment'], '%s') = 0", t.config.Database, t.r.token(), formatComment))
	if err == nil && len(running) > 0 {
		return fmt.Errorf("a worker of an earlier release is still inserting offsets %d to %d, as query %s; stop that worker, or wait for the query to time out", t.r.From, t.r.To, running[0])
	}
	return err
}

// write stores a table's parts in some partitions. ClickHouse deduplicates an
// INSERT SELECT for certain only if it has ORDER BY ALL.
func (t *reconciliation) write(ctx context.Context, table *Table, starts []time.Time, token string) error {
	var keys []string
	for _, start := range starts {
		keys = append(keys, fmt.Sprint(start.Unix()))
	}
	within := fmt.Sprintf("WHERE %s IN (%s) ORDER BY ALL", table.PartitionKey(), strings.Join(keys, ", "))
	settings, target, rollUp := t.insertSettings(t.r.Partition, token), t.Local(table.Name), t.RollUpStored
	switch {
	case table == t.raw:
		query := InsertQuery(target, t.batch, t.r, settings)
		if len(starts) < len(t.own) { // the server picks the parts out of the whole batch
			query.Body = fmt.Sprintf("INSERT INTO %s %s SELECT * FROM sent %s", target, query.Input.Columns(), within)
			query.ExternalTable, query.ExternalData, query.Input = "sent", query.Input, nil
		}
		return t.server.Send(ctx, query)
	case slices.Contains(t.unspread, table): // what format 1 began is finished in its way, or pieces would be lost or doubled at midnight
		rollUp = t.rollUpUnspread
	case t.fromBatch:
		return t.server.Send(ctx, InsertQuery(target, t.sums().RollupWithin(table.Table, starts), t.r, settings))
	}
	return t.server.Exec(ctx, settings, fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM (%s) %s",
		target, NameList(table.Columns), rollUp(table, t.span(t.raw)+" AND "+t.r.rows()), within))
}
