package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/netgen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

// trafficDashboard returns the SQL of each panel by its title, and of each variable by its name.
func trafficDashboard(t *testing.T) map[string]string {
	var d struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title, Type string
			Targets     []struct {
				RawSQL string
				Format int
			}
		}
	}
	text, err := os.ReadFile("../../../deploy/grafana/traffic.json")
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	if err != nil {
		t.Fatal(err)
	}
	queries := map[string]string{}
	for _, v := range d.Templating.List {
		if v.Type == "query" {
			queries[v.Name] = v.Query
		}
	}
	for _, p := range d.Panels {
		for _, target := range p.Targets {
			// Format 0 has the data source make a series of each text in the rows.
			if queries[p.Title] != "" || (target.Format == 0) != (p.Type == "timeseries") {
				t.Errorf("%s stands twice, or has the wrong format", p.Title)
			}
			queries[p.Title] = target.RawSQL
		}
	}
	return queries
}

// grafana is a dashboard's state. An empty exporter is All.
type grafana struct {
	tools
	queries          map[string]string
	from, to         time.Time
	rollup, exporter string
	interval, top    int
}

// run fills in the variables, and the macros as the data source does.
func (g grafana) run(name string) (rows [][]string) {
	g.Helper()
	chosen := "1=1"
	if g.exporter != "" {
		chosen = "toString(exporter) IN ('" + g.exporter + "')"
	}
	sql := strings.NewReplacer(
		"$__fromTime", fmt.Sprintf("toDateTime(%d)", g.from.Unix()), "$__toTime", fmt.Sprintf("toDateTime(%d)", g.to.Unix()),
		"$__interval_s", fmt.Sprint(g.interval), "$__conditionalAll(toString(exporter) IN (${exporter:singlequote}), $exporter)", chosen,
		"${database}", g.store.Database(), "${rollup}", g.rollup, "${top}", fmt.Sprint(g.top),
	).Replace(g.queries[name])
	if sql == "" || strings.Contains(sql, "$") {
		g.Fatalf("%s is missing, or has a macro that the test lacks: %s", name, sql)
	}
	for line := range strings.SplitSeq(clickhousetest.Query(g, g.store, sql), "\n") {
		rows = append(rows, strings.Split(line, "\t"))
	}
	return rows
}

// graph returns each series' rate by time. Unknown is NaN.
func (g grafana) graph(title string) map[time.Time]map[string]float64 {
	g.Helper()
	points, last := map[time.Time]map[string]float64{}, time.Time{}
	for _, row := range g.run(title) {
		at, err := time.Parse(time.DateTime, strings.Replace(row[0], "T", " ", 1)[:19])
		if err != nil || at.Before(last) { // the data source refuses rows that are out of order
			g.Fatalf("%s has %q after %v", title, row, last)
		}
		if last = at; points[at] == nil {
			points[at] = map[string]float64{}
		}
		maps.Copy(points[at], figures([][]string{row[1:]}, 1, 1))
	}
	return points
}

// topAndOther folds the rates of the series that are not shown into one, if those shown are the largest.
func (g grafana) topAndOther(truth, shown map[string]float64) map[string]float64 {
	want, least := map[string]float64{}, slices.Min(largest(truth, g.top))
	for name, rate := range truth {
		if _, has := shown[name]; !has && rate <= least || rate < least {
			name = "Other"
		}
		want[name] += rate
	}
	return want
}

func dashboardTruths(n *netgen.Network) map[string]map[string]float64 {
	type sighting = netgen.Sighting
	as := func(p *netgen.Port) string {
		return strings.Replace(fmt.Sprint("AS", p.AS), "AS64500", "AS64500 First", 1)
	}
	leaves := func(s sighting) bool { return s.Forwarded && s.Out.Boundary == "external" }
	return map[string]map[string]float64{
		"By source AS":             n.Rates(func(s sighting) string { return when(s.Entering, as(s.From)) }),
		"By destination AS":        n.Rates(func(s sighting) string { return when(s.Entering, as(s.To)) }),
		"By destination country":   n.Rates(func(s sighting) string { return when(s.Entering, []string{"NL", "unknown"}[s.To.AS%2]) }),
		"Packets by protocol":      scaled(n.Rates(func(s sighting) string { return when(s.Entering, "UDP") }), 1.0/8/netgen.PacketSize),
		"Inbound by connectivity":  n.Rates(func(s sighting) string { return when(s.Entering, s.In.Connectivity) }),
		"Outbound by connectivity": n.Rates(func(s sighting) string { return when(leaves(s), s.Out.Connectivity) }),
		"Inbound by provider":      n.Rates(func(s sighting) string { return when(s.Entering, s.In.Provider) }),
		"Outbound by provider":     n.Rates(func(s sighting) string { return when(leaves(s), s.Out.Provider) }),
		"Inbound by link":          n.Rates(func(s sighting) string { return s.In.Router.Name + " " + s.In.Name }),
		"Outbound by link":         n.Rates(func(s sighting) string { return when(s.Forwarded, s.Out.Router.Name+" "+s.Out.Name) }),
	}
}

func TestGrafanaDashboardGivesTheTrueRates(t *testing.T) {
	n, _ := network(2) // from 128 minutes before anHour to 22 after
	first, silent := n.Routers[0], anHour.Add(6*time.Minute)
	flows := slices.DeleteFunc(n.Flows(), func(f schemas.Flow) bool { return f.Exporter == first.Addr && f.Time.Time().After(silent) })
	for i := range flows {
		if flows[i].DstAS%2 == 0 {
			flows[i].DstPlace = &schemas.Place{Country: "NL"}
		}
	}
	g := grafana{tools: newTools(t, flows), queries: trafficDashboard(t), from: anHour.Add(-3 * time.Hour), to: anHour.Add(-11 * time.Second), top: 3}
	if err := g.store.AddASNames(t.Context(), map[uint32]string{64500: "First"}); err != nil {
		t.Fatal(err)
	}
	truths := dashboardTruths(n)
	for i, title := range slices.Sorted(maps.Keys(truths)) {
		g.rollup, g.interval = []string{"1m", "5m", "1h"}[i%3], []int{15, 420, 30}[i%3]
		g.checkGraph(n, title, truths[title], []time.Duration{time.Minute, 10 * time.Minute, time.Hour}[i%3])
	}
	g.rollup, g.interval, g.top = "5m", 60, 50
	total := n.Rates(func(s netgen.Sighting) string { return when(s.Entering, "all") })["all"]
	averages := map[string]float64{
		"Average traffic": total, "Average packets": total / 8 / netgen.PacketSize,
		"Time with data": (anHour.Sub(n.Start) - n.OutageTo.Sub(n.OutageFrom)).Hours() / 3,
	}
	for title, want := range averages {
		g.expect(title, figures(g.run(title), 0, 0), map[string]float64{"": want})
	}
	if known := len(truths) + len(averages) + 2; len(g.queries) != known {
		t.Errorf("the dashboard has %d queries, and the test knows %d", len(g.queries), known)
	}

	// While one router is silent, its links are unknown and the others' are not.
	g.rollup, g.from, g.to = "1m", anHour.Add(-30*time.Minute), anHour.Add(17*time.Minute)
	late := g.graph("Inbound by link")[g.to.Add(-time.Minute).UTC()]
	for link, want := range truths["Inbound by link"] {
		if isSilent := strings.HasPrefix(link, first.Name); isSilent != math.IsNaN(late[link]) || !isSilent && !near(late[link], want) {
			t.Errorf("%s has %v of %v while %s is silent", link, late[link], want, first.Name)
		}
	}
	g.checkVariables(n)
}

// checkGraph wants every bucket, with each rate true or, where nothing was collected, unknown.
func (g grafana) checkGraph(n *netgen.Network, title string, truth map[string]float64, step time.Duration) {
	points := g.graph(title)
	for at := g.from.UTC(); at.Before(g.to); at = at.Add(step) {
		got, end := points[at], at.Add(step)
		want, same := g.topAndOther(truth, got), near
		if !end.After(n.Start) || !at.Before(n.OutageFrom) && !end.After(n.OutageTo) {
			same = func(got, _ float64) bool { return math.IsNaN(got) }
		}
		if !maps.EqualFunc(got, want, same) {
			g.Errorf("%s at %v, from %s:\n got %v\nwant %v, or unknown with no data", title, at, g.rollup, got, want)
			return
		}
	}
}

func (g grafana) checkVariables(n *netgen.Network) {
	routers := g.run("exporter")
	if len(routers) != len(n.Routers) || routers[1][1] != "r1" {
		g.Fatalf("the routers are %q", routers)
	}
	g.exporter = routers[1][0]
	g.expect("one router's edge", g.graph("Inbound by provider")[anHour.UTC()],
		n.Rates(func(s netgen.Sighting) string { return when(s.Entering && s.In.Router.Name == "r1", s.In.Provider) }))

	rollup := func(length time.Duration) string {
		g.from = g.to.Add(-length)
		return g.run("rollup")[0][0]
	}
	got := []string{rollup(6 * time.Hour), rollup(72 * time.Hour), rollup(720 * time.Hour)}
	clickhousetest.Query(g, g.store, "TRUNCATE TABLE flows_1m") // as when it has expired
	if got = append(got, rollup(time.Hour)); !slices.Equal(got, []string{"1m", "5m", "1h", "5m"}) {
		g.Errorf("the rollups are %q", got)
	}
}
