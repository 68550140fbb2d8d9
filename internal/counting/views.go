package counting

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// View is a view with the parameters since and until, which it rounds outwards to minutes.
type View struct{ Name, Query string }

// viewRange names the range of a view. It ends where the traffic stops being
// complete, unless that would leave a new database with nothing to show. ClickHouse
// plans a subquery anew at each use of its name, so asked is the range without that.
func viewRange(database string) (with string, complete, asked Range) {
	return fmt.Sprintf(`WITH intDiv(toInt64({since:DateTime('UTC')}), 60) * 60 AS RangeFrom, intDiv(toInt64({until:DateTime('UTC')}) + 59, 60) * 60 AS AskedTo,
assumeNotNull((SELECT toInt64(if(count() > 0, min(time), now())) FROM %sflows_1m)) AS FirstMinute,
least(AskedTo, assumeNotNull((SELECT intDiv(toInt64(now()) - if(Delay > 0 AND toInt64(now()) - Delay >= FirstMinute + 60, Delay, -60), 60) * 60 FROM %s))) AS RangeTo`,
		database, nested(Delay(database, "toInt64(now())", 0))), Range{database, "RangeFrom", "RangeTo"}, Range{database, "RangeFrom", "AskedTo"}
}

func between(from, to string) string {
	return fmt.Sprintf("time >= toDateTime(%s, 'UTC') AND time < toDateTime(%s, 'UTC')", from, to)
}

// Views returns the views that give SQL the rules. The database is written with its
// dot, and columns holds the names of the columns of flows and of each rollup.
func Views(database string, columns map[string][]string) []View {
	with, r, asked := viewRange(database)
	views := []View{{"coverage", with + "\n" + coverage(r, asked)}}
	for _, v := range []struct {
		name string
		Rule
	}{
		{"traffic", Rule{Side: In, Network: true, FarEdge: true, Unnamed: true}},
		{"traffic_in", Rule{Side: In}},
		{"traffic_out", Rule{Side: Out, Forwarded: true}},
	} {
		head := fmt.Sprintf("%s,\n(SELECT Changes FROM %s) AS SamplingChanges,\nassumeNotNull(%s) AS Refinement\n",
			with, nested(v.Summary(asked)), nested(v.Shares(database, "SamplingChanges", schemas.Rollups()[:2])))
		v.Link = v.ByHour(asked).Refined("Refinement.1", "Refinement.2")
		v.Core = v.Link
		views = append(views, View{v.name, head + v.flows(r, columns[schemas.TableFlows])})
		for _, t := range schemas.Rollups() {
			views = append(views, View{v.name + strings.TrimPrefix(t.Name, schemas.TableFlows), head + v.rollup(r, t, columns)})
		}
	}
	return views
}

// dimensions lists the columns that a view passes on as they are.
func dimensions(columns []string) string {
	var names []string
	for _, name := range columns {
		if name != "time" && !slices.Contains(spread.Counters, name) && !strings.HasSuffix(name, "_bytes_diff") {
			names = append(names, "`"+name+"`")
		}
	}
	return strings.Join(names, ", ")
}

// weighed selects from rows that have a Start, a Weight and each counter as Whole_NAME.
func weighed(dimensions, rows string) string {
	list := []string{"toDateTime(Start, 'UTC') AS time", dimensions}
	for _, name := range spread.Counters {
		list = append(list, Weigh("Whole_"+name, "Weight")+" AS "+name)
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE Weight > 0", strings.Join(list, ", "), nested(rows))
}

// flows has a row for each minute in which a flow was carried.
func (r Rule) flows(in Range, columns []string) string {
	list := []string{dimensions(columns), "Start", r.Weight("Start", "60") + " AS Weight"}
	for _, name := range spread.Counters {
		share := spread.Share("("+name+" * sampling_rate)", spread.Progress("Start * 1000"), spread.Progress("(Start + 60) * 1000"))
		if name == "flows" {
			share = "toUInt64(Received < (Start + 60) * 1000)"
		}
		list = append(list, share+" AS Whole_"+name)
	}
	return weighed(list[0], fmt.Sprintf(`WITH %s, arrayJoin(range(intDiv(Began, 60000), intDiv(Received, 60000) + 1)) * 60 AS Start
SELECT %s FROM %sflows
WHERE time >= toDateTime64(%s, 3, 'UTC') AND time < toDateTime64(%s + %d, 3, 'UTC') AND Began < %[5]s * 1000 AND Start >= %[4]s AND Start < %[5]s`,
		spread.Aliases, strings.Join(list, ", "), in.Database, in.From, in.To, spread.Longest/time.Second))
}

// rollup has a rollup's whole buckets, and takes from the finest one those that the range
// cuts, or in which sampling changed.
func (r Rule) rollup(in Range, t schemas.Table, columns map[string][]string) string {
	finest, size := schemas.Rollups()[0], int64(t.Bucket/time.Second)
	passed := dimensions(slices.DeleteFunc(slices.Clone(columns[t.Name]), func(c string) bool { return !slices.Contains(columns[finest.Name], c) }))
	read := func(from schemas.Table, where string) string {
		return fmt.Sprintf("SELECT time, toUInt32(%.0f) AS Width, %s, %s FROM %s%s WHERE %s",
			from.Bucket.Seconds(), passed, strings.Join(spread.Counters, ", "), in.Database, from.Name, where)
	}
	rows := read(finest, between(in.From, in.To))
	if t != finest {
		whole := between(fmt.Sprintf("intDiv(%s + %d - 1, %[2]d) * %[2]d", in.From, size), fmt.Sprintf("intDiv(%s, %d) * %[2]d", in.To, size)) +
			" AND NOT (toStartOfHour(time) IN Refinement.3 AND time >= FirstMinute)"
		rows += " AND NOT (" + whole + ")\nUNION ALL\n" + read(t, whole)
	}
	list := []string{passed, fmt.Sprintf("intDiv(toUInt32(time), %d) * %[1]d AS Start", size), r.Weight("toUInt32(time)", "Width") + " AS Weight"}
	for _, name := range spread.Counters {
		list = append(list, "toUInt64("+name+") AS Whole_"+name)
	}
	return weighed(passed, fmt.Sprintf("SELECT %s FROM %s", strings.Join(list, ", "), nested(rows)))
}

// coverage has a row for each exporter and minute in which it was heard. Where
// flows_1m has expired, it goes by flows_5m.
func coverage(r, asked Range) string {
	buckets := Buckets(r.Database+"flows_1m", 60, between(asked.From, asked.To)) + "\nUNION ALL\n" +
		Buckets(r.Database+"flows_5m", 300, between(asked.From, fmt.Sprintf("intDiv(least(%s, FirstMinute), 300) * 300", asked.To)))
	return fmt.Sprintf(`SELECT DISTINCT exporter, toDateTime(Minute, 'UTC') AS time, least(60, toInt64(now()) + 1 - Minute) AS seconds FROM %s
ARRAY JOIN range(if(Since - %s <= Pause, %[2]s, Since), if(%[3]s - Until <= Pause, %[3]s, Until), 60) AS Minute
WHERE Minute < %s`, nested(Runs(buckets)), asked.From, asked.To, r.To)
}
