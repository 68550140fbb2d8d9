package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/routetable"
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
	indexes   []string // projections too
	keys      string
	settings  []string // besides those of every table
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

// runRecords is how many neighbouring Kafka records' flows are sorted together.
// Sorting by address is what makes flows compress. But where the rows of two
// parts interleave, a merge copies them one by one, which takes four times as
// long as copying runs. A full batch holds several runs, and shares only its
// first and last with other batches.
const runRecords = 1024

func (s *Store) flowsTable() *table {
	t := &table{
		name: "flows", period: time.Hour, retention: s.config.Retention.Flows, engine: "MergeTree",
		keys: fmt.Sprintf("ORDER BY (toStartOfFiveMinutes(time), kafka_partition, intDiv(kafka_offset, %d), exporter, dst_addr, src_addr)", runRecords),
		indexes: []string{
			"INDEX by_time time TYPE minmax GRANULARITY 1",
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
	for _, c := range routetable.Columns() {
		t.columns = append(t.columns, tableColumn{c.Name, c.Type, codec(c)})
	}
	t.columns = append(t.columns, topicColumn)
	return t
}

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

// commonSettings apply to every table. A batch stays a compact part, which is one
// file to sync and not two hundred. Column statistics would cost each merge more
// than they save any query.
var commonSettings = []string{
	"ttl_only_drop_parts = 1", "materialize_ttl_recalculate_only = 1",
	"min_bytes_for_wide_part = 67108864", "auto_statistics_types = ''",
}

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
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s PARTITION BY %s %s %s SETTINGS %s",
		s.local(t.name), strings.Join(append(parts, t.indexes...), ", "), engine, t.partitionOf(), t.keys, t.ttl(),
		strings.Join(slices.Concat([]string{settings}, commonSettings, t.settings), ", "))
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
