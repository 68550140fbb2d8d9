package clickhouse

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// writeTimeout bounds one Insert or Reconcile, against a server that has gone silent.
const writeTimeout = 3 * time.Minute

// OneBlock is more rows than any insert has.
const OneBlock = 1 << 30

// Rows are rows for one table. Storing them leaves them unchanged.
type Rows interface {
	Table() string
	Len() int
	Block() []batch.Column
}

// Batch is the rows of a range of Kafka offsets: a *batch.Flows or a *batch.Routes.
type Batch interface {
	Rows
	Count(period time.Duration) map[time.Time]int
}

// Range is the Kafka offsets [From, To) of one partition. Each row of its batch
// must carry that partition and an offset in the range, and a partition's ranges
// must be stored in order.
type Range struct {
	TopicID   [16]byte
	Partition int32
	From, To  int64
}

// TopicText writes a topic's id as Kafka's own tools do.
func TopicText(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func (r Range) token() string {
	return fmt.Sprintf("%s:%d:%d:%d", TopicText(r.TopicID), r.Partition, r.From, r.To)
}

// rows is the condition that selects the range's rows.
func (r Range) rows() string {
	return fmt.Sprintf("%s AND kafka_offset >= %d AND kafka_offset < %d", ofPartition(r.TopicID, r.Partition), r.From, r.To)
}

func ofPartition(topicID [16]byte, partition int32) string {
	return fmt.Sprintf("kafka_topic_id = '%s' AND kafka_partition = %d", TopicText(topicID), partition)
}

// Insert stores a range for the first time: as one block in its table, and then as one
// in each rollup at once. If it fails, anything may have been stored, and the caller must call
// Reconcile until that succeeds.
func (s *Store) Insert(ctx context.Context, b Batch, r Range) error {
	if b.Len() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	s.countExpired(b)
	flows, ok := b.(*batch.Flows)
	if !ok {
		return s.insert(ctx, b, b.Table(), r)
	}
	flows.Block() // after this, summing and sending only read the batch
	var g errgroup.Group
	g.Go(func() error { return s.insert(ctx, b, b.Table(), r) })
	sums := flows.Sum()
	if err := g.Wait(); err != nil {
		return err
	}
	for _, t := range s.Rollups() {
		g.Go(func() error { return s.insert(ctx, sums.Rollup(t.Table), b.Table(), r) })
	}
	return g.Wait()
}

func (s *Store) insert(ctx context.Context, rows Rows, raw string, r Range) error {
	query := InsertQuery(s.Local(rows.Table()), rows, r, s.insertSettings(r.Partition, r.token()))
	query.QueryID = s.queryID(raw, rows.Table(), r)
	return s.ShardOf(r.Partition).try(func(v *Server) error {
		// The server frees an id a moment after it has answered the query that had it.
		return Explain(retry.UpTo(ctx, 3, HasCode(proto.ErrQueryWithSameIDIsAlreadyRunning), func() error { return v.Send(ctx, query) }))
	})
}

// countExpired counts the flows that ClickHouse will drop as soon as it has them.
func (s *Store) countExpired(b Batch) {
	if b.Table() != schemas.TableFlows {
		return
	}
	for start, n := range b.Count(time.Minute) {
		if s.expired(schemas.TableFlows, start) {
			s.telemetry.Dropped("store", "past_retention",
				"Flows arrived older than clickhouse.retention.flows, so only the rollups keep them. To keep older ones, raise it before you import them.").Add(uint64(n))
			s.logLimit.Do(func() {
				s.Log().Warn("flows are older than clickhouse.retention.flows, and will not be kept", "time", start)
			})
		}
	}
}

// queryID lets others see that an Insert of a range is still running, into its raw table or a rollup.
func (s *Store) queryID(raw, target string, r Range) string {
	id := s.config.Database + "." + raw + ":" + r.token()
	if target != raw {
		id += ":" + target
	}
	return id
}

// insertSettings make an insert one block in every table that it reaches, and
// make each of those drop it if it has seen the token. ClickHouse 25.8 numbers the
// blocks of a SELECT, and adds each number to the token before it joins them. So a
// sort must yield one block, which it does on one thread.
func (s *Store) insertSettings(partition int32, token string) map[string]any {
	return s.ShardOf(partition).WithQuorum(map[string]any{
		"insert_deduplication_token":                         token,
		"insert_deduplicate":                                 1,
		"deduplicate_blocks_in_dependent_materialized_views": 1,
		"materialized_views_ignore_errors":                   0,
		"async_insert":                                       0,
		"max_insert_threads":                                 1,
		"max_insert_block_size":                              OneBlock,
		"min_insert_block_size_rows":                         OneBlock,
		"min_insert_block_size_bytes":                        0,
		"max_block_size":                                     1 << 25, // a repair's sums stay one block too
		"max_threads":                                        1,
		"prefer_external_sort_block_bytes":                   0,
		"max_bytes_before_external_sort":                     0,
		"max_bytes_ratio_before_external_sort":               0,
		"optimize_read_in_order":                             0,
		"group_by_two_level_threshold":                       0, // and so do those of a user's views
		"group_by_two_level_threshold_bytes":                 0,
		"optimize_on_insert":                                 0, // they are summed already
		"max_partitions_per_insert_block":                    0,
		"log_comment":                                        s.SkipViews(),
	})
}

// InsertQuery returns the query that sends a batch to a table.
func InsertQuery(target string, b Rows, r Range, settings map[string]any) ch.Query {
	query := ch.Query{Settings: settingList(settings)}
	for _, c := range append(b.Block(), batch.Constant(topicColumn.Name, TopicText(r.TopicID), b.Len())) {
		query.Input = append(query.Input, proto.InputColumn{Name: c.Name, Data: encoded{c, b.Len()}})
	}
	query.Body = "INSERT INTO " + target + " " + query.Input.Columns() + " VALUES"
	return query
}

func settingList(settings map[string]any) (list []ch.Setting) {
	for key, value := range settings {
		list = append(list, ch.Setting{Key: key, Value: fmt.Sprint(value), Important: true})
	}
	return list
}

// encoded hands ch-go a column that is already in its wire format.
type encoded struct {
	batch.Column
	rows int
}

func (c encoded) Type() proto.ColumnType { return proto.ColumnType(c.Column.Type) }
func (c encoded) Rows() int              { return c.rows }

func (c encoded) EncodeColumn(b *proto.Buffer) {
	for _, piece := range c.Data {
		b.PutRaw(piece)
	}
}

func (c encoded) WriteColumn(w *proto.Writer) {
	for _, piece := range c.Data {
		w.ChainWrite(piece)
	}
}
