package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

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
		t.keys = "PRIMARY KEY time ORDER BY (time, " + s.rollupOrder() + ")"
		t.columns = s.rollupColumns()
		if t.bucket > time.Minute { // long ranges read only these
			t.indexes, t.settings = projections(), projectionSettings
		}
	}
	return tables
}

// leadingDimensions come first in a rollup's order. Most of the others follow
// from them, and so compress to almost nothing.
var leadingDimensions = []string{"dst_as", "src_as", "in_if", "out_if", "proto", "dst_as_path"}

func (s *Store) rollupOrder() string {
	others := slices.DeleteFunc(s.dimensions(), func(c tableColumn) bool { return slices.Contains(leadingDimensions, c.name) })
	return strings.Join(leadingDimensions, ", ") + ", " + nameList(others)
}

// projections are narrow sums for the commonest groupings, each with the columns
// that counting traffic once needs. ClickHouse answers from one where it can. A
// projection lies within its part and is made from that part's rows, so whatever
// stores, repairs or deletes those rows does the same to it.
func projections() []string {
	var all []string
	for _, column := range []string{"src_as", "dst_as", "exporter"} {
		all = append(all, fmt.Sprintf("PROJECTION by_%s (SELECT %s, sum(bytes), sum(packets), sum(flows) GROUP BY %[2]s)",
			column, "time, "+column+", direction, in_if_boundary, out_if_boundary"))
	}
	return all
}

// projectionSettings have merges and deletes make projections anew. Inserts must
// make them too: a part without them would never merge with one that has them.
var projectionSettings = []string{"deduplicate_merge_projection_mode = 'rebuild'", "lightweight_mutation_projection_mode = 'rebuild'"}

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
