package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/spread"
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
	Spread bool // spread each flow over its duration, as the rollups do, even if they are not read
	Raw    bool // read no rollups
}

// longestFlow is the most seconds that a flow is spread over.
const longestFlow = int64(spread.Longest / time.Second)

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
	if t.Raw || !t.Filter.InRollups() || slices.ContainsFunc(t.By, func(c *schemas.Column) bool { return !c.Rollup }) {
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
	usable, periods := j.tablesFor(t), map[table][]Period{}
	for _, p := range usable.cover(t.Period, step) {
		j.Tables = appendNew(j.Tables, p.name)
		read, periods[p.table] = appendNew(read, p.table), append(periods[p.table], p.Period)
	}
	var statements []string
	for _, from := range read {
		// Beside a rollup, a whole flow would count bytes that the rollup has in an earlier bucket.
		if from.grain == 1 && t.Unit != Flows && (t.Spread || len(usable) > 1) {
			statements = append(statements, j.spread(t, periods[from], step, keys, where))
			continue
		}
		var during []string
		for _, p := range periods[from] {
			during = append(during, j.during(p))
		}
		statements = append(statements, fmt.Sprintf("SELECT toUnixTimestamp(time) AS Time, %s%s AS Amount FROM %s\nWHERE (%s)%s",
			keys, amount(t.Unit, from.grain == 1), from.name, strings.Join(during, " OR "), where))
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

// spread is source for periods of the raw table, with each flow shared out over its
// duration as in the rollups.
func (j *job) spread(t Traffic, periods []Period, step int64, keys, where string) string {
	milliseconds := func(seconds int64) string { return "toInt64(" + j.number(seconds) + ") * 1000" }
	var bounds, carried []string
	for _, p := range periods {
		bounds = append(bounds, fmt.Sprintf("(%s, %s)", milliseconds(p.From), milliseconds(p.To)))
		carried = append(carried, fmt.Sprintf("%s AND Began < %s", j.during(Period{p.From, p.To + longestFlow}), milliseconds(p.To)))
	}
	slice := "intDiv(Bounds.1, 1000) AS Start, Bounds.1 AS Since, Bounds.2 AS Until"
	if step > 0 {
		slice = milliseconds(step) + ` AS Step,
  arrayJoin(range(intDiv(greatest(Began, Bounds.1), Step), intDiv(least(Received, Bounds.2 - 1), Step) + 1)) * Step AS Bucket,
  intDiv(Bucket, 1000) AS Start, greatest(Bounds.1, Bucket) AS Since, least(Bounds.2, Bucket + Step) AS Until`
	}
	return fmt.Sprintf(`WITH %s,
  arrayJoin([%s]) AS Bounds,
  %s,
  %s AS Total, %s AS Before, %s AS After
SELECT toUInt32(Start) AS Time, %s%s AS Amount FROM flows
WHERE (%s) AND Before < After%s`,
		spread.Aliases, strings.Join(bounds, ", "), slice, amount(t.Unit, true), spread.Progress("Since"), spread.Progress("Until"),
		keys, spread.Share("Total", "Before", "After"), strings.Join(carried, " OR "), where)
}

// conditions returns what selects t's flows apart from time, each part after an AND.
func (j *job) conditions(t Traffic) string {
	where := j.countOnce(t)
	if len(t.Filter.Columns()) > 0 {
		where += " AND " + t.Filter.SQL(&j.params)
	}
	return where
}
