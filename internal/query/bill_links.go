package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
)

// sighting is one combination of values in a group's columns, such as an interface
// with its labels, and the time from its first traffic to its last.
type sighting struct {
	Period
	portID          // with no index, if the accounts name no interfaces
	values []string // of the group's columns
	kind   uint32   // the ifType, from counters
	hashes [2]uint64
}

// link is an interface, or a whole exporter, while it has an account's traffic.
type link struct {
	Period
	portID
	name, exporterName string
	kind               uint32
	last               int64 // the end of its last sighting
}

func (l *link) router() string { return cmp.Or(l.exporterName, address(l.exporter)) }
func (l *link) String() string { return portText(l.router(), l.name, l.index) }

// lookBack is how far before a period interfaces are looked for. It tells one
// that is idle, or whose router is silent, from one that is yet to be added.
const lookBack = 7 * day

func (g *billGroup) around() Period {
	return Period{max(floor(g.span.From, hour)-lookBack, 0), ceil(g.span.To, hour)}
}

func (g *billGroup) namesInterfaces() bool { return len(g.by) > 2 && g.by[2].Name == "in_if" }

// hashKeys is the SQL that makes one number of a source's keys. A column that is hashed by itself has only its dictionary hashed.
func hashKeys(n int) string {
	var keys []string
	for _, alias := range keyAliases(n) {
		keys = append(keys, "cityHash64("+alias+")")
	}
	return "cityHash64(" + strings.Join(keys, ", ") + ")"
}

func hashPort(exporter, index string) string { return "cityHash64(" + exporter + ") + " + index }

// sightings lists what the flows name, on either side. For a dormant exporter it looks back from when that was last heard.
// The hashes are of the exporter and interface, and of all columns.
func (g *billGroup) sightings(ctx context.Context, dormant map[string]int64) (seen []sighting, err error) {
	sides := g.traffic
	if g.ofPorts {
		sides[0] = Traffic{By: g.by, Count: All}
		sides[1] = sides[0].reverse(builtIn)
	}
	var keys, texts, sources []string
	for i, c := range g.by {
		keys, texts = append(keys, fmt.Sprint("Key", i+1)), append(texts, asText(c, fmt.Sprint("Key", i+1)))
	}
	add := func(read Period, where string) {
		for _, t := range sides {
			t.read, t.changed, t.also = read, nil, []Unit{Flows}
			for _, source := range g.sources(t, hour) { // a replay leaves rows that are empty, or that cancel out
				sources = append(sources, fmt.Sprintf("SELECT %s, min(Time) AS First, max(Time) AS Last FROM %s WHERE bitOr(Amount, Amount2) != 0%s GROUP BY %[1]s "+
					"HAVING sum(Amount + Amount2) != 0", strings.Join(keys, ", "), nested(source), where))
			}
		}
	}
	if add(g.around(), ""); len(dormant) > 0 {
		add(Period{max(slices.Min(slices.Collect(maps.Values(dormant)))-lookBack, 0), g.around().From},
			" AND toString(Key2) IN "+g.params.List("String", slices.Collect(maps.Keys(dormant))))
	}
	port := "0"
	if g.ofPorts {
		port = hashPort("Key2", "Key3")
	}
	var s sighting
	err = g.lookUp(ctx, fmt.Sprintf("SELECT [%s], toInt64(min(First)), toInt64(max(Last)) + %d, %s, %s FROM %s GROUP BY %s", strings.Join(texts, ", "), hour,
		"toUInt64("+port+")", hashKeys(len(keys)), nested(union(sources)), strings.Join(keys, ", ")),
		func() { seen = append(seen, g.identify(s)) }, &s.values, &s.From, &s.To, &s.hashes[0], &s.hashes[1])
	return slices.DeleteFunc(seen, func(s sighting) bool { return s.To <= dormant[s.exporter]-lookBack }), err
}

// identify reads which interface a sighting is of, and makes its values readable.
func (g *billGroup) identify(s sighting) sighting {
	s.site, s.exporter = s.values[0], s.values[1]
	if s.values[1] = address(s.exporter); g.namesInterfaces() {
		index, _ := strconv.ParseUint(s.values[2], 10, 32) // it was a number
		s.index = uint32(index)
	}
	return s
}

// counterColumn is the column of interface_counters for one of flows, or empty if it has none.
func counterColumn(name string) string {
	switch {
	case name == "in_if":
		return "if_index"
	case strings.HasPrefix(name, "in_if"):
		return name[len("in_"):]
	case name == "site" || name == "exporter" || name == "exporter_name":
		return name
	}
	return ""
}

// counterSightings lists the interfaces that have counters.
func (g *billGroup) counterSightings(ctx context.Context) (seen []sighting, err error) {
	var keys, texts []string
	for _, c := range g.by {
		if name := counterColumn(c.Name); name == "" {
			texts = append(texts, "''")
		} else {
			keys, texts = append(keys, name), append(texts, asText(c, name))
		}
	}
	var s sighting
	err = g.lookUp(ctx, fmt.Sprintf("SELECT [%s], toInt64(min(time)), toInt64(max(time)) + %d, max(if_type) FROM interface_counters WHERE %s GROUP BY %s",
		strings.Join(texts, ", "), billing.Step, g.during(g.around()), strings.Join(keys, ", ")),
		func() { seen = append(seen, g.identify(s)) }, &s.values, &s.From, &s.To, &s.kind)
	return seen, err
}

// declaredSightings lists the interfaces that the config gives to the exporters that were heard.
func (g *billGroup) declaredSightings(heard coverage) (seen []sighting) {
	exporters := heard.exporters()
	for _, declared := range g.biller.Declared {
		subnet, _ := netip.ParsePrefix(declared["exporter"]) // none covers all
		for _, exporter := range exporters {
			if addr, _ := netip.ParseAddr(exporter); subnet.IsValid() && !subnet.Contains(addr.Unmap()) {
				continue
			}
			s := sighting{Period: g.around()}
			for _, c := range g.by {
				s.values = append(s.values, declared[c.Name])
			}
			s.values[1] = exporter
			seen = append(seen, g.identify(s))
		}
	}
	return seen
}

// matcher finds an account's sightings and links.
type matcher struct {
	*billGroup
	all    []sighting
	rows   *filter.Rows
	sites  []string
	ofPort map[portID][]int
	latest map[string]int64 // the end of each exporter's last sighting
}

func (g *billGroup) newMatcher(seen []sighting) *matcher {
	m := &matcher{billGroup: g, all: seen, ofPort: map[portID][]int{}, latest: map[string]int64{}}
	rows := make([][]string, len(seen))
	for i, s := range seen {
		rows[i], m.ofPort[s.portID], m.latest[s.exporter] = s.values, append(m.ofPort[s.portID], i), max(m.latest[s.exporter], s.To)
		m.sites = listset.Add(m.sites, s.site)
	}
	m.rows = filter.NewRows(columnNames(g.by), rows)
	return m
}

// match returns an account's sightings, and its links. A link lasts from when it is first seen
// until its interface goes on under labels that are not the account's. Silence does not end it.
func (m *matcher) match(d *draft) (matched []int, links []*link) {
	f := d.filter
	if len(m.filter.Columns()) > 0 { // ClickHouse has applied it
		f = filter.Filter{}
	}
	byID := map[portID]*link{}
	matched = m.rows.Match(f)
	for _, i := range matched {
		s := m.all[i]
		l := byID[s.portID]
		if l == nil {
			l = &link{Period: Period{s.From, math.MaxInt64}, portID: s.portID}
			byID[s.portID], links = l, append(links, l)
		}
		if l.From, l.kind = min(l.From, s.From), max(l.kind, s.kind); s.To > l.last && m.namesInterfaces() {
			l.name, l.exporterName = s.values[3], s.values[4]
		}
		l.last = max(l.last, s.To)
	}
	for _, l := range links {
		if m.ofPorts && slices.ContainsFunc(m.ofPort[l.portID], func(i int) bool { return m.all[i].To > l.last }) {
			l.To = l.last
		}
	}
	return matched, links
}

// inPeriod drops the links that have no part in the account's period.
func (d *draft) inPeriod(links []*link) []*link {
	return slices.DeleteFunc(links, func(l *link) bool { return l.To <= d.read.From || l.From >= d.read.To && l.To != math.MaxInt64 })
}

// relabelled names those of some links that had traffic in the account's period apart from the sightings that it matched.
func (m *matcher) relabelled(d *draft, links []*link, matched []int) (names []string) {
	for _, l := range links {
		if slices.ContainsFunc(m.ofPort[l.portID], func(i int) bool {
			_, own := slices.BinarySearch(matched, i)
			return !own && billing.Period(m.all[i].Period).Overlaps(d.read)
		}) {
			names = append(names, l.String())
		}
	}
	return slices.Sorted(slices.Values(names))
}

// findLinks finds each account's links: in flows, or else in counters, or else in the config.
func (g *billGroup) findLinks(ctx context.Context, r *exporterRecord) (err error) {
	if g.seen, err = g.sightings(ctx, r.dormant); err != nil {
		return err
	}
	g.matches = make([][]int, len(g.seen))
	inFlows := g.newMatcher(g.seen)
	trunks, err := inFlows.readTrunks(ctx)
	if err != nil {
		return err
	}
	var inCounters, inConfig *matcher
	for n, d := range g.drafts {
		matched, links := inFlows.match(d)
		for _, i := range matched {
			g.matches[i] = append(g.matches[i], n)
		}
		if d.links = d.inPeriod(links); g.ofPorts {
			inFlows.noteOtherTraffic(d, matched, trunks)
		}
		hasColumns := !slices.ContainsFunc(d.filter.Columns(), func(name string) bool { return counterColumn(name) == "" })
		if g.ofPorts && hasColumns && (len(d.links) == 0 || d.account.Source != billing.Flows) {
			if inCounters == nil {
				seen, err := g.counterSightings(ctx)
				if err != nil {
					return err
				}
				inCounters = g.newMatcher(seen)
			}
			_, links := inCounters.match(d)
			d.addCounted(links, inCounters.latest)
		}
		if g.ofPorts && len(d.links) == 0 {
			if inConfig == nil {
				inConfig = g.newMatcher(g.declaredSightings(r.heard))
			}
			_, d.links = inConfig.match(d)
			inFlows.refuseRelabelled(d)
		}
		for _, l := range d.links {
			if at, is := r.retired[l.exporter]; is {
				l.To = min(l.To, at)
			}
		}
		if d.unmatched = len(d.links) == 0; d.unmatched && len(r.heard.of(r.heard.exporters(), Period(d.read))) == 0 {
			d.fail("There is no data from %s to %s.", d.local(d.read.From), d.local(d.read.To))
		} else if d.unmatched {
			d.fail("Its filter, %s, matches no interface or network in this period or the week before. Check the names with weir top.", d.Terms.Filter)
		}
	}
	return nil
}

// noteOtherTraffic deals with what the account's links carried apart from the sightings that it matched.
func (m *matcher) noteOtherTraffic(d *draft, matched []int, ts trunks) {
	if names := ts.split(d, m.all, matched); len(names) > 0 {
		d.shareTrunks(names)
	} else if names := m.relabelled(d, d.links, matched); len(names) > 0 {
		d.note("Some traffic of %s is stored under labels that the filter does not match, and is not in this bill.", listed(names))
	}
}

// shareTrunks keeps the counters of some links out of the bill.
func (d *draft) shareTrunks(names []string) {
	const cause = "It has only a part of %s, such as a VLAN, and counters are of whole interfaces."
	if d.onTrunk = true; d.account.Source == billing.Flows {
		d.note(cause+" So it is not compared with them.", listed(names))
	} else {
		d.fail(cause+" Set its source to flows.", listed(names))
	}
}

// refuseRelabelled fails an account that only today's config knows, if its interfaces were not idle.
func (m *matcher) refuseRelabelled(d *draft) {
	var links []*link
	for _, l := range d.links {
		for _, site := range m.sites { // the config need not say it
			links = append(links, &link{portID: portID{site, l.exporter, l.index}, name: l.name, exporterName: l.exporterName})
		}
	}
	if names := m.relabelled(d, links, nil); len(names) > 0 {
		d.links = nil
		d.fail("The config gives it %s, but this period's flows were stored with other labels. "+
			"Name the interfaces by exporter and in_if, or label the flows anew with weir replay.", listed(names))
	}
}

// addCounted adds the links that counters name. A LAG and its members count the same packets, and often
// share a description. So on an exporter whose flows name some of the account's interfaces, only those count.
//
// An interface has been removed if its counters and flows end while its exporter's counters go on, until latest.
func (d *draft) addCounted(counted []*link, latest map[string]int64) {
	inFlows, kinds := slices.Clone(d.links), map[string]uint32{}
	var leftOut []string
	for _, l := range counted {
		i := slices.IndexFunc(inFlows, func(o *link) bool { return o.portID == l.portID })
		if l.last+hour <= latest[l.exporter] && (i < 0 || inFlows[i].last <= ceil(l.last+billing.Step, hour)) {
			l.To = l.last
		}
		if i >= 0 {
			inFlows[i].From, inFlows[i].To = min(inFlows[i].From, l.From), l.To
		}
		if i >= 0 || len(d.inPeriod([]*link{l})) == 0 {
			continue
		}
		if slices.ContainsFunc(inFlows, func(o *link) bool { return o.exporter == l.exporter }) {
			leftOut = append(leftOut, l.String())
			continue
		}
		if kind, has := kinds[l.exporter]; has && kind != l.kind && d.account.Source != billing.Flows {
			d.fail("Its filter matches interfaces of several types on %s, such as a LAG and its members, whose counters hold the same packets. "+
				"Name the interfaces of one level.", l.router())
		}
		d.links, kinds[l.exporter] = append(d.links, l), l.kind
	}
	d.links = d.inPeriod(d.links)
	if slices.Sort(leftOut); len(leftOut) > 0 {
		d.note("The counters of %s are left out, since no flow names them. They may be members of a LAG that is counted.", listed(leftOut))
	}
}
