package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

// layOutRollup sums flows by bucket and dimensions. Each row also has the highest
// Kafka offset among its flows. A partition's ranges are stored in order, so
// that tells whether a range has reached the rollup.
func (t *Table) layOutRollup(flowColumns schemas.Columns) {
	const sum, packed = "SimpleAggregateFunction(sum, UInt64)", "CODEC(T64, ZSTD(1))"
	keys := dimensions(flowColumns)
	t.Engine = "AggregatingMergeTree" // SummingMergeTree takes three times as long to merge rows this wide
	t.Columns = slices.Concat([]Column{{"time", "DateTime('UTC')", "CODEC(ZSTD(1))"}}, keys, []Column{
		{"bytes", sum, packed}, {"packets", sum, packed}, {"flows", sum, packed},
		{"kafka_offset", "SimpleAggregateFunction(max, UInt64)", packed},
	})
	others := slices.DeleteFunc(keys, func(c Column) bool { return slices.Contains(leadingDimensions, c.Name) })
	t.Keys = "PRIMARY KEY time ORDER BY (time, " + strings.Join(leadingDimensions, ", ") + ", " + NameList(others) + ")"
	if t.Bucket > time.Minute { // long ranges read only these
		t.Indexes, t.Settings = projections(), projectionSettings
	}
}

func dimensions(flowColumns schemas.Columns) (columns []Column) {
	for _, c := range flowColumns {
		if c.Rollup || c.Name == "kafka_partition" {
			columns = append(columns, Column{c.Name, c.Type, "CODEC(ZSTD(1))"})
		}
	}
	return append(columns, topicColumn)
}

// DimensionList lists the columns that the rollups are grouped by, besides time.
func (s *Store) DimensionList() string { return NameList(dimensions(s.all)) }

// leadingDimensions come first in a rollup's order. Most of the others follow
// from them, and so compress to almost nothing.
var leadingDimensions = []string{"dst_as", "src_as", "in_if", "out_if", "proto", "dst_as_path"}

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

// RollUp returns the query that sums flows into a rollup's rows.
func (s *Store) RollUp(bucket time.Duration, source string) string {
	return fmt.Sprintf("SELECT %s AS time, %s, sum(f.bytes * sampling_rate) AS bytes, sum(f.packets * sampling_rate) AS packets, "+
		"count() AS flows, max(f.kafka_offset) AS kafka_offset FROM %s AS f GROUP BY ALL", BucketOf(bucket), s.DimensionList(), source)
}

// RollUpStored is RollUp for the stored flows that meet a condition.
func (s *Store) RollUpStored(rollup *Table, where string) string {
	return s.RollUp(rollup.Bucket, fmt.Sprintf("(SELECT * FROM %s AS f WHERE %s)", s.Local(schemas.TableFlows), where))
}

// BucketOf rounds the time of a table called f down to a bucket.
func BucketOf(d time.Duration) string {
	return fmt.Sprintf("toStartOfInterval(toDateTime(f.time, 'UTC'), toIntervalSecond(%d))", d/time.Second)
}

// SkipViews returns the log_comment of an insert that must not reach some
// rollups. That is the one setting that takes any text on any server.
func SkipViews(rollups ...*Table) (comment string) {
	for _, t := range rollups {
		comment += "weir skips " + t.Name + ";"
	}
	return comment
}
