//go:build suite && linux

package whatif

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// flowsEach is how many flows the routers send in a period.
const flowsEach = 12

type site struct {
	*weirtest.Site
	t    *testing.T
	span []string // the flags of the range
}

func newSite(t *testing.T) *site {
	s := &site{t: t}
	s.Site = weirtest.NewSite(t, "kafka.partitions=1", ports, "enrich.rpki.files="+s.write([]byte(vrps)))
	s.Start("up")
	return s
}

func (s *site) write(content []byte) string {
	path := filepath.Join(s.t.TempDir(), "input")
	must(s.t, os.WriteFile(path, content, 0o600))
	return path
}

// awaitStored waits until the rollups have some periods' flows, and the history has some sessions.
func (s *site) awaitStored(periods, sessions int) {
	s.Await("SELECT min(n), (SELECT uniqExact(site, router, opened) FROM bmp_sessions), (SELECT count() > 0 FROM routes) FROM "+
		"(SELECT sum(flows) AS n FROM flows_1h UNION ALL SELECT sum(flows) FROM flows_5m UNION ALL SELECT sum(flows) FROM flows_1m)",
		fmt.Sprintf("%d\t%d\t1", periods*flowsEach, sessions))
}

func (s *site) rows(args ...string) (rows []map[string]any) {
	s.t.Helper()
	for line := range strings.Lines(s.Run(slices.Concat(args, s.span, []string{"--format", "json"})...)) {
		var row map[string]any
		must(s.t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

// wantLoads checks the places whose load changes. Link c has 256 units, which is exact if the range has only whole periods.
func (s *site) wantLoads(want map[string]float64, exact bool, args ...string) {
	s.t.Helper()
	rows, scale, got := s.rows(append([]string{"whatif"}, args...)...), 0.0, map[string]float64{}
	for _, row := range rows {
		for field := range strings.FieldsSeq("exporter out_if out_if_name before_bps after_bps speed_bps outcome") {
			if _, has := row[field]; !has {
				s.t.Fatalf("a row lacks %s: %v", field, row)
			}
		}
		if before, _ := row["before_bps"].(float64); row["out_if_name"] == "c" && row["exporter"] == "127.0.0.2" && row["speed_bps"] == 1e8 {
			scale = before / 256
		}
	}
	for _, row := range rows {
		name := strings.TrimSpace(strings.TrimSuffix(fmt.Sprint(row["out_if_name"], " ", row["outcome"]), "up"))
		if !exact {
			name = strings.TrimSuffix(name, " overflow")
		}
		before, _ := row["before_bps"].(float64)
		if after, _ := row["after_bps"].(float64); math.Abs(after-before) > scale/100 {
			got[name] = (after - before) / scale
		}
	}
	near := func(a, b float64) bool { return math.Abs(a-b) <= 0.02*math.Abs(b) }
	if !maps.EqualFunc(got, want, near) || exact && !near(scale, unit) {
		s.t.Errorf("%v %v: in units of %.0f bit/s, the changes are\n%v, want\n%v", args, s.span, scale, got, want)
	}
}

// alphaDown is the change in each load without alpha, at some multiple of its usual traffic.
func alphaDown(times float64, beta string) map[string]float64 {
	return map[string]float64{
		"a down": -127 * times, beta: (1 + 4 + 32) * times, "c": (2 + 4 + 4) * times, "core1": 16 * times, "d": 16 * times, "unreachable": 64 * times,
	}
}

// check asks all three kinds of question about a range in which alpha has some multiple of its usual traffic.
func (s *site) check(times float64, exact bool) {
	s.t.Helper()
	s.wantLoads(alphaDown(times, map[bool]string{true: "b overflow", false: "b"}[exact]), exact, "--down", "out_if_provider = alpha")
	s.wantLoads(map[string]float64{"a": -68 * times, "c": 4 * times, "unreachable": 64 * times}, exact, "--drop-invalid")
	impact := s.rows("rpki", "impact")
	if len(impact) != 2 || impact[0]["customer"] != "acme" || impact[0]["as"] != "7" || impact[1]["as"] != "3" ||
		math.Abs(impact[0]["lost_bps"].(float64)/impact[1]["moved_bps"].(float64)-16) > 0.1 {
		s.t.Errorf("%v: the impact is %v", s.span, impact)
	}
	if spoofed := s.rows("spoofing"); len(spoofed) != 1 || fmt.Sprint(spoofed[0]["reason"], spoofed[0]["sources"]) != "uncovered[30.30.0.9]" {
		s.t.Errorf("%v: the spoofed traffic is %v", s.span, spoofed)
	}
}

func (s *site) checkPrefixes(args ...string) {
	s.t.Helper()
	if got := s.Try(append([]string{"rpki", "prefixes", "--format", "csv"}, args...)...); !strings.Contains(got.Stdout, "\n41.0.0.0/24,400,customer,acme,invalid,origin") {
		s.t.Errorf("%v: the invalid prefixes are %+v", args, got)
	}
}

func TestReportsOnImports(t *testing.T) {
	s := newSite(t)
	during := func(start time.Time) {
		s.span = []string{"--from", fmt.Sprint(start.Add(-time.Hour).Unix()), "--to", fmt.Sprint(start.Add(time.Hour).Unix())}
	}
	const average = 1.2 // of ten minutes with one surge

	start := time.Now().Add(-10 * time.Hour).Truncate(time.Minute)
	s.Run("import", s.write(dump(start)))
	s.Run("import", "--keep-time", s.write(capture(start, false)))
	s.awaitStored(60, 0)
	during(start)
	s.check(average, true)
	s.checkPrefixes()

	start = start.Add(5 * time.Hour)
	s.Run("import", "--keep-time", s.write(capture(start, true)))
	s.awaitStored(120, 2)
	during(start)
	s.check(average, true)
	s.checkPrefixes("--at", fmt.Sprint(start.Add(time.Minute).Unix()))
	s.wantLoads(alphaDown(3, "b overflow"), true, "--down", "out_if_name = a", "--peak")
	if got := s.Run("route", "30.7.0.1", "--at", fmt.Sprint(start.Add(time.Minute).Unix()), "--format", "json"); !strings.Contains(got, `"rpki":"invalid"`) {
		t.Errorf("the route lacks the state of its flows: %s", got)
	}
	s.wantLoads(map[string]float64{"d down": -512, "core1": -512, "c": 512}, true, "--down", "exporter_name = edge2 and out_if = 1")
	if r := s.Try(append([]string{"whatif", "--down", "out_if_provider = nobody"}, s.span...)...); r.Status != 2 || r.Stdout != "" {
		t.Errorf("with a filter that matches nothing: %+v", r)
	}

	s.Run("import", s.write(capture(time.Date(2019, 3, 1, 12, 0, 0, 0, time.UTC), true)))
	s.awaitStored(180, 4)
	s.span = nil
	s.check(average, true)
	s.checkPrefixes()
}

func TestReportsOnLiveRouters(t *testing.T) {
	s := newSite(t)
	for router, stream := range tables() {
		weirtest.Send(t, weirtest.Dial(t, "tcp", loopback(router).String(), s.BMP), stream)
	}
	s.Await("SELECT count() FROM routes WHERE prefix != ''", fmt.Sprint(2*len(routes)-1))
	now := time.Now()
	for router, flows := range traffic(now, 1) {
		weirtest.Send(t, weirtest.Dial(t, "udp", loopback(router).String(), s.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(now, flows)...)
	}
	s.awaitStored(1, 2)
	s.Await("SELECT max(time) < now64() - 1 FROM flows", "1")
	s.check(1, false)
	s.checkPrefixes()
}
