package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Count says which sightings of the same traffic count.
type Count string

// The ways of counting.
const (
	Auto     Count = "auto"     // whichever of the next three answers the question
	Entering Count = "entering" // once, where it enters the network
	In       Count = "in"       // once at each router, on the link by which it arrives
	Out      Count = "out"      // once at each router, on the link by which it leaves
	Leaving  Count = "leaving"  // once, where it leaves the network
	All      Count = "all"
)

func (c Count) side() counting.Side {
	if c == Out || c == Leaving {
		return counting.Out
	}
	return counting.In
}

func (c Count) network() bool { return c == Entering || c == Leaving }

// names reports whether t groups or filters by a column whose name starts so.
func (t Traffic) names(prefix string) bool {
	return slices.ContainsFunc(slices.Concat(columnNames(t.By), t.Filter.Columns(), t.tenantScope.Columns(), []string{t.Unit.interfaceColumn()}),
		func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// perExporter reports whether each of t's groups is the traffic of one exporter.
func (t Traffic) perExporter() bool {
	return slices.ContainsFunc([]string{"exporter", "exporter_name"}, func(name string) bool {
		return slices.Contains(columnNames(t.By), name) || t.Filter.Fixes(name) || t.tenantScope.Fixes(name)
	})
}

// local reports whether t is about some links or routers, and not about the whole network.
func (t Traffic) local() bool { return t.names("in_if") || t.names("out_if") || t.names("exporter") }

// resolvedCount lets a link answer a question about itself. With links on both
// sides it takes the input, since an egress record is likelier to lack the other.
// A tenant's scope decides only what the question leaves open.
func (t Traffic) resolvedCount() Count {
	asked := t
	if asked.tenantScope = (filter.Filter{}); asked.names("in_if") || asked.names("out_if") {
		t = asked
	}
	switch {
	case t.Count != Auto && t.Count != "":
		return t.Count
	case t.names("in_if"):
		return In
	case t.names("out_if"):
		return Out
	case t.perExporter():
		return In
	}
	return Entering
}

// countingRange is a period for package counting.
func (j *job) countingRange(p Period) counting.Range {
	return counting.Range{From: j.number(p.From), To: j.number(p.To)}
}

// verdicts is what a period's other records are worth, seen from one side.
type verdicts struct {
	link, core counting.Verdict
	unnamed    bool
	timed      bool     // they depend on a record's time
	changed    []uint32 // the hours in which they change, in order
}

type sidePeriod struct {
	counting.Side
	Period
	network bool
}

// rule returns the rule that counts t's traffic once, and the verdicts in it.
func (j *job) rule(ctx context.Context, t Traffic) (rule counting.Rule, v verdicts, err error) {
	side := t.Count.side()
	asked := sidePeriod{side, t.Period, t.Count.network()}
	v, done := j.verdicts[asked]
	if !done {
		if v, err = j.judge(ctx, asked); err != nil {
			return rule, v, err
		}
		j.verdicts[asked] = v
	}
	return counting.Rule{
		Side: side, Network: t.Count.network(), FarEdge: !t.names(side.Near),
		Forwarded: (side == counting.Out || t.names("out_if")) && !t.names("forwarding_status"),
		Link:      v.link, Core: v.core, Unnamed: v.unnamed,
	}, v, nil
}

// maxExceptions is the most hours of keys that a statement lists. With more, it looks them up.
const maxExceptions = 5000

// judge finds the simplest verdicts that are right for a period. Most networks
// sample one way throughout, and their queries then need no columns for it.
func (j *job) judge(ctx context.Context, asked sidePeriod) (v verdicts, err error) {
	side, p := asked.Side, asked.Period
	v.link, v.core = counting.Always(true), counting.Always(false)
	// With only ingress records, all of them count on their links. Where the
	// network's traffic leaves depends on more, unless all name a port at the edge.
	columns, doubtful := "direction", "direction = 'egress'"
	if side == counting.Out && asked.network {
		columns, doubtful = columns+", out_if, out_if_boundary", doubtful+" OR out_if = 0 OR out_if_boundary = 'internal'"
	}
	var found bool
	err = j.lookUpShared(ctx, fmt.Sprintf("SELECT toBool(count()) FROM (SELECT %s FROM flows_1h WHERE %s GROUP BY %[1]s) WHERE %[3]s",
		columns, j.during(Period{floor(p.From, hour), p.To}), doubtful), func() {}, &found)
	if err != nil || !found {
		return v, err
	}
	var keys, exceptions, changes string
	var tooMany bool
	var counted, duplicate []uint16
	r := j.countingRange(p)
	err = j.lookUpShared(ctx, fmt.Sprintf("SELECT toString(Keys), CAST(Counted AS Array(UInt16)), CAST(Duplicate AS Array(UInt16)), toString(arraySlice(Exceptions, 1, %d)), "+
		"toBool(length(Exceptions) > %[1]d), toString(Changes) FROM %s", maxExceptions, nested(side.Summary(r))),
		func() {}, &keys, &counted, &duplicate, &exceptions, &tooMany, &changes)
	if err != nil {
		return v, err
	}
	v.timed = exceptions != "[]"
	has := func(list []uint16, kinds ...counting.Kind) bool {
		return slices.ContainsFunc(list, func(k uint16) bool { return slices.Contains(kinds, counting.Kind(k)) })
	}
	verdict := func(kinds ...counting.Kind) counting.Verdict {
		switch some := has(counted, kinds...); {
		case !some || !has(duplicate, kinds...):
			return counting.Always(some)
		case tooMany:
			return side.ByHour(r)
		case v.timed:
			return counting.ByKey(j.literal(keys, "Array(UInt64)")).Except(j.literal(exceptions, "Array(UInt64)"))
		}
		return counting.ByKey(j.literal(keys, "Array(UInt64)"))
	}
	v.link, v.core = verdict(counting.SameInterface, counting.SameRouter), verdict(counting.FromCore, counting.MaybeFromCore)
	v.unnamed = has(slices.Concat(counted, duplicate), counting.SameRouter)
	if changes == "[]" {
		return v, nil
	}
	return j.refine(ctx, v, side, changes, p)
}

// refine adds the verdicts on the minutes of hours in which sampling changed.
func (j *job) refine(ctx context.Context, v verdicts, side counting.Side, changes string, p Period) (verdicts, error) {
	var fine []schemas.Table
	for _, t := range schemas.Rollups() {
		if fine = append(fine, t); j.Oldest(t.Name, unix(j.now)).Unix() <= p.From-hour {
			break
		}
	}
	var ids, shares string
	err := j.lookUpShared(ctx, "SELECT toString(Ids), toString(Shares), Hours FROM "+nested(side.Shares("", j.literal(changes, counting.ChangesType), fine)),
		func() {}, &ids, &shares, &v.changed)
	if err == nil && ids != "[0]" {
		ids, shares = j.literal(ids, "Array(UInt64)"), j.literal(shares, "Array(Float64)")
		v.link, v.core, v.timed = v.link.Refined(ids, shares), v.core.Refined(ids, shares), true
	}
	return v, err
}
