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

// A worker sums its flows itself, and inserts into each rollup. Anyone else's insert
// into flows reaches the rollups through the feed, a table that stores nothing. One
// view sums the insert into it, and one for each rollup reads from it. ClickHouse plans
// these views at every insert, also at those that skip them, so they are kept simple.

// sums returns the query that does what batch.Sums does: it cuts each flow into a piece for
// each bucket from began to its receipt, and sums the pieces. The last piece counts the flow.
func (s *Store) sums(bucket time.Duration, began, received, source string) string {
	var totals, sums []string
	for _, name := range spread.Counters {
		piece := "Start + Step > Received"
		if name != "flows" {
			totals = append(totals, fmt.Sprintf("%s * sampling_rate AS Total_%s", cmp.Or(derivedColumns[name], name), name))
			piece = spread.Share("Total_"+name, "Since", "Until")
		}
		sums = append(sums, fmt.Sprintf("sum(%s) AS %s", piece, name))
	}
	keys := NameList(slices.DeleteFunc(dimensions(s.all), func(c Column) bool { return c == receivedColumn }))
	flows := fmt.Sprintf("SELECT %s, %s, kafka_offset AS Record, toUnixTimestamp64Milli(time) AS Received, %s AS Began FROM %s",
		keys, strings.Join(totals, ", "), began, source)
	return fmt.Sprintf("WITH toInt64(%d) AS Step, %s AS Since, %s AS Until "+
		"SELECT toDateTime(intDiv(Start, 1000), 'UTC') AS time, %s, CAST(%s AS %s) AS received, %s, max(Record) AS kafka_offset "+
		"FROM (%s) ARRAY JOIN range(intDiv(Began, %[1]d) * %[1]d, Received + 1, %[1]d) AS Start GROUP BY ALL",
		bucket.Milliseconds(), spread.Progress("Start"), spread.Progress("Start + Step"), keys, received, receivedColumn.Type, strings.Join(sums, ", "), flows)
}

const receivedWhen = "1 + (intDiv(Received, 3600000) > intDiv(Start, 3600000))"

// RollUpStored returns the query that sums the stored flows that meet a condition into a rollup's rows.
func (s *Store) RollUpStored(rollup *Table, where string) string {
	return s.sums(rollup.Bucket, spread.Began, receivedWhen, s.Local(schemas.TableFlows)+" AS f WHERE "+where)
}

// rollUpUnspread is RollUpStored as in format 1, where a flow counts when it was received.
func (s *Store) rollUpUnspread(rollup *Table, where string) string {
	return s.sums(rollup.Bucket, "toUnixTimestamp64Milli(time)", "0", s.Local(schemas.TableFlows)+" AS f WHERE "+where)
}

// FeedColumns are those of a rollup by the minute. Their defaults serve while the
// view of an earlier format fills the feed.
func (s *Store) FeedColumns() (columns []Column) {
	for _, c := range s.Rollups()[0].Columns {
		c.Rest, _, _ = strings.Cut(c.Rest, "CODEC(")
		columns = append(columns, c)
	}
	return columns
}

// Feed returns the query that fills the feed.
func (s *Store) Feed() string {
	return s.sums(time.Minute, spread.Began, receivedWhen,
		fmt.Sprintf("%s WHERE position(%s, '%s') = 0 AND %s", s.Local(schemas.TableFlows), insertComment, s.SkipViews(), ViewVersion))
}

// ViewVersion is a true condition in each view's query, where a migration writes the query's checksum.
const ViewVersion = "notEmpty('version')"

const insertComment = "getSetting('log_comment')"

// FromFeed returns the query that takes a rollup's rows from the feed.
func (t *Table) FromFeed(feed string) string {
	return fmt.Sprintf("SELECT toStartOfInterval(f.time, toIntervalSecond(%d)) AS time, %s FROM %s AS f WHERE NOT %s AND position(%s, '%s') = 0 AND %s",
		t.Bucket/time.Second, NameList(t.Columns[1:]), feed, refuseFormat1, insertComment, skip(t), ViewVersion)
}

// Format is the version of the schema that this release makes and writes.
const Format = 2

// refuseFormat1 fails the insert of a worker that leaves the rollups to the views. A rollup
// tells a view's blocks from a worker's own, whatever their tokens. So it would take
// a range again from a worker that was paused across the upgrade.
var refuseFormat1 = fmt.Sprintf("throwIf(match(getSetting('insert_deduplication_token'), '^[-_0-9A-Za-z]{22}(:[0-9]+){3}') AND position(%s, '%s') = 0, "+
	"'the tables have format %d, which this worker does not write; upgrade it, and Kafka holds the flows meanwhile')", insertComment, formatComment, Format)

var formatComment = fmt.Sprintf("weir format %d;", Format)

// SkipViews returns the log_comment of an insert that the views must not pass on to the
// rollups. That is the one setting that takes any text on any server.
func (s *Store) SkipViews() string {
	comment := formatComment
	for _, t := range s.Rollups() {
		comment += skip(t)
	}
	return comment
}

// skip is what the views of format 1 look for too.
func skip(rollup *Table) string { return "weir skips " + rollup.Name + ";" }
