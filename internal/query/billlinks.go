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
	"github.com/weirflow/weir/internal/query/filter"
)

// sighting is one combination of a group's columns, and when it was seen.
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
}

func (l *link) router() string { return cmp.Or(l.exporterName, address(l.exporter)) }
func (l *link) String() string { return l.router() + " " + cmp.Or(l.name, fmt.Sprint(l.index)) }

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
	for i := range n {
		keys = append(keys, fmt.Sprintf("cityHash64(Key%d)", i+1))
	}
	return "cityHash64(" + strings.Join(keys, ", ") + ")"
}

func hashPort(exporter, index string) string { return "cityHash64(" + exporter + ") + " + index }

// sightings lists what the flows name, on either side. The hashes are of the exporter and interface, and of all columns.
func (g *billGroup) sightings(ctx context.Context) (seen []sighting, err error) {
	sides := g.traffic
	if g.ofPorts {
		sides[0] = Traffic{By: g.by, Count: All}
		sides[1] = sides[0].reverse(builtIn)
	}
	var keys, texts, sources []string
	for i, c := range g.by {
		keys, texts = append(keys, fmt.Sprint("Key", i+1)), append(texts, asText(c, fmt.Sprint("Key", i+1)))
	}
	for _, t := range sides {
		t.read, t.changed = g.around(), nil
		for _, source := range g.sources(t, hour) {
			sources = append(sources, fmt.Sprintf("SELECT %s, min(Time) AS First, max(Time) AS Last FROM %s GROUP BY %[1]s", strings.Join(keys, ", "), nested(source)))
		}
	}
	port := "0"
	if g.ofPorts {
		port = hashPort("Key2", "Key3")
	}
	var s sighting
	err = g.lookUp(ctx, fmt.Sprintf("SELECT [%s], toInt64(min(First)), toInt64(max(Last)) + %d, %s, %s FROM %s GROUP BY %s", strings.Join(texts, ", "), hour,
		"toUInt64("+port+")", hashKeys(len(keys)), nested(union(sources)), strings.Join(keys, ", ")),
		func() { seen = append(seen, g.identify(s)) }, &s.values, &s.From, &s.To, &s.hashes[0], &s.hashes[1])
	return seen, err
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
	latest map[portID]int64 // the end of each interface's last sighting
}

func (g *billGroup) newMatcher(seen []sighting) *matcher {
	m := &matcher{billGroup: g, all: seen, latest: map[portID]int64{}}
	rows := make([][]string, len(seen))
	for i, s := range seen {
		rows[i], m.latest[s.portID] = s.values, max(m.latest[s.portID], s.To)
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
			l = &link{Period: Period{From: s.From}, portID: s.portID}
			byID[s.portID], links = l, append(links, l)
		}
		if l.From, l.kind = min(l.From, s.From), max(l.kind, s.kind); s.To > l.To && m.namesInterfaces() {
			l.name, l.exporterName = s.values[3], s.values[4]
		}
		l.To = max(l.To, s.To)
	}
	return matched, slices.DeleteFunc(links, func(l *link) bool {
		if !m.ofPorts || l.To == m.latest[l.portID] {
			l.To = math.MaxInt64
		}
		return l.To <= d.read.From || l.From >= d.read.To && l.To != math.MaxInt64
	})
}

// findLinks finds each account's links: in flows, or else in counters, or else in the config.
func (g *billGroup) findLinks(ctx context.Context, heard coverage) (err error) {
	if g.seen, err = g.sightings(ctx); err != nil {
		return err
	}
	g.matches = make([][]int, len(g.seen))
	inFlows := g.newMatcher(g.seen)
	var inCounters, inConfig *matcher
	for n, d := range g.drafts {
		var matched []int
		matched, d.links = inFlows.match(d)
		for _, i := range matched {
			g.matches[i] = append(g.matches[i], n)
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
			d.addCounted(links)
		}
		if g.ofPorts && len(d.links) == 0 {
			if inConfig == nil {
				inConfig = g.newMatcher(g.declaredSightings(heard))
			}
			_, d.links = inConfig.match(d)
		}
		if d.unmatched = len(d.links) == 0; d.unmatched && len(heard.of(heard.exporters(), Period(d.read))) == 0 {
			d.fail("There is no data from %s to %s.", d.local(d.read.From), d.local(d.read.To))
		} else if d.unmatched {
			d.fail("Its filter, %s, matches no interface or network in this period or the week before. Check the names with weir top.", d.Terms.Filter)
		}
	}
	return g.endRetiredLinks(ctx, heard)
}

// addCounted adds the links that counters name. A LAG and its members count the same packets, and often
// share a description. So on an exporter whose flows name some of the account's interfaces, only those count.
func (d *draft) addCounted(counted []*link) {
	inFlows, kinds := slices.Clone(d.links), map[string]uint32{}
	var leftOut []string
	for _, l := range counted {
		if i := slices.IndexFunc(inFlows, func(o *link) bool { return o.portID == l.portID }); i >= 0 {
			inFlows[i].From, inFlows[i].To = min(inFlows[i].From, l.From), l.To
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
	if slices.Sort(leftOut); len(leftOut) > 0 {
		d.note("The counters of %s are left out, since no flow names them. They may be members of a LAG that is counted.", listed(leftOut))
	}
}

// endRetiredLinks ends those of an exporter that weir status forget has retired, when it was last heard.
func (g *billGroup) endRetiredLinks(ctx context.Context, heard coverage) error {
	retired := map[string]int64{}
	var exporter string
	var last int64
	err := g.lookUp(ctx, "SELECT toString(exporter), toInt64(maxIf(time, datagrams > 0 AND NOT forgotten)) AS Last FROM exporter_health WHERE "+
		g.during(Period{g.around().From, g.now + day})+" GROUP BY exporter HAVING max(forgotten) AND maxIf(last_seen, forgotten) >= maxIf(last_seen, NOT forgotten)", func() {
		if runs := heard[exporter]; len(runs) > 0 {
			last = max(last, runs[len(runs)-1].To)
		}
		retired[exporter] = last
	}, &exporter, &last)
	for _, d := range g.drafts {
		for _, l := range d.links {
			if at, is := retired[l.exporter]; is {
				l.To = min(l.To, at)
			}
		}
	}
	return err
}

// silences returns when a sample of the account lacks flows, by exporter. That is while any exporter of a
// link is silent, since the sum of the rest would be too low. With no link in use, all must be silent.
func (d *draft) silences(heard coverage) map[string]periods {
	needed, all := map[string][]Period{}, []Period(nil)
	for _, l := range d.links {
		p := Period{max(l.From, d.read.From), min(l.To, d.read.To)}
		needed[l.exporter], all = append(needed[l.exporter], p), append(all, p)
	}
	exporters := slices.Collect(maps.Keys(needed))
	unknown := merged(slices.Concat(all, heard.of(exporters, Period(d.read)))).gaps(Period(d.read))
	silent := map[string]periods{}
	for exporter, times := range needed {
		gaps := slices.Clone(unknown)
		for _, p := range merged(times) {
			gaps = append(gaps, heard[exporter].gaps(p)...)
		}
		if len(gaps) > 0 {
			silent[exporter] = merged(gaps)
		}
	}
	return silent
}

// gaps returns the parts of p that are in none of them.
func (ps periods) gaps(p Period) (gaps []Period) {
	for _, q := range ps {
		if end := min(q.From, p.To); p.From < end {
			gaps = append(gaps, Period{p.From, end})
		}
		p.From = max(p.From, q.To)
	}
	if p.From < p.To {
		gaps = append(gaps, p)
	}
	return gaps
}
