package clickhouse

import (
	"cmp"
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
// Kafka offset among its flows. A partition's ranges are stored in order, so
// that tells whether a range has reached the rollup.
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
	if t.Bucket > time.Minute { // long ranges read only these
		t.Indexes, t.Settings = projections(), projectionSettings
	}
	if t.Bucket == time.Hour { // it tells how each interface is sampled
		t.Indexes = append(t.Indexes, projection("site", strings.TrimPrefix(counting.InterfaceKeys, "site, ")))
	}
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
var leadingDimensions = []string{"dst_as", "src_as", "in_if", "out_if", "proto", "dst_as_path"}

// projections are narrow sums for the commonest groupings, each with the columns
// that counting traffic once needs. ClickHouse answers from one where it can. A
// projection lies within its part and is made from that part's rows, so whatever
// stores, repairs or deletes those rows does the same to it.
func projections() []string {
	const counting = "direction, in_if_boundary, out_if_boundary, forwarding_status"
	return []string{
		projection("src_as", counting),
		projection("dst_as", counting),
		projection("exporter", counting),
	}
}

// projection is named after its definition, so that a migration replaces one that has changed.
func projection(by, others string) string {
	query := fmt.Sprintf("SELECT time, %s, %s, sum(%s) GROUP BY time, %[1]s, %[2]s", by, others, strings.Join(Counters, "), sum("))
	return fmt.Sprintf("PROJECTION weir_by_%s_%08x (%s)", by, crc32.ChecksumIEEE([]byte(query)), query)
}

// projectionSettings have merges and deletes make projections anew. Inserts must
// make them too: a part without them would never merge with one that has them.
var projectionSettings = []string{"deduplicate_merge_projection_mode = 'rebuild'", "lightweight_mutation_projection_mode = 'rebuild'"}

// RollUp returns the query that sums flows into a rollup's rows. It cuts each flow
// into a piece for each bucket that it was carried in. The last piece counts the flow.
//
// GROUP BY would copy each row's many labels into a hash table. Sorting by one hash
// of them, and keeping the first row of each run, is faster, most of all where few
// rows share a key. Two of
// a batch's keys share a hash once in a billion batches; the sums stay exact.
func (s *Store) RollUp(bucket time.Duration, source string) string {
	dims := dimensions(s.all)
	dims = dims[:len(dims)-1] // those that a flow has
	var hashed, totals, sums []string
	for _, c := range dims {
		if strings.HasPrefix(c.Type, "LowCardinality") { // this hashes only the dictionary
			hashed = append(hashed, "cityHash64(`"+c.Name+"`)")
		} else {
			hashed = append(hashed, "`"+c.Name+"`")
		}
	}
	for _, name := range Counters {
		piece := "Slot = intDiv(Received, Step)"
		if name != "flows" {
			totals = append(totals, fmt.Sprintf("%s * sampling_rate AS Total_%s", cmp.Or(derivedColumns[name], name), name))
			piece = spread.Share("Total_"+name, "Since", "Until")
		}
		sums = append(sums, fmt.Sprintf("sum(%s) OVER Same AS %s", piece, name))
	}
	flows := fmt.Sprintf("SELECT %s, cityHash64(%s) AS Key, %s, kafka_offset AS Record, %s FROM %s",
		NameList(dims), strings.Join(hashed, ", "), strings.Join(totals, ", "), spread.Aliases, source)
	pieces := fmt.Sprintf("SELECT *, toInt64(%d) AS Step, arrayJoin(range(intDiv(Began, Step), intDiv(Received, Step) + 1)) AS Slot, %s AS Since, %s AS Until, "+
		"CAST(intDiv(Received, 3600000) - intDiv(Slot * Step, 3600000) + 1 AS %s) AS received, cityHash64(Key, Slot, received) AS Row FROM (%s)",
		bucket.Milliseconds(), spread.Progress("Slot * Step"), spread.Progress("(Slot + 1) * Step"), receivedColumn.Type, flows)
	return fmt.Sprintf("SELECT time, %[1]s, %[2]s, kafka_offset FROM (SELECT toDateTime(intDiv(Slot * Step, 1000), 'UTC') AS time, %[1]s, %[3]s, "+
		"max(Record) OVER Same AS kafka_offset, row_number() OVER Same AS Nth FROM (%[4]s) WINDOW Same AS (PARTITION BY Row)) WHERE Nth = 1",
		s.DimensionList(), strings.Join(Counters, ", "), strings.Join(sums, ", "), pieces)
}

// RollUpStored is RollUp for the stored flows that meet a condition.
func (s *Store) RollUpStored(rollup *Table, where string) string {
	return s.RollUp(rollup.Bucket, s.Local(schemas.TableFlows)+" AS f WHERE "+where)
}

// ReceivedIn is the condition that selects a rollup's rows for the flows that were
// received in an hour. The query must call the rollup f.
func (t *Table) ReceivedIn(hour time.Time) string {
	return fmt.Sprintf("(%s AND received = 'next_hour' OR %s AND received != 'next_hour')",
		t.During(hour.Add(-spread.Longest), hour), t.During(hour, hour.Add(time.Hour)))
}

// FromFeed returns the query that takes a rollup's rows from a table of sums by
// minute, but for those that the insert skips.
func (t *Table) FromFeed(feed string) string {
	const comment = "getSetting('log_comment')"
	return fmt.Sprintf("SELECT toStartOfInterval(f.time, toIntervalSecond(%d)) AS time, %s FROM %s AS f WHERE position(%s, '%s') = 0 "+
		"AND NOT has(CAST(extractAll(%[4]s, 'weir skips %[6]s at ([0-9]+);') AS Array(UInt32)), %[7]s)",
		t.Bucket/time.Second, NameList(t.Columns[1:]), feed, comment, SkipViews(t), t.Name, t.PartitionKey())
}

// SkipViews returns the log_comment of an insert that must not reach some
// rollups. That is the one setting that takes any text on any server.
func SkipViews(rollups ...*Table) (comment string) {
	for _, t := range rollups {
		comment += "weir skips " + t.Name + ";"
	}
	return comment
}

// skipPartition is SkipViews for one partition of a rollup.
func skipPartition(rollup *Table, start time.Time) string {
	return fmt.Sprintf("weir skips %s at %d;", rollup.Name, start.Unix())
}
