package clickhouse

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// estimates fill the counters that rows of format 1 lack. They hold for the
// negative rows of a replay too.
var estimates = map[string]string{
	"ip_bytes":    "DEFAULT if(flow_type != 'sflow5', bytes, if(abs(toInt64(bytes)) < abs(toInt64(18 * packets)), 0, toUInt64(bytes - 18 * packets))) ",
	"frame_bytes": "DEFAULT if(flow_type = 'sflow5', bytes, bytes + 18 * packets) ",
}

// receivedColumn says whether a row's flows were received in the row's own hour or
// in the next, so that a replay can tell an hour's rows from its neighbours'. It is
// empty in rows of format 1, whose flows were not spread.
var receivedColumn = Column{"received", batch.ReceivedType, "CODEC(ZSTD(1))"}

// layOutRollup sums flows by bucket and dimensions. Each row also has the highest
// Kafka offset of the last range that added to it. A partition's ranges are stored
// in order, so that tells whether a range has reached the rollup.
func (t *Table) layOutRollup(flowColumns schemas.Columns) {
	const packed = "CODEC(T64, ZSTD(1))"
	t.Engine = "AggregatingMergeTree" // SummingMergeTree takes three times as long to merge rows this wide
	t.Columns = append([]Column{{"time", "DateTime('UTC')", "CODEC(ZSTD(1))"}}, dimensions(flowColumns)...)
	for _, c := range t.Columns {
		t.GroupedBy = append(t.GroupedBy, c.Name)
	}
	t.Keys = "PRIMARY KEY time ORDER BY (" + rollupOrder(t.Columns[1:]) + ")"
	for _, name := range spread.Counters {
		t.Columns = append(t.Columns, Column{name, "SimpleAggregateFunction(sum, UInt64)", estimates[name] + packed})
	}
	t.Columns = append(t.Columns, Column{"kafka_offset", "SimpleAggregateFunction(max, UInt64)", packed})
	t.Indexes, t.Settings = projections(t.Bucket), rollupSettings
}

func dimensions(flowColumns schemas.Columns) (columns []Column) {
	for _, c := range flowColumns {
		if batch.IsDimension(c) {
			columns = append(columns, Column{c.Name, c.Type, "CODEC(ZSTD(1))"})
		}
	}
	return append(columns, topicColumn, receivedColumn)
}

// leadingDimensions come first in a rollup's order. Most of the others follow
// from them, and so compress to almost nothing.
var leadingDimensions = []string{"in_if", "out_if", "exporter", "dst_as", "src_as", "proto"}

// rollupOrder sorts by one hash in place of most dimensions. A merge compares a row with
// its equals in other parts several times, which by fifty columns takes three times as
// long as all the rest. The hash is not stored, and need only tell apart the few rows
// with the same leading dimensions. Enums stay outside, so that they can gain values.
func rollupOrder(dimensions []Column) string {
	var hashed, enums []string
	for _, c := range dimensions {
		switch name := "`" + c.Name + "`"; {
		case slices.Contains(leadingDimensions, c.Name):
		case strings.HasPrefix(c.Type, "Enum"):
			enums = append(enums, name)
		case strings.HasPrefix(c.Type, "LowCardinality"): // this hashes only the dictionary
			hashed = append(hashed, "cityHash64("+name+")")
		default:
			hashed = append(hashed, name)
		}
	}
	return fmt.Sprintf("time, %s, cityHash64(%s), %s", strings.Join(leadingDimensions, ", "), strings.Join(hashed, ", "), strings.Join(enums, ", "))
}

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
	query := fmt.Sprintf("SELECT time, %s, %s, sum(%s) GROUP BY time, %[1]s, %[2]s", by, others, strings.Join(spread.Counters, "), sum("))
	return fmt.Sprintf("PROJECTION weir_by_%s_%08x (%s)", by, crc32.ChecksumIEEE([]byte(query)), query)
}

var rollupSettings = []string{
	// Merges and deletes make projections anew. Inserts must make them too: a part
	// without them would never merge with one that has them.
	"deduplicate_merge_projection_mode = 'rebuild'", "lightweight_mutation_projection_mode = 'rebuild'",
	"default_compression_codec = 'ZSTD(1)'", // for the projections
	"merge_max_block_size = 32768",          // each block costs time for each of its many columns
}

// ReceivedIn is the condition that selects a rollup's rows for the flows that were
// received in an hour. The query must call the rollup f.
func (t *Table) ReceivedIn(hour time.Time) string {
	return fmt.Sprintf("(%s AND received = 'next_hour' OR %s AND received != 'next_hour')",
		t.During(hour.Add(-spread.Longest), hour), t.During(hour, hour.Add(time.Hour)))
}
