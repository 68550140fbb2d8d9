package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

// deduplicationWindow is how many of its latest blocks a table knows by token.
const deduplicationWindow = 10_000

const day = 24 * time.Hour

// table describes one of the tables that hold rows.
type table struct {
	name      string
	bucket    time.Duration // a rollup's resolution
	period    time.Duration // how much time one partition covers
	retention time.Duration
	engine    string
	columns   []tableColumn
	indexes   []string
	keys      string
}

type tableColumn struct {
	name, typ string
	rest      string // a default, an alias or a codec
}

func (c tableColumn) String() string {
	return strings.TrimSpace("`" + c.name + "` " + c.typ + " " + c.rest)
}

// topicColumn tells rows of a deleted topic from those of its successor, whose
// offsets start again.
var topicColumn = tableColumn{"kafka_topic_id", "LowCardinality(String)", "CODEC(ZSTD(1))"}

// partitionOf is a table's partition key: the start of a row's period, in Unix seconds.
func (t *table) partitionOf() string { return floorTime(t.period) }

// floorTime rounds the time column down, as time.Time.Truncate does for
// lengths that divide a week.
func floorTime(d time.Duration) string {
	if d == 7*day {
		return "toUInt32(toDateTime(toMonday(time), 'UTC'))"
	}
	return fmt.Sprintf("toUInt32(toStartOfInterval(toDateTime(time, 'UTC'), toIntervalSecond(%d)))", d/time.Second)
}

func (s *Store) flowsTable() *table {
	t := &table{
		name: "flows", period: time.Hour, retention: s.config.Retention.Flows, engine: "MergeTree",
		keys: "ORDER BY (toStartOfFiveMinutes(time), exporter, dst_addr, src_addr)",
		indexes: []string{
			"INDEX by_src_addr src_addr TYPE bloom_filter(0.01) GRANULARITY 1",
			"INDEX by_dst_addr dst_addr TYPE bloom_filter(0.01) GRANULARITY 1",
		},
	}
	for _, c := range s.all {
		if c.Kind != schemas.KindPrefix {
			t.columns = append(t.columns, tableColumn{c.Name, c.Type, codec(c)})
			continue
		}
		length := c.Name + "_len"
		t.columns = append(t.columns,
			tableColumn{c.Name, c.Type, "ALIAS " + prefixText(strings.TrimSuffix(c.Name, "prefix")+"addr", length)},
			tableColumn{length, "Int16", "DEFAULT -1 CODEC(T64, ZSTD(1))"})
	}
	t.columns = append(t.columns, topicColumn)
	return t
}

// prefixText spells a prefix from an address within it and its length. That
// takes a fraction of the disk, and of the worker's time, that the text would.
func prefixText(addr, length string) string {
	return fmt.Sprintf(`if(%[2]s < 0, '', concat(if(%[1]s BETWEEN toIPv6('::ffff:0.0.0.0') AND toIPv6('::ffff:255.255.255.255'), `+
		`substring(toString(tupleElement(IPv6CIDRToRange(%[1]s, toUInt8(%[2]s + 96)), 1)), 8), `+
		`toString(tupleElement(IPv6CIDRToRange(%[1]s, toUInt8(%[2]s)), 1))), '/', toString(%[2]s)))`, addr, length)
}

func codec(c schemas.Column) string {
	if c.Kind == schemas.KindTime || c.Name == "kafka_offset" {
		return "CODEC(T64, ZSTD(1))"
	}
	return "CODEC(ZSTD(1))"
}

func (s *Store) routesTable() *table {
	t := &table{
		name: "routes", period: day, retention: s.routesRetention(), engine: "MergeTree",
		keys: "ORDER BY (prefix, time)",
	}
	for _, c := range schemas.RouteColumns() {
		t.columns = append(t.columns, tableColumn{c.Name, c.Type, codec(c)})
	}
	t.columns = append(t.columns, topicColumn)
	return t
}

// rollups sum flows by bucket and dimensions. Each row also has the highest
// Kafka offset among its flows. A partition's ranges are stored in order, so
// that tells whether a range has reached the rollup.
func (s *Store) rollups() []*table {
	keep := s.config.Retention
	tables := []*table{
		{name: "flows_1m", bucket: time.Minute, period: day, retention: keep.Flows1m},
		{name: "flows_5m", bucket: 5 * time.Minute, period: day, retention: keep.Flows5m},
		{name: "flows_1h", bucket: time.Hour, period: 7 * day, retention: keep.Flows1h},
	}
	for _, t := range tables {
		t.engine = "AggregatingMergeTree" // SummingMergeTree takes three times as long to merge rows this wide
		t.keys = "PRIMARY KEY time ORDER BY (time, " + s.dimensionList() + ")"
		t.columns = s.rollupColumns()
	}
	return tables
}

func (s *Store) rollupColumns() []tableColumn {
	const sum, packed = "SimpleAggregateFunction(sum, UInt64)", "CODEC(T64, ZSTD(1))"
	return slices.Concat([]tableColumn{{"time", "DateTime('UTC')", "CODEC(ZSTD(1))"}}, s.dimensions(), []tableColumn{
		{"bytes", sum, packed}, {"packets", sum, packed}, {"flows", sum, packed},
		{"kafka_offset", "SimpleAggregateFunction(max, UInt64)", packed},
	})
}

func (s *Store) dimensions() []tableColumn {
	var columns []tableColumn
	for _, c := range s.all {
		if c.Rollup || c.Name == "kafka_partition" {
			columns = append(columns, tableColumn{c.Name, c.Type, "CODEC(ZSTD(1))"})
		}
	}
	return append(columns, topicColumn)
}

func (s *Store) dimensionList() string { return nameList(s.dimensions()) }

func nameList(columns []tableColumn) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = "`" + c.name + "`"
	}
	return strings.Join(names, ", ")
}

func (s *Store) tables() []*table {
	return append([]*table{s.flowsTable(), s.routesTable(), s.carriedRoutesTable(), s.sessionsTable()}, s.rollups()...)
}

// rollUp returns the query that sums flows into a rollup's rows.
func (s *Store) rollUp(bucket time.Duration, source string) string {
	return fmt.Sprintf("SELECT %s AS time, %s, sum(f.bytes * sampling_rate) AS bytes, sum(f.packets * sampling_rate) AS packets, "+
		"count() AS flows, max(f.kafka_offset) AS kafka_offset FROM %s AS f GROUP BY ALL", bucketOf(bucket), s.dimensionList(), source)
}

// rollUpStored is rollUp for the stored flows that meet a condition.
func (s *Store) rollUpStored(rollup *table, where string) string {
	return s.rollUp(rollup.bucket, fmt.Sprintf("(SELECT * FROM %s AS f WHERE %s)", s.local("flows"), where))
}

func bucketOf(d time.Duration) string {
	return fmt.Sprintf("toStartOfInterval(toDateTime(f.time, 'UTC'), toIntervalSecond(%d))", d/time.Second)
}

// createViews make each insert of flows feed the rollups that it does not skip.
// Grouping is the dearest step, so it is done once, by minute, into a table that
// stores nothing and passes the sums on. The view of flows comes last, so that no
// insert can feed only some rollups.
func (s *Store) createViews() []string {
	const create = "CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS %s"
	var columns []string
	for _, c := range s.rollupColumns() {
		columns = append(columns, tableColumn{name: c.name, typ: c.typ}.String())
	}
	feed := s.qualified("rollup_feed")
	statements := []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = Null", feed, strings.Join(columns, ", "))}
	for _, rollup := range s.rollups() {
		statements = append(statements, fmt.Sprintf(create, s.qualified(rollup.name+"_view"), s.local(rollup.name), fmt.Sprintf(
			"SELECT %s AS time, %s FROM %s AS f WHERE %s", bucketOf(rollup.bucket), nameList(rollup.columns[1:]), feed, unlessSkipped(rollup.name))))
	}
	return append(statements, fmt.Sprintf(create, s.qualified("rollup_feed_view"), feed, s.rollUp(time.Minute, s.local("flows"))))
}

// An insert names the views that must ignore it in its log_comment, the one
// setting that takes any text on any server.
func unlessSkipped(view string) string {
	return fmt.Sprintf("position(getSetting('log_comment'), '%s') = 0", skip(view))
}

func skip(view string) string { return "weir skips " + view + ";" }

func (s *Store) createTable(t *table, h *shard) string {
	var parts []string
	for _, c := range t.columns {
		parts = append(parts, c.String())
	}
	engine := t.engine
	settings := fmt.Sprintf("non_replicated_deduplication_window = %d, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1", deduplicationWindow)
	if h.replicated() {
		engine = fmt.Sprintf("Replicated%s('/clickhouse/weir/%s/%s/%d/%s', '{replica}')", engine, s.config.Cluster, s.config.Database, h.number, t.name)
		settings = fmt.Sprintf("replicated_deduplication_window = %d, replicated_deduplication_window_seconds = %d", deduplicationWindow, 7*day/time.Second)
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s PARTITION BY %s %s %s SETTINGS %s, ttl_only_drop_parts = 1, materialize_ttl_recalculate_only = 1",
		s.local(t.name), strings.Join(append(parts, t.indexes...), ", "), engine, t.partitionOf(), t.keys, t.ttl(), settings)
}

// ttl is spelled as ClickHouse prints it, so that a change can be seen.
func (t *table) ttl() string {
	if t.retention == 0 {
		return ""
	}
	return fmt.Sprintf("TTL toDateTime(time) + toIntervalSecond(%d)", t.retention/time.Second)
}

// createDistributed has no sharding key, so it refuses inserts: they would not
// be deduplicated.
func (s *Store) createDistributed(t *table) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s AS %s ENGINE = Distributed('%s', '%s', '%s')",
		s.qualified(t.name), s.local(t.name), s.config.Cluster, s.config.Database, s.localName(t.name))
}

// expired reports whether rows of the period that starts then may already have been dropped.
func (t *table) expired(start time.Time) bool {
	return t.retention > 0 && time.Since(start) >= t.retention
}

// during is the condition that selects [from, to) of t, which the query must call f.
//
// The bounds have the column's own type. Given a DateTime bound on a DateTime64
// column, ClickHouse 26.7 reads "< x" as "<= x - 1 s" when it picks parts, and
// so misses those that lie within the last second.
func (t *table) during(from, to time.Time) string {
	bound := "toDateTime64(%d, 3, 'UTC')"
	if t.bucket > 0 {
		bound = "toDateTime(%d, 'UTC')"
	}
	return fmt.Sprintf("f.time >= "+bound+" AND f.time < "+bound, from.Unix(), to.Unix())
}
