package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Count says which sightings of the same traffic count.
type Count string

// The ways of counting.
const (
	Entering Count = "entering" // where it enters the network
	Leaving  Count = "leaving"  // where it leaves
	All      Count = "all"
)

// Unit is what a rate measures.
type Unit string

// The units.
const (
	Bits       Unit = "bits"
	Packets    Unit = "packets"
	Flows      Unit = "flows"
	InPercent  Unit = "in_percent"  // of the input interfaces' speed
	OutPercent Unit = "out_percent" // of the output interfaces' speed
)

// interfaceColumn names the interface whose speed the unit is a share of, if any.
func (u Unit) interfaceColumn() string {
	return map[Unit]string{InPercent: "in_if", OutPercent: "out_if"}[u]
}

// perAmount is how many of the unit one Amount is.
func (u Unit) perAmount() float64 {
	if u == Packets || u == Flows {
		return 1
	}
	return 8
}

// Traffic selects flows, and says how to group and measure them.
type Traffic struct {
	Period
	Filter filter.Filter
	Count  Count
	By     []*schemas.Column
	Unit   Unit
	Spread bool // spread each flow over its duration
	Raw    bool // read no rollups
}

// longestFlow is the most seconds that a flow is spread over.
const longestFlow = hour

func (t Traffic) reverse(columns schemas.Columns) Traffic {
	t.Filter = t.Filter.Reverse(columns)
	t.Count = map[Count]Count{Entering: Leaving, Leaving: Entering, All: All}[t.Count]
	if t.Unit.interfaceColumn() != "" {
		t.Unit = map[Unit]Unit{InPercent: OutPercent, OutPercent: InPercent}[t.Unit]
	}
	t.By = slices.Clone(t.By)
	for i, c := range t.By {
		t.By[i] = filter.Opposite(c, columns)
	}
	return t
}

// tablesFor returns the tables that have every column that t needs.
func (j *job) tablesFor(t Traffic) tables {
	all := j.tables(j.now)
	if t.Raw || t.Spread || !t.Filter.InRollups() || slices.ContainsFunc(t.By, func(c *schemas.Column) bool { return !c.Rollup }) {
		if t.From < all.rawOnly().oldest() {
			j.note("This needs single flows, which are kept only back to %s UTC. Earlier traffic is missing.",
				unix(all.rawOnly().oldest()).Format(time.DateTime))
		}
		return all.rawOnly()
	}
	return all
}

// source is sources as one statement.
func (j *job) source(t Traffic, step int64) string { return union(j.sources(t, step)) }

func union(statements []string) string { return strings.Join(statements, "\nUNION ALL\n") }

// sources returns a statement for each table, with a row for each flow or rollup
// row of t. Its columns are Time in Unix seconds, Key1 and on for t.By, and
// Amount, in bytes, packets or flows. For a percentage it also has Interface and
// Speed.
//
// ClickHouse answers from a rollup's projection only if that table's rows are
// grouped before any union, and Amount is summed as it is.
func (j *job) sources(t Traffic, step int64) []string {
	var keys string
	for i, c := range t.By {
		keys += fmt.Sprintf("%s AS Key%d, ", filter.Identifier(c.Name), i+1)
	}
	where := j.conditions(t)
	if name := t.Unit.interfaceColumn(); name != "" {
		keys += fmt.Sprintf("cityHash64(site, exporter, %s) AS Interface, %[1]s_speed AS Speed, ", name)
		where += " AND " + name + "_speed > 0"
	}
	// Both ends of the range share a statement, since planning one takes longer than reading an end.
	var read []table
	periods := map[table][]string{}
	for _, p := range j.tablesFor(t).cover(t.Period, step) {
		j.Tables = appendNew(j.Tables, p.name)
		if t.Spread {
			return []string{j.spread(t, step, keys, where)}
		}
		read, periods[p.table] = appendNew(read, p.table), append(periods[p.table], j.during(p.Period))
	}
	var statements []string
	for _, from := range read {
		statements = append(statements, fmt.Sprintf("SELECT toUnixTimestamp(time) AS Time, %s%s AS Amount FROM %s\nWHERE (%s)%s",
			keys, amount(t.Unit, from.grain == 1), from.name, strings.Join(periods[from], " OR "), where))
	}
	return statements
}

func amount(unit Unit, raw bool) string {
	switch {
	case unit == Flows && raw:
		return "toUInt64(1)"
	case unit == Flows:
		return "flows"
	}
	counter := "bytes"
	if unit == Packets {
		counter = "packets"
	}
	if raw {
		counter += " * sampling_rate"
	}
	return counter
}

// spread is source for flows that are shared out evenly over their duration. A
// flow ends when it was received, so a router's wrong clock moves nothing.
func (j *job) spread(t Traffic, step int64, keys, where string) string {
	slice := "0 AS Time, Until - Since AS Overlap"
	if step > 0 {
		slice = fmt.Sprintf(`%s AS Step,
  arrayJoin(range(intDiv(Since, Step * 1000), intDiv(Until - 1, Step * 1000) + 1)) * Step AS Time,
  least(Until, (Time + Step) * 1000) - greatest(Since, Time * 1000) AS Overlap`, "toInt64("+j.number(step)+")")
	}
	return fmt.Sprintf(`WITH toUnixTimestamp64Milli(time) AS Received,
  if(toUnixTimestamp64Milli(flow_start) = 0, 0, dateDiff('millisecond', flow_start, flow_end)) AS Duration,
  Received - least(greatest(Duration, 0), %d) AS Began, greatest(Received, Began + 1) AS Ended,
  greatest(Began, toInt64(%s) * 1000) AS Since, least(Ended, toInt64(%s) * 1000) AS Until,
  %s
SELECT Time, %s%s * (Overlap / (Ended - Began)) AS Amount FROM flows
WHERE %s AND Since < Until%s`,
		longestFlow*1000, j.number(t.From), j.number(t.To), slice,
		keys, amount(t.Unit, true), j.during(Period{t.From, t.To + longestFlow}), where)
}

// conditions returns what selects t's flows apart from time, each part after an AND.
func (j *job) conditions(t Traffic) string {
	where := j.countOnce(t)
	if len(t.Filter.Columns()) > 0 {
		where += " AND " + t.Filter.SQL(&j.params)
	}
	return where
}
