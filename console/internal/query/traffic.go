package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/filter"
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
	all := j.Retention.tables(j.now)
	if t.Raw || t.Spread || !t.Filter.InRollups() || slices.ContainsFunc(t.By, func(c *schemas.Column) bool { return !c.Rollup }) {
		if t.From < all.rawOnly().oldest() {
			j.note("This needs single flows, which are kept only back to %s UTC. Earlier traffic is missing.",
				unix(all.rawOnly().oldest()).Format(time.DateTime))
		}
		return all.rawOnly()
	}
	return all
}

// source returns a statement with a row for each flow or rollup row of t. Its
// columns are Time in Unix seconds, Key1 and on for t.By, and Amount. For a
// percentage it also has Interface and Speed.
func (j *job) source(t Traffic, step int64) string {
	var keys string
	for i, c := range t.By {
		keys += fmt.Sprintf("%s AS Key%d, ", filter.Identifier(c.Name), i+1)
	}
	where := j.conditions(t)
	if name := t.Unit.interfaceColumn(); name != "" {
		keys += fmt.Sprintf("cityHash64(site, exporter, %s) AS Interface, %[1]s_speed AS Speed, ", name)
		where += " AND " + name + "_speed > 0"
	}
	var parts []string
	for _, p := range j.tablesFor(t).cover(t.Period, step) {
		j.Tables = appendNew(j.Tables, p.name)
		if t.Spread {
			return j.spread(t, step, keys, where)
		}
		parts = append(parts, fmt.Sprintf("SELECT toUnixTimestamp(time) AS Time, %s%s AS Amount FROM %s\nWHERE %s%s",
			keys, amount(t.Unit, p.grain == 1), p.name, j.during(p.Period), where))
	}
	return strings.Join(parts, "\nUNION ALL\n")
}

func amount(unit Unit, raw bool) string {
	switch {
	case unit == Flows && raw:
		return "toUInt64(1)"
	case unit == Flows:
		return "flows"
	}
	counter := "bytes * 8"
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

// sightings says in which ways a period's traffic may have been seen twice.
type sightings struct {
	bothDirections bool // there are records of ingress and of egress sampling
	period         Period
}

// edge names the interface and the sampling direction at which a way of counting looks.
func (c Count) edge() (column, direction, other string) {
	if c == Leaving {
		return "out_if", "egress", "ingress"
	}
	return "in_if", "ingress", "egress"
}

// survey prepares countOnce for a period, and notes where that cannot be exact.
func (j *job) survey(ctx context.Context, p Period, count Count) error {
	if count == All {
		return nil
	}
	side, _, _ := count.edge()
	j.seen.period = Period{floor(p.From, hour), p.To}
	rows := " FROM flows_1h WHERE " + j.during(j.seen.period)
	var unsure bool
	err := j.lookUp(ctx, "SELECT toBool(max("+side+"_boundary = '')), toBool(max(direction = 'ingress') AND max(direction = 'egress'))"+rows,
		func() {}, &unsure, &j.seen.bothDirections)
	if err == nil && unsure { // addresses cost several times as much to read, so only now
		err = j.lookUp(ctx, "SELECT toBool(min(exporter) != max(exporter))"+rows, func() {}, &unsure)
	}
	if unsure {
		j.note("Some interfaces have no boundary, so traffic that crosses two routers may be counted twice. " +
			"Mark the links between your routers as internal, with an interface classifier.")
	}
	return err
}

// countOnce leaves out the further sightings of traffic: those on links between
// our own routers, and a router's second record of a packet that it sampled
// both coming and going. An interface with no boundary counts as an edge, so
// that no traffic is hidden.
func (j *job) countOnce(t Traffic) string {
	if t.Count == All {
		return ""
	}
	side, direction, other := t.Count.edge()
	where := " AND " + side + "_boundary != 'internal'"
	if j.seen.bothDirections {
		// Hour by hour, because an interface's sampling can be set up anew within a range.
		const thatHour = "intDiv(toUnixTimestamp(time), 3600)"
		read := j.seen.period
		if t.Spread {
			read.To += longestFlow
		}
		where += fmt.Sprintf("\n  AND NOT (direction = '%s' AND (%s) IN (SELECT %[2]s FROM flows_1h WHERE %s AND direction = '%s'))",
			other, thatHour+", site, exporter, "+side, j.during(read), direction)
	}
	return where
}
