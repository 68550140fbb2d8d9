package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// Traffic selects flows, and says how to group and measure them.
type Traffic struct {
	Period
	Filter    filter.Filter
	Count     Count
	By        []*schemas.Column
	Unit      Unit
	Rank      Rank
	AtReceipt bool // count each flow when it was received, and do not spread it; this reads no rollups
	Raw       bool // read no rollups

	// Set by prepare:
	tenantScope filter.Filter
	rule        counting.Rule
	verdicts
	read     Period   // the part of Period that is kept and complete
	coverage coverage // of Period

	also []Unit // sources gives these as Amount2 and on
}

// longestFlow is the most seconds that a flow is spread over.
const longestFlow = int64(spread.Longest / time.Second)

func (t Traffic) reverse(columns schemas.Columns) Traffic {
	t.Filter = t.Filter.Reverse(columns)
	if opposite, has := map[Count]Count{Entering: Leaving, Leaving: Entering, In: Out, Out: In}[t.Count]; has {
		t.Count = opposite
	}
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
	if t.Raw || t.AtReceipt || !t.Filter.InRollups() || !j.tenantScope().InRollups() || slices.ContainsFunc(t.By, func(c *schemas.Column) bool { return !c.Rollup }) {
		if t.From < all.rawOnly().oldest() {
			j.note("This needs single flows, which are kept only back to %s UTC. Earlier traffic is unknown.",
				unix(all.rawOnly().oldest()).Format(time.DateTime))
		}
		return all.rawOnly()
	}
	return all
}

// prepareCounting chooses how t counts. It is all that a list of flows needs.
func (j *job) prepareCounting(ctx context.Context, t Traffic) (_ Traffic, err error) {
	for _, hint := range t.Filter.Hints() {
		j.note("%s", hint.Message)
	}
	t.tenantScope = j.tenantScope()
	if t.Count, t.read = t.resolvedCount(), t.Period; t.Count != All {
		t.rule, t.verdicts, err = j.rule(ctx, t)
	}
	return t, err
}

// prepare chooses how t counts, and finds the time that has data, for buckets of a step.
// Call it before passing t to sources.
func (j *job) prepare(ctx context.Context, t Traffic, step int64) (_ Traffic, err error) {
	if t, err = j.prepareCounting(ctx, t); err != nil {
		return t, err
	}
	if ts := j.tablesFor(t); len(ts) == 1 && ts.oldest() >= t.To {
		return t, nil
	} else if len(ts) == 1 {
		t.read.From = max(t.From, ts.oldest())
	}
	if t.coverage, err = j.cover(ctx, t.Period, step); err != nil {
		return t, err
	}
	t.read.To, err = j.completeUntil(ctx, t, t.heard())
	return t, err
}

// heard returns the time that t reads in which any exporter was heard.
func (t Traffic) heard() periods { return t.coverage.of(t.coverage.exporters(), t.read) }

// knownSeconds is the length of that time.
func (t Traffic) knownSeconds() int64 { return t.heard().within(t.read) }

// source is sources as one statement.
func (j *job) source(t Traffic, step int64) string { return union(j.sources(t, step)) }

// sources returns a statement for each table, with a row for each flow or rollup
// row of t. Its columns are Time in Unix seconds, Key1 and on for t.By, and
// Amount, in bytes, packets or flows. If t is local it also has Carrier, the
// exporter, and for a percentage Interface and Speed.
//
// ClickHouse answers from a rollup's projection only if that table's rows are
// grouped before any union, and Amount is summed as it is.
func (j *job) sources(t Traffic, step int64) []string {
	return j.sourcesOf(t, j.tablesFor(t).coverFinely(t.read, step, t.changed), step)
}

// sourcesOf is sources for some pieces of t.
func (j *job) sourcesOf(t Traffic, pieces []piece, step int64) []string {
	var keys, where string
	for i, c := range t.By {
		keys += fmt.Sprintf("%s AS Key%d, ", j.column(c), i+1)
	}
	if t.local() {
		keys += "exporter AS Carrier, "
	}
	if name := t.Unit.interfaceColumn(); name != "" {
		keys += fmt.Sprintf("cityHash64(site, exporter, %s) AS Interface, %[1]s_speed AS Speed, ", name)
		where = " AND " + j.column(builtIn.Find(name+"_speed")) + " > 0"
	}
	// Both ends of the range share a rollup's statement, since planning one takes longer than reading an end.
	var read []table
	parts := map[table][]Period{}
	for _, p := range pieces {
		j.Tables = listset.Add(j.Tables, p.name)
		read, parts[p.table] = listset.Add(read, p.table), append(parts[p.table], p.Period)
	}
	var statements []string
	for _, from := range read {
		if from.grain == 1 && !t.AtReceipt {
			for _, p := range parts[from] {
				statements = append(statements, j.spread(t, p, step, keys, where))
			}
			continue
		}
		var during []string
		for _, p := range parts[from] {
			during = append(during, j.during(p))
		}
		amounts := t.amounts(rowTime, from.grain, func(u Unit) string {
			switch {
			case from.grain > 1:
				return u.counter()
			case u == Flows:
				return "toUInt64(1)"
			}
			return u.counter() + " * sampling_rate"
		})
		statements = append(statements, fmt.Sprintf("SELECT %s AS Time, %s%s FROM %s\nWHERE (%s)%s%s",
			rowTime, keys, amounts, from.name, strings.Join(during, " OR "), where, j.conditionsAt(t, rowTime, from.grain)))
	}
	return statements
}

func (t Traffic) weight(time string, bucket int64) string {
	return t.rule.Weight(time, fmt.Sprint(max(bucket, minute)))
}

// amounts lists the Amount columns of a row with a time, in a table with some seconds to a bucket.
func (t Traffic) amounts(time string, bucket int64, counter func(Unit) string) string {
	var list []string
	for i, u := range append([]Unit{t.Unit}, t.also...) {
		amount, alias := counter(u), "Amount"
		if t.timed {
			amount = counting.Weigh(amount, "("+t.weight(time, bucket)+")")
		}
		if i > 0 {
			alias += fmt.Sprint(i + 1)
		}
		list = append(list, amount+" AS "+alias)
	}
	return strings.Join(list, ", ")
}

// spread is a source for a period of the raw table, with each flow shared out over its
// duration as in the rollups. As there, the flow itself counts when it was received.
func (j *job) spread(t Traffic, p Period, step int64, keys, where string) string {
	milliseconds := func(seconds int64) string { return "toInt64(" + j.number(seconds) + ") * 1000" }
	from, to := milliseconds(p.From), milliseconds(p.To)
	if t.timed { // each minute has its own verdict
		step = gcd(step, minute)
	}
	// Within one bucket, as a range's ragged end is, no flow needs cutting up.
	slice := fmt.Sprintf("materialize(%s) AS Start, %s AS Since, %s AS Until", j.number(p.From), from, to)
	if step > 0 && p.From/step != (p.To-1)/step {
		slice = fmt.Sprintf(`%s AS Step,
  arrayJoin(range(intDiv(greatest(Began, %s), Step), intDiv(least(Received, %s - 1), Step) + 1)) * Step AS Bucket,
  intDiv(Since, 1000) AS Start, greatest(%[2]s, Bucket) AS Since, least(%[3]s, Bucket + Step) AS Until`, milliseconds(step), from, to)
	}
	amounts := t.amounts("Start", 1, func(u Unit) string {
		if u == Flows {
			return "toUInt64(Received < Until)"
		}
		return spread.Share("("+u.counter()+" * sampling_rate)", "Before", "After")
	})
	return fmt.Sprintf(`WITH %s,
  %s,
  %s AS Before, %s AS After
SELECT toUInt32(Start) AS Time, %s%s FROM flows
WHERE %s AND Began < %s%s%s`,
		spread.Aliases, slice, spread.Progress("Since"), spread.Progress("Until"),
		keys, amounts, j.during(Period{p.From, p.To + longestFlow}), to, where, j.conditionsAt(t, "Start", 1))
}

// conditions returns what selects t's single flows apart from time, each part after an AND.
func (j *job) conditions(t Traffic) string { return j.conditionsAt(t, rowTime, 1) }

const rowTime = "toUnixTimestamp(time)"

// conditionsAt is conditions for a row with a time, in a table with some seconds to a
// bucket. Every statement that reads traffic for an answer has them.
func (j *job) conditionsAt(t Traffic, time string, bucket int64) (where string) {
	if t.Count != All {
		if weight := t.weight(time, bucket); t.timed {
			where = "\n  AND (" + weight + ") > 0"
		} else if weight != "1" {
			where = "\n  AND " + weight
		}
	}
	if len(t.Filter.Columns()) > 0 || j.tenant != nil {
		where += " AND " + j.selects(t.Filter)
	}
	return where
}

// beginTraffic starts the work on t, and returns t with the period that can be read.
func (e *Engine) beginTraffic(t Traffic, now time.Time) (*job, Traffic) {
	j := e.begin(t.Period, now)
	if widened := j.tablesFor(t).widen(t.Period); widened != t.Period {
		j.note("The range was widened to whole buckets, because finer data has expired.")
		t.Period, j.From, j.To = widened, unix(widened.From), unix(widened.To)
	}
	return j, t
}
