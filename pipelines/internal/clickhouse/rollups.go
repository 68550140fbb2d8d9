package clickhouse

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// Counters are the sums of a rollup's row.
var Counters = []string{"bytes", "ip_bytes", "frame_bytes", "packets", "flows"}

// estimates fill the counters that rows of format 1 lack. They hold for the
// negative rows of a replay too.
var estimates = map[string]string{
	"ip_bytes":    "DEFAULT if(flow_type != 'sflow5', bytes, if(abs(toInt64(bytes)) < abs(toInt64(18 * packets)), 0, toUInt64(bytes - 18 * packets))) ",
	"frame_bytes": "DEFAULT if(flow_type = 'sflow5', bytes, bytes + 18 * packets) ",
}

// receivedColumn says whether a row's flows were received in the row's own hour or
// in the next, so that a replay can tell an hour's rows from its neighbours'. It is
// empty in rows of format 1, whose flows were not spread.
var receivedColumn = Column{"received", "Enum8('' = 0, 'same_hour' = 1, 'next_hour' = 2)", "CODEC(ZSTD(1))"}

// layOutRollup sums flows by bucket and dimensions. Each row also has the highest
// Kafka offset of the last range that added to it. A partition's ranges are stored
// in order, so that tells whether a range has reached the rollup.
func (t *Table) layOutRollup(flowColumns schemas.Columns) {
	const packed = "CODEC(T64, ZSTD(1))"
	t.Engine = "AggregatingMergeTree" // SummingMergeTree takes three times as long to merge rows this wide
	t.Columns = append([]Column{{"time", "DateTime('UTC')", "CODEC(ZSTD(1))"}}, dimensions(flowColumns)...)
	t.GroupedBy = append([]string{"time"}, leadingDimensions...)
	for _, c := range t.Columns {
		if !slices.Contains(t.GroupedBy, c.Name) {
			t.GroupedBy = append(t.GroupedBy, c.Name)
		}
	}
	for _, name := range Counters {
		t.Columns = append(t.Columns, Column{name, "SimpleAggregateFunction(sum, UInt64)", estimates[name] + packed})
	}
	t.Columns = append(t.Columns, Column{"kafka_offset", "SimpleAggregateFunction(max, UInt64)", packed})
	t.Keys = "PRIMARY KEY time ORDER BY (" + strings.Join(t.GroupedBy, ", ") + ")"
	t.Indexes, t.Settings = projections(t.Bucket), projectionSettings
}

func dimensions(flowColumns schemas.Columns) (columns []Column) {
	for _, c := range flowColumns {
		if c.Rollup || c.Name == "kafka_partition" {
			columns = append(columns, Column{c.Name, c.Type, "CODEC(ZSTD(1))"})
		}
	}
	return append(columns, topicColumn, receivedColumn)
}

// DimensionList lists the columns that the rollups are grouped by, besides time.
func (s *Store) DimensionList() string { return NameList(dimensions(s.all)) }

// leadingDimensions come first in a rollup's order. Most of the others follow
// from them, and so compress to almost nothing.
var leadingDimensions = []string{"in_if", "out_if", "exporter", "dst_as", "src_as", "proto", "dst_as_path"}

// projections are narrow sums for the commonest groupings, each with the columns
// that counting traffic once needs. ClickHouse answers from one where it can. A
// projection lies within its part and is made from that part's rows, so whatever
// stores, repairs or deletes those rows does the same to it.
func projections(bucket time.Duration) []string {
	const once = "direction, in_if_boundary, out_if_boundary, forwarding_status"
	all := []string{projection("exporter", once)} // every answer asks when each was heard
	if bucket > time.Minute {                     // long ranges read only these
		all = append(all, projection("src_as", once), projection("dst_as", once),
			projection("site", strings.TrimPrefix(counting.InterfaceKeys, "site, "))) // for bills, and to tell how each interface is sampled
	}
	return all
}

// projection is named after its definition, so that a migration replaces one that has changed.
func projection(by, others string) string {
	query := fmt.Sprintf("SELECT time, %s, %s, sum(%s) GROUP BY time, %[1]s, %[2]s", by, others, strings.Join(Counters, "), sum("))
	return fmt.Sprintf("PROJECTION weir_by_%s_%08x (%s)", by, crc32.ChecksumIEEE([]byte(query)), query)
}

// projectionSettings have merges and deletes make projections anew. Inserts must
// make them too: a part without them would never merge with one that has them.
var projectionSettings = []string{"deduplicate_merge_projection_mode = 'rebuild'", "lightweight_mutation_projection_mode = 'rebuild'"}

// ReceivedIn is the condition that selects a rollup's rows for the flows that were
// received in an hour. The query must call the rollup f.
func (t *Table) ReceivedIn(hour time.Time) string {
	return fmt.Sprintf("(%s AND received = 'next_hour' OR %s AND received != 'next_hour')",
		t.During(hour.Add(-spread.Longest), hour), t.During(hour, hour.Add(time.Hour)))
}
