package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Unsampled is an interface that is not sampled in a direction, so that a question's traffic can pass unseen.
type Unsampled struct {
	Exporter  string `json:"exporter" doc:"Its name, or its address if it has none."`
	Interface string `json:"interface" doc:"Its name, or its index if it has none."`
	Direction string `json:"direction" enum:"ingress,egress"`
}

type portID struct {
	site, exporter string
	index          uint32
}

// port is an interface, as the flows that name it show it.
type port struct {
	portID
	internal, unclassified bool
	sampled, namesOpposite [2]bool // at ingress and at egress
	records, lastHour      int64
}

var directions = [2]string{"ingress", "egress"}

// ports lists the interfaces of the last day of t's period, the busiest first.
func (j *job) ports(ctx context.Context, t Traffic) ([]port, error) {
	// Hours cannot tell how sampling stands at the end, if it has only just changed.
	p, fine := Period{max(t.From, t.To-day), t.To}, false
	if n := len(t.changed); n > 0 && int64(t.changed[n-1]) >= t.To-2*hour && j.tables(j.now).grain(t.To-2*hour) <= minute {
		p.From, fine = max(t.From, t.To-2*hour), true
	}
	if found, done := j.portLists[p]; done {
		return found, nil
	}
	var all []port
	var one port
	err := j.lookUpShared(ctx, counting.Ports(j.countingRange(p), fine), func() { all = append(all, one) },
		&one.site, &one.exporter, &one.index, &one.internal, &one.unclassified, &one.sampled[0], &one.sampled[1],
		&one.namesOpposite[0], &one.namesOpposite[1], &one.records, &one.lastHour)
	j.portLists[p] = all
	return all, err
}

// blindSpot is a way through a router on which no sampler would tell a question's traffic.
type blindSpot struct {
	near port   // on the side that counts
	far  []port // a few of them
}

// blindSpots finds the blind spots for a counting rule. A port need not be sampled
// itself if the port on the far side is, and the far port's records name it.
func blindSpots(ports []port, count Count) (spots []blindSpot) {
	near, far := 0, 1
	if count.side() == counting.Out {
		near, far = far, near
	}
	ports = slices.DeleteFunc(slices.Clone(ports), func(p port) bool { return p.index == 0 })
	if count.network() && !slices.ContainsFunc(ports, func(p port) bool { return !p.internal && (p.sampled[near] || !p.sampled[far]) }) {
		return nil // all of it counts at the opposite edge
	}
	needsName := !count.network() || slices.ContainsFunc(ports, func(p port) bool { return p.internal })
	blind := map[portID][]port{} // by router
	for _, p := range ports {
		if router := (portID{p.site, p.exporter, 0}); !p.sampled[far] || needsName && !p.namesOpposite[far] {
			blind[router] = append(blind[router], p)
		}
	}
	for _, p := range ports {
		if p.sampled[near] || p.internal && count.network() {
			continue
		}
		others := blind[portID{p.site, p.exporter, 0}]
		others = slices.DeleteFunc(slices.Clone(others[:min(len(others), maxListed+1)]), func(o port) bool { return o.index == p.index })
		if len(others) > 0 {
			spots = append(spots, blindSpot{p, others})
		}
	}
	return spots
}

// label is what a port is called, and whether a filter can select it.
type label struct {
	exporter, name string
	selected       bool
}

// maxHours bounds the hours that labels reads.
const maxHours = 6

// labels reads each port's columns in the last hour that names it, on either side
// of a flow. It holds them against what t's filter says of routers and of links on its side.
func (j *job) labels(ctx context.Context, t Traffic, ports []port) (map[portID]label, error) {
	var hours []int64
	for _, p := range ports {
		if len(hours) < maxHours {
			hours = listset.Add(hours, p.lastHour)
		}
	}
	var during []string
	for _, h := range hours {
		during = append(during, j.during(Period{h, h + hour}))
	}
	side := t.Count.side()
	describes := func(c *schemas.Column) bool {
		return c.Rollup && (c.Name == "site" || strings.HasPrefix(c.Name, "exporter") || strings.HasPrefix(c.Name, side.Near))
	}
	var sides []string
	for _, from := range []string{side.Near, side.Far} {
		var list []string
		for _, c := range builtIn {
			if describes(&c) {
				list = append(list, fmt.Sprintf("f.%s AS %s", filter.Identifier(strings.Replace(c.Name, side.Near, from, 1)), filter.Identifier(c.Name)))
			}
		}
		sides = append(sides, fmt.Sprintf("SELECT DISTINCT %s FROM flows_1h AS f WHERE %s", strings.Join(list, ", "), strings.Join(during, " OR ")))
	}
	asked := t.Filter
	if j.tenant != nil { // or the answer would tell whether any port has a name
		asked = j.tenant.scope
	}
	selected := asked.Possible(&j.params, func(c *schemas.Column) bool { return builtIn.Find(c.Name) != nil && describes(c) })
	found := map[portID]label{}
	var id portID
	var l label
	err := j.lookUpShared(ctx, fmt.Sprintf("SELECT toString(site), toString(exporter), %s, toString(max(exporter_name)), toString(max(%[1]s_name)), toBool(max(%s)) "+
		"FROM %s GROUP BY site, exporter, %[1]s", side.Near, selected, nested(union(sides))),
		func() { found[id] = l }, &id.site, &id.exporter, &id.index, &l.exporter, &l.name, &l.selected)
	return found, err
}

// scope is what the interfaces say about a question.
type scope struct {
	exporters []string // that can have its traffic
	blind     bool     // some of its traffic may be in no flow
}

// inspect finds a question's scope, and notes what its figures may lack. Carriers
// are the exporters that had its traffic, if it is local. The argument zero says that the answer has a figure of zero.
func (j *job) inspect(ctx context.Context, t Traffic, carriers []string, zero bool) (s scope, err error) {
	if s.exporters = carriers; !t.local() {
		s.exporters = t.coverage.exporters()
	}
	ports, err := j.ports(ctx, t)
	if err != nil {
		return s, err
	}
	var spots []blindSpot
	if t.Count != All {
		spots = blindSpots(ports, t.Count)
	}
	if !zero && t.Count.network() { // a port that few flows name may simply be quiet
		spots = slices.DeleteFunc(spots, func(b blindSpot) bool { return b.near.records < counting.Significant })
	}
	if len(ports) > 0 && (len(spots) > 0 || len(s.exporters) == 0) {
		labels, err := j.labels(ctx, t, ports)
		if err != nil {
			return s, err
		}
		for _, p := range ports {
			if len(carriers) == 0 && t.local() && labels[p.portID].selected && !slices.Contains(s.exporters, p.exporter) {
				s.exporters = append(s.exporters, p.exporter)
			}
		}
		spots = slices.DeleteFunc(spots, func(b blindSpot) bool { return !labels[b.near.portID].selected })
		s.blind = len(spots) > 0
		j.noteBlindSpots(t.Count, spots, labels)
	}
	if len(s.exporters) == 0 && len(ports) > 0 {
		j.note("No flow in this range names such an interface or exporter, so its traffic is unknown. Check the filter, and that it is sampled.")
	} else {
		j.noteSilence(t, s.exporters)
	}
	if t.Count.network() && unclassified(ports) && j.tenant == nil {
		j.note("Some interfaces have no boundary, so traffic that crosses two routers may be counted twice. " +
			"Mark the links between your routers as internal, with an interface classifier.")
	}
	if !t.Count.network() && t.Count != All && len(t.By) > 0 && len(carriers) > 1 && !t.Filter.Fixes(t.Count.side().Near+"_boundary") &&
		slices.ContainsFunc(ports, func(p port) bool { return p.internal }) {
		j.note("Each link and router counts all that passes it, so the total has a packet once for each router in it.")
	}
	return s, nil
}

// unclassified reports whether an interface with no boundary could lead to another exporter.
func unclassified(ports []port) bool {
	return slices.ContainsFunc(ports, func(p port) bool { return p.exporter != ports[0].exporter }) &&
		slices.ContainsFunc(ports, func(p port) bool {
			return p.unclassified && (p.index != 0 || !slices.ContainsFunc(ports, func(o port) bool { return o.exporter == p.exporter && o.index != 0 }))
		})
}

// maxUnsampled is the most blind spots that an answer lists.
const maxUnsampled = 100

func (j *job) noteBlindSpots(count Count, spots []blindSpot, labels map[portID]label) {
	if j.tenant != nil {
		if len(spots) > 0 {
			j.note("Some traffic may be missing, because not every link is sampled.")
		}
		return
	}
	var names [2][]string
	add := func(p port, direction int) {
		l := labels[p.portID]
		u := Unsampled{cmp.Or(l.exporter, address(p.exporter)), cmp.Or(l.name, fmt.Sprint(p.index)), directions[direction]}
		names[direction] = listset.Add(names[direction], portText(u.Exporter, l.name, p.index))
		j.Unsampled = listset.Add(j.Unsampled, u)
	}
	near := 0
	if count.side() == counting.Out {
		near = 1
	}
	for _, b := range spots[:min(len(spots), maxUnsampled)] {
		add(b.near, near)
		for _, p := range b.far {
			add(p, 1-near)
		}
	}
	if len(spots) > 0 {
		j.note("Some traffic may be missing, because no flow tells what enters at %s and leaves at %s. "+
			"Sample ingress on the former, or egress, with the input interface, on the latter.", listed(names[0]), listed(names[1]))
	}
}
