package clickhouse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// An insert of flows reaches the rollups through the feed, a table that stores
// nothing. One view sums the insert into it, and one for each rollup reads from it.
// ClickHouse plans all of them anew at each insert, in a time that grows with
// columns times steps. So the dimensions travel as one tuple, Keys.

// flowDimensions are the dimensions that a single flow has.
func (s *Store) flowDimensions() []Column {
	return slices.DeleteFunc(dimensions(s.all), func(c Column) bool { return c == receivedColumn })
}

// sums returns the query that cuts each flow into a piece for each bucket from began
// to its receipt, and sums the pieces. The last piece counts the flow.
//
// GROUP BY would copy each row's many labels into a hash table. Sorting by a hash of
// them, and keeping the first row of each run, takes half as long or less. The hash
// has 128 bits, as has the one by which ClickHouse itself runs DISTINCT.
func (s *Store) sums(bucket time.Duration, began, source string) string {
	hash := func(function string, columns []Column) string {
		var values []string
		for _, c := range columns {
			value := "`" + c.Name + "`"
			if strings.HasPrefix(c.Type, "LowCardinality") { // this hashes only the dictionary
				value = function + "(" + value + ")"
			}
			values = append(values, value)
		}
		return function + "(" + strings.Join(values, ", ") + ")"
	}
	var totals, sums []string
	for _, name := range Counters {
		piece := "Slot = intDiv(Received, Step)"
		if name != "flows" {
			totals = append(totals, fmt.Sprintf("%s * sampling_rate AS Total_%s", cmp.Or(derivedColumns[name], name), name))
			piece = spread.Share("Total_"+name, "Since", "Until")
		}
		sums = append(sums, fmt.Sprintf("sum(%s) OVER Same AS Sum_%s", piece, name))
	}
	// Both functions join their arguments' hashes in the same way, so the order makes the halves independent.
	dims, backward := s.flowDimensions(), s.flowDimensions()
	slices.Reverse(backward)
	flows := fmt.Sprintf("SELECT tuple(%s) AS Keys, %s AS High, %s AS Low, cityHash64(cityHash64(kafka_topic_id), kafka_partition) AS Log, %s, "+
		"kafka_offset AS Record, toUnixTimestamp64Milli(time) AS Received, %s AS Began FROM %s",
		NameList(dims), hash("cityHash64", dims), hash("farmHash64", backward), strings.Join(totals, ", "), began, source)
	pieces := fmt.Sprintf("SELECT *, toInt64(%d) AS Step, arrayJoin(range(intDiv(Began, Step), intDiv(Received, Step) + 1)) AS Slot, %s AS Since, %s AS Until FROM (%s)",
		bucket.Milliseconds(), spread.Progress("Slot * Step"), spread.Progress("(Slot + 1) * Step"), flows)
	return fmt.Sprintf("SELECT Keys, High, Low, Log, toUInt32(intDiv(Slot * Step, 1000)) AS Start, intDiv(Received, 3600000) > intDiv(Slot * Step, 3600000) AS Later, %s, "+
		"max(Record) OVER Same AS Last FROM (%s) WINDOW Same AS (PARTITION BY bitXor(High, toUInt64(Slot * 2 + Later)), Low) QUALIFY row_number() OVER Same = 1",
		strings.Join(sums, ", "), pieces)
}

// rollupRow lists a rollup's columns, in order, for a row of sums.
func (s *Store) rollupRow(received, offset string) string {
	list := []string{"toDateTime(Start, 'UTC') AS time"}
	for i, c := range s.flowDimensions() {
		list = append(list, fmt.Sprintf("Keys.%d AS `%s`", i+1, c.Name))
	}
	list = append(list, fmt.Sprintf("CAST(%s AS %s) AS received", received, receivedColumn.Type))
	for _, name := range Counters {
		list = append(list, fmt.Sprintf("Sum_%s AS %[1]s", name))
	}
	return strings.Join(append(list, offset+" AS kafka_offset"), ", ")
}

// RollUpStored returns the query that sums the stored flows that meet a condition into a rollup's rows.
func (s *Store) RollUpStored(rollup *Table, where string) string {
	return s.rollUpStored(rollup, spread.Began, "Later + 1", where)
}

// rollUpUnspread is RollUpStored as in format 1, where a flow counts when it was received.
func (s *Store) rollUpUnspread(rollup *Table, where string) string {
	return s.rollUpStored(rollup, "toUnixTimestamp64Milli(time)", "0", where)
}

func (s *Store) rollUpStored(rollup *Table, began, received, where string) string {
	return fmt.Sprintf("SELECT %s FROM (%s)", s.rollupRow(received, "Last"), s.sums(rollup.Bucket, began, s.Local(schemas.TableFlows)+" AS f WHERE "+where))
}

// FeedColumns are those of a rollup by the minute. Then for each coarser rollup comes
// a tuple: the counters of the row's whole bucket, and its place among that bucket's
// rows. The default serves while the view of an earlier format fills the feed.
func (s *Store) FeedColumns() (columns []Column) {
	for _, c := range s.Rollups()[0].Columns {
		c.Rest, _, _ = strings.Cut(c.Rest, "CODEC(")
		columns = append(columns, c)
	}
	for _, t := range s.coarserRollups() {
		columns = append(columns, Column{t.Name, "Tuple(" + strings.Repeat("UInt64, ", len(Counters)) + "UInt64)", "DEFAULT (" + strings.Join(Counters, ", ") + ", 1)"})
	}
	return columns
}

func (s *Store) coarserRollups() []*Table {
	return slices.DeleteFunc(s.Rollups(), func(t *Table) bool { return t.Bucket == time.Minute })
}

// Feed returns the query that fills the feed. Its windows share one sort, of rows that
// are summed already. All rows get the insert's highest offset, which takes no disk.
func (s *Store) Feed() string {
	const log = "PARTITION BY Log"
	list := []string{s.rollupRow("Later + 1", "max(Last) OVER ("+log+")")}
	var windows []string
	order := log + ", High, Low, Later"
	for _, t := range slices.Backward(s.coarserRollups()) {
		window := "In_" + t.Name
		bucket := fmt.Sprintf(", intDiv(Start, %d)", t.Bucket/time.Second)
		windows = append(windows, fmt.Sprintf("%s AS (%s)", window, order+bucket))
		if t.Bucket == time.Hour { // every other bucket lies within one
			order += bucket
		}
		list = append(list, fmt.Sprintf("(sum(Sum_%s) OVER %s, row_number() OVER %[2]s) AS %s", strings.Join(Counters, ") OVER "+window+", sum(Sum_"), window, t.Name))
	}
	return fmt.Sprintf("SELECT %s FROM (%s) WHERE %s WINDOW %s",
		strings.Join(list, ", "), s.sums(time.Minute, spread.Began, s.Local(schemas.TableFlows)), ViewVersion, strings.Join(windows, ", "))
}

// ViewVersion is a true condition in each view's query, where a migration writes the query's checksum.
const ViewVersion = "notEmpty('version')"

const insertComment = "getSetting('log_comment')"

// FromFeed returns the query that takes a rollup's rows from the feed, but for those that the insert skips.
func (t *Table) FromFeed(feed string) string {
	list, first := []string{fmt.Sprintf("toStartOfInterval(f.time, toIntervalSecond(%d)) AS time", t.Bucket/time.Second)}, "1"
	for _, c := range t.Columns[1:] {
		value := "`" + c.Name + "`"
		if i := slices.Index(Counters, c.Name); i >= 0 && t.Bucket > time.Minute {
			value, first = fmt.Sprintf("f.%s.%d AS %s", t.Name, i+1, value), fmt.Sprintf("f.%s.%d = 1", t.Name, len(Counters)+1)
		}
		list = append(list, value)
	}
	return fmt.Sprintf("SELECT %s FROM %s AS f WHERE NOT %s AND %s AND position(%s, '%s') = 0 "+
		"AND NOT has(CAST(extractAll(%[5]s, 'weir skips %[7]s at ([0-9]+);') AS Array(UInt32)), %[8]s) AND %[9]s",
		strings.Join(list, ", "), feed, refuseOtherFormats, first, insertComment, SkipViews(t), t.Name, t.PartitionKey(), ViewVersion)
}

// Format is the version of the schema that this release makes and writes.
const Format = 2

// formatComment is in the log_comment of each insert by a worker.
var formatComment = fmt.Sprintf("weir format %d;", Format)

// refuseOtherFormats fails the insert of a worker of another release. Once its view has
// been altered, a rollup of ClickHouse 26.7 does not know the tokens that came before.
// So it would take a range again from a worker that was paused across the upgrade.
var refuseOtherFormats = fmt.Sprintf("throwIf(match(getSetting('insert_deduplication_token'), '^[-_0-9A-Za-z]{22}(:[0-9]+){3}') AND position(%s, '%s') = 0, "+
	"'the tables have format %d, which this worker does not write; upgrade it, and Kafka holds the flows meanwhile')", insertComment, formatComment, Format)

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
