package cli

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/netgen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/console"
	"github.com/weirflow/weir/schemas"
)

var manySeeds = flag.Uint64("networks", 0, "try this many other random networks")

func TestMain(m *testing.M) { clickhousetest.Main(m) }

// tools asks one database through the API, the commands and SQL.
type tools struct {
	*testing.T
	env   *stage.Env
	store *clickhouse.Store
	api   http.Handler
}

func newTools(t *testing.T, flows []schemas.Flow, sets ...string) tools {
	env := clickhousetest.Env(t, sets...)
	store := clickhousetest.OpenEnv(t, env)
	batch := store.NewBatch()
	batch.Append(flows)
	if err := store.Insert(t.Context(), batch, clickhouse.Range{To: 1}); err != nil {
		t.Fatal(err)
	}
	return tools{t, env, store, console.New(env, store)}
}

type (
	apiLine struct {
		Key                []struct{ Value string }
		Points             []*float64
		Min, Avg, Max, P95 *float64
	}
	apiGraph struct {
		Rows  []apiLine
		Total apiLine
	}
	apiAnswer struct {
		Notes                      []string
		Unsampled                  []struct{ Exporter, Interface, Direction string }
		Times                      []int64
		Step                       int64
		Forward, Reverse, Previous apiGraph
		Rows                       []apiLine
	}
)

func (x tools) ask(endpoint string, parameters ...string) (a apiAnswer) {
	x.Helper()
	values := url.Values{"limit": {"50"}}
	for pair := range slices.Chunk(parameters, 2) {
		values.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	x.api.ServeHTTP(w, httptest.NewRequestWithContext(x.Context(), http.MethodGet, "http://localhost/api/v1/"+endpoint+"?"+values.Encode(), nil))
	if err := json.Unmarshal(w.Body.Bytes(), &a); w.Code != http.StatusOK || err != nil {
		x.Fatalf("%s %q: %d %.1500s %v", endpoint, parameters, w.Code, w.Body, err)
	}
	return a
}

// weir runs a command, and returns its rows and what it says beside them.
func (x tools) weir(args ...string) (rows [][]string, said string) {
	x.Helper()
	c := x.env.Config.ClickHouse
	var stdout, stderr strings.Builder
	if Run(x.Context(), append(args, "--format", "tsv", "--set", "clickhouse.addresses="+c.Addresses[0], "--set", "clickhouse.database="+c.Database), nil, &stdout, &stderr) != 0 {
		x.Fatalf("weir %q: %.1500s", args, stderr.String())
	}
	for line := range strings.Lines(stdout.String()) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows[1:], stderr.String()
}

// figures reads a column of numbers, by the texts in the first columns.
func figures(rows [][]string, keys, column int) map[string]float64 {
	found := map[string]float64{}
	for _, row := range rows {
		n, err := strconv.ParseFloat(row[column], 64)
		if err != nil {
			n = math.NaN()
		}
		found[strings.Join(row[:keys], " ")] += n
	}
	return found
}

func figure(f *float64) float64 {
	if f == nil {
		return math.NaN()
	}
	return *f
}

func averages(lines []apiLine) map[string]float64 {
	found := map[string]float64{}
	for _, l := range lines {
		found[l.key()] = figure(l.Avg)
	}
	return found
}

func (l apiLine) key() string {
	var values []string
	for _, cell := range l.Key {
		values = append(values, cell.Value)
	}
	return strings.Join(values, " ")
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.001*want }

func (x tools) expect(what string, got, want map[string]float64) {
	x.Helper()
	if !maps.EqualFunc(got, want, near) {
		x.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// question is a grouping and a filter, with its true answer.
type question struct {
	by, filter string
	view, sql  string // the same for SQL
	link       bool
	truth      func(netgen.Sighting) string
}

func when(condition bool, key any) string {
	if !condition {
		return ""
	}
	return fmt.Sprint(key)
}

var questions = []question{
	{"src_as", "", "traffic", "true", false, func(s netgen.Sighting) string { return when(s.Entering, s.From.AS) }},
	{"dst_prefix", "", "", "", false, func(s netgen.Sighting) string { return when(s.Entering, fmt.Sprintf("10.%d.0.0/16", s.To.AS-64500)) }},
	{"in_if_provider", "", "traffic_in", "true", true, func(s netgen.Sighting) string { return s.In.Provider }},
	{"out_if_provider", "", "traffic_out", "true", true, func(s netgen.Sighting) string { return when(s.Forwarded, s.Out.Provider) }},
	{"dst_as", "exporter_name = r1", "", "", true, func(s netgen.Sighting) string { return when(s.In.Router.Name == "r1", s.To.AS) }},
	{"in_if_provider", "out_if_connectivity = core", "", "", true, func(s netgen.Sighting) string {
		return when(s.Forwarded && s.Out.Connectivity == "core", s.In.Provider)
	}},
}

// liveSeed's network sends up to the present, so its newest traffic is yet to be reported.
const liveSeed = 1

// network returns a seed's network, and the time up to which to ask about it. The rules go
// by the hour, so the seed, and not the clock, says where in an hour each event falls.
func network(seed uint64) (n *netgen.Network, until time.Time) {
	const length = 150 * time.Minute
	if seed == liveSeed {
		n = netgen.New(seed, length, anHour.Add(5*time.Hour))
		n.SendUntil(time.Now())
		return n, time.Now()
	}
	n = netgen.New(seed, length, anHour.Add(time.Duration(seed*11%60)*time.Minute))
	return n, n.End.Add(-5 * time.Minute)
}

func TestCountingGivesTheTrueRatesOfRandomNetworks(t *testing.T) {
	seeds := []uint64{liveSeed, 2, 3, 7}
	if *manySeeds > 0 {
		seeds = nil
		for i := range *manySeeds {
			seeds = append(seeds, 8+i)
		}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n, until := network(seed)
			x := newTools(t, n.Flows())
			since := n.Start.Add(-37*time.Minute - 11*time.Second)
			from, to := since.Format(time.RFC3339), until.Format(time.RFC3339)
			for i, q := range questions {
				if q.link && n.EdgeOnly {
					continue
				}
				// Each network tries each question in another way.
				way, truth := i+int(seed), n.Rates(q.truth)
				step, suffix := []string{"1m", "5m", "1h"}[way%3], []string{"", "_1m", "_5m", "_1h"}[way%4]
				x.checkSeries(n, truth, x.ask("series", "from", from, "to", to, "by", q.by, "filter", q.filter, "step", step, "raw", fmt.Sprint(way%5 == 0)))
				rows, _ := x.weir("top", q.by, "--since", from, "--until", to, "--filter", q.filter, "--limit", "99")
				x.expect("weir top "+q.by+" "+q.filter, figures(rows, 1, 4), truth)
				if q.view != "" {
					rows, _ = x.weir("query", fmt.Sprintf("SELECT %s, sum(ip_bytes) * 8 / (SELECT uniqExact(time) * 60 FROM coverage(%s)) FROM %s(%[2]s) WHERE %[4]s GROUP BY 1",
						q.by, fmt.Sprintf("since = toDateTime(%d), until = toDateTime(%d)", since.Unix(), until.Truncate(time.Minute).Unix()), q.view+suffix, q.sql))
					x.expect(q.view+suffix, figures(rows, 1, 1), truth)
				}
			}
			// A reply's source is the request's destination.
			both := x.ask("series", "from", from, "to", to, "by", "dst_as", "both", "true", "compare", "day", "step", "5m")
			x.expect("the reverse direction", averages(both.Reverse.Rows), n.Rates(questions[0].truth))
			if both.Previous.Total.Avg != nil {
				t.Errorf("a day with no data has the rate %v", *both.Previous.Total.Avg)
			}
			if n.EdgeOnly {
				x.checkEdgeLinks(n)
			} else if seed == liveSeed {
				x.checkRecipes(n)
			}
		})
	}
}

func TestTopGivesNoRateForTrafficThatIsTooNew(t *testing.T) {
	flow := func(age, duration time.Duration, as uint32, bytes uint64) schemas.Flow {
		at := schemas.At(time.Now().Add(-age))
		return schemas.Flow{Time: at, FlowStart: at.Add(-duration), FlowEnd: at, DstAS: as, Bytes: bytes, Packets: 1, SamplingRate: 1}
	}
	flows := []schemas.Flow{flow(5*time.Second, 0, 2, 1000)}
	for age := 5 * time.Second; age < time.Hour; age += 5 * time.Minute { // a router that holds a flow for five minutes
		flows = append(flows, flow(age, 5*time.Minute, 1, 3_000_000))
	}
	rows, _ := newTools(t, flows).weir("top", "dst_as", "--since", "30m")
	if rates := figures(rows, 1, 4); !near(rates["1"], 80_000) || !math.IsNaN(rates["2"]) {
		t.Errorf("want 80 kbit/s for AS 1 and no rate for AS 2: %q", rows)
	}
}

// checkSeries wants each figure true, and no point where nothing was collected.
func (x tools) checkSeries(n *netgen.Network, truth map[string]float64, a apiAnswer) {
	x.Helper()
	x.expect(fmt.Sprint("averages in steps of ", a.Step), averages(a.Forward.Rows), truth)
	if len(a.Unsampled) > 0 && !n.EdgeOnly {
		x.Errorf("every way is sampled, but the answer wants %v", a.Unsampled)
	}
	for _, l := range a.Forward.Rows {
		want := truth[l.key()]
		if !near(figure(l.Min), want) || !near(figure(l.Max), want) || !near(figure(l.P95), want) {
			x.Errorf("%s: minimum %v, maximum %v and percentile %v of a steady %v", l.key(), figure(l.Min), figure(l.Max), figure(l.P95), want)
		}
		for i, point := range l.Points {
			from, to := time.Unix(a.Times[i], 0), time.Unix(a.Times[i]+a.Step, 0)
			silent := !to.After(n.Start) || !from.Before(n.OutageFrom) && !to.After(n.OutageTo)
			newest := from.After(n.End.Add(-7 * time.Minute))
			if point == nil && !silent && !newest || point != nil && (silent || !near(*point, want)) {
				x.Errorf("%s at %v, in steps of %d: %v for a steady %v; silent: %v", l.key(), from.UTC(), a.Step, figure(point), want, silent)
				break
			}
		}
	}
}

// checkEdgeLinks wants a link's true rate in each direction that is sampled, and otherwise the link named.
func (x tools) checkEdgeLinks(n *netgen.Network) {
	r := n.Routers[1]
	p, from, to := r.Ports[1], r.ChangeAt.Add(time.Minute).Format(time.RFC3339), n.End.Add(-5*time.Minute).Format(time.RFC3339)
	for i, sampled := range []bool{p.Ingress[1], p.Egress[1]} {
		q := questions[2+i]
		a := x.ask("top", "from", from, "to", to, "by", q.by, "filter", q.by+" = "+p.Provider)
		named := slices.ContainsFunc(a.Unsampled, func(u struct{ Exporter, Interface, Direction string }) bool {
			return u.Exporter == r.Name && u.Interface == p.Name && u.Direction == []string{"ingress", "egress"}[i]
		})
		if got, want := averages(a.Rows)[p.Provider], n.Rates(q.truth)[p.Provider]; !near(got, want) && (sampled || !named) || sampled && named {
			x.Errorf("%s %s, sampled %v: got %v of %v, with the notes %q", q.by, p.Provider, sampled, got, want, a.Notes)
		}
	}
}

func largest(rates map[string]float64, most int) []float64 {
	sorted := slices.SortedFunc(maps.Values(rates), func(a, b float64) int { return cmp.Compare(b, a) })
	return sorted[:min(most, len(sorted))]
}
