package store

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

var costFlows = flag.Int("flows", 5_000_000, "how many flows of each mix BenchmarkCost stores")

// costRate is the flows a second that their times claim.
const costRate = 20_000

// subject is a `weir up` on its own embedded engines, into whose ClickHouse the benchmark inserts.
type subject struct {
	up       *weirtest.Process
	http     string
	store    *clickhouse.Store
	rows     *batch.Flows
	from     int64
	ends     func(rows int, next int64) bool // whether its worker would end a batch before that offset
	released bool
}

func newSubject(b *testing.B, binary string, ends func(int, int64) bool) *subject {
	site := weirtest.NewSite(b, "console.query_timeout=5m")
	site.Binary = binary
	s := &subject{up: site.Start("up", "--stages", "enrich,console"), http: site.HTTP, ends: ends, released: binary != ""}
	_, login := site.Login()
	env := clickhousetest.EnvAt(b, site.ClickHouse, append(login, "clickhouse.database=weir")...)
	var err error
	s.store, err = clickhouse.Open(b.Context(), env.Config, env.Telemetry)
	isp.Must(b, err)
	b.Cleanup(func() { s.store.Close() })
	known := strings.Fields(clickhousetest.Query(b, s.store, "SELECT name FROM system.columns WHERE database = 'weir' AND table = 'flows'"))
	s.rows = batch.NewFlows(slices.DeleteFunc(slices.Clone(s.store.Columns()), func(c schemas.Column) bool { return !slices.Contains(known, c.Name) }))
	return s
}

func (s *subject) add(b *testing.B, datagram []schemas.Flow, last bool) {
	s.rows.Append(datagram)
	if next := datagram[0].KafkaOffset + 1; last || s.ends(s.rows.Len(), next) {
		if r := (clickhouse.Range{TopicID: [16]byte{1}, From: s.from, To: next}); s.released {
			isp.Must(b, clickhousetest.InsertAsFormat1(b.Context(), s.store, s.rows, r))
		} else {
			isp.Must(b, s.store.Insert(b.Context(), s.rows, r))
		}
		s.rows.Reset()
		s.from = next
	}
}

// ask waits for the API's answer, however long that takes.
func (s *subject) ask(b *testing.B, path string) {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, "http://"+s.http+"/api/v1/"+path, nil)
	isp.Must(b, err)
	response, err := http.DefaultClient.Do(request)
	isp.Must(b, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		b.Fatalf("%s: %v: %.500s", path, err, body)
	}
}

// engineCPU returns the processor seconds of its ClickHouse so far.
func (s *subject) engineCPU(b *testing.B) float64 {
	return result.TreeCPU(b, s.up.PID()) - s.up.Metric("process_cpu_seconds_total")
}

// rest waits until ClickHouse has begun no merge for longer than it ever sleeps before one.
func (s *subject) rest(b *testing.B) {
	const merges = "SELECT (SELECT count() FROM system.merges), sum(level) FROM system.parts WHERE active"
	for last, since := "", time.Now(); time.Since(since) < 12*time.Second; time.Sleep(2 * time.Second) {
		if now := clickhousetest.Query(b, s.store, merges); now != last || !strings.HasPrefix(now, "0") {
			last, since = now, time.Now()
		}
	}
}

// BenchmarkCost gives the first release and this checkout the same flows, each in
// the batches that its worker would make, and then asks both the same questions.
func BenchmarkCost(b *testing.B) {
	for _, name := range []string{"demo", "scattered"} {
		b.Run(name, func(b *testing.B) { compareCost(b, name) })
	}
}

func compareCost(b *testing.B, name string) {
	const run = clickhouse.RunRecords * flowsPerDatagram
	defaults, err := config.Source{}.Load()
	isp.Must(b, err)
	limit := defaults.Worker.BatchRows
	release := newSubject(b, result.Release(b), func(rows int, _ int64) bool { return rows >= batchRows })
	now := newSubject(b, "", func(rows int, next int64) bool {
		return next%clickhouse.RunRecords == 0 && rows+run >= limit && rows >= limit/2
	})
	length := time.Duration(*costFlows) * time.Second / costRate
	start := time.Now().Add(-length).Truncate(time.Hour).Add(-time.Hour)
	m, scattered := newMix(start), newScatter()
	m.rate = costRate
	releaseCPU, nowCPU := -release.engineCPU(b), -now.engineCPU(b)
	var needle netip.Addr
	var sent schemas.Flow
	for n := flowsPerDatagram; n <= *costFlows; n += flowsPerDatagram {
		flows := m.flows(flowsPerDatagram)
		for i := range flows {
			if name == "scattered" {
				scattered.move(&flows[i])
			}
			sent.Bytes += flows[i].Bytes * uint64(flows[i].SamplingRate)
			if n < *costFlows/2 && flows[i].SrcNetwork == nil && flows[i].SrcAS > 65535 {
				needle = flows[i].SrcAddr
			}
		}
		release.add(b, flows, n+flowsPerDatagram > *costFlows)
		now.add(b, flows, n+flowsPerDatagram > *costFlows)
	}
	releaseInserted, nowInserted := releaseCPU+release.engineCPU(b), nowCPU+now.engineCPU(b)
	now.rest(b)
	nowCPU += now.engineCPU(b)
	release.rest(b)
	releaseCPU += release.engineCPU(b)
	perFlow := 1e6 / float64(*costFlows)
	result.AtMost(b, "ClickHouse: CPU a flow / the first release's, "+name, nowCPU/releaseCPU, 0.2,
		"%.1f µs against %.1f, for %d flows, until merges rest; %.1f and %.1f until the last insert",
		nowCPU*perFlow, releaseCPU*perFlow, *costFlows, nowInserted*perFlow, releaseInserted*perFlow)

	var size [2]float64
	var sizes [2]string
	for i, s := range []*subject{now, release} {
		for _, rollup := range s.store.Rollups() {
			if got := clickhousetest.Query(b, s.store, "SELECT sum(bytes) FROM "+rollup.Name); got != fmt.Sprint(sent.Bytes) {
				b.Fatalf("%s has %s bytes of %d", rollup.Name, got, sent.Bytes)
			}
		}
		const parts = " FROM system.parts WHERE active AND database = 'weir' AND table LIKE 'flows%'"
		size[i] = number(b, s.store, "SELECT sum(bytes_on_disk)"+parts) / float64(*costFlows)
		sizes[i] = strings.Join(strings.Fields(clickhousetest.Query(b, s.store,
			fmt.Sprintf("SELECT table, round(sum(bytes_on_disk) / %d, 1), 'in', count(), 'parts'%s GROUP BY table ORDER BY table", *costFlows, parts))), " ")
	}
	result.AtMost(b, "ClickHouse: bytes on disk a flow / the first release's, "+name, size[0]/size[1], 1, "%.1f (%s) against %.1f (%s)", size[0], sizes[0], size[1], sizes[1])
	if name == "demo" {
		comparePages(b, now, release, start, length, needle)
	}
}

// comparePages asks for each page's figures, over a range with ragged ends. Explore and
// Peering let a relative range start on a whole minute, and routers' timeouts end it on one.
func comparePages(b *testing.B, now, release *subject, start time.Time, length time.Duration, needle netip.Addr) {
	from, to := start.Add(length/20+time.Second).Unix(), start.Add(length*19/20).Unix()
	ragged := fmt.Sprintf("&from=%d&to=%d", from, to)
	preset := fmt.Sprintf("&from=%d&to=%d", from, to-to%60)
	for _, page := range []struct{ name, path, ours string }{
		{"finding one address", "flows?filter=src_addr%3D" + needle.String() + ragged, ""},
		{"Explore by AS", "series?by=dst_as&step=1m" + preset, "&round=true"},
		{"Explore by provider", "series?by=out_if_provider&step=1m" + preset, "&round=true"},
		{"Explore by AS, to the second", "series?by=dst_as&step=1m" + ragged, ""},
		{"Explore by address", "top?by=src_addr" + ragged, ""},
		{"Flows", "flows?limit=100" + ragged, ""},
		{"What moved", fmt.Sprintf("moved?by=prefix&before_from=%d&from=%d&to=%d", from, (from+to)/2, to), ""},
		{"Peering", "peering?links=all" + preset, "&round=true"},
		{"Peering, to the second", "peering?links=all" + ragged, ""},
	} {
		var spent [2][]float64
		for round := 0; round == 0 || round < 5 && spent[0][0] < 3000; round++ {
			for i, s := range []*subject{now, release} {
				before := result.QueryCPU(b, s.store)
				s.ask(b, page.path+[]string{page.ours, ""}[i])
				spent[i] = append(spent[i], (result.QueryCPU(b, s.store)-before).Seconds()*1e3)
			}
		}
		ours, theirs := slices.Min(spent[0]), slices.Min(spent[1])
		result.AtMost(b, "console: "+page.name+", ClickHouse's CPU / the first release's", ours/theirs, 1, "%.0f ms against %.0f", ours, theirs)
	}
}

// scatter moves flows to ends that are drawn evenly from a full table, and to any of
// 200 interfaces, so that the rollups get a row for nearly each.
type scatter struct {
	rng        *rand.Rand
	places     []schemas.Place
	networks   []schemas.Network
	paths      []schemas.Attributes
	interfaces []schemas.Interface
}

func newScatter() *scatter {
	s := &scatter{rng: rand.New(rand.NewPCG(2, 0))}
	for i := range uint32(70_000) {
		s.places = append(s.places, schemas.Place{Country: string([]byte{byte('A' + i%15), byte('A' + i%16)}), City: fmt.Sprint("City ", i%5000)})
		s.networks = append(s.networks, schemas.Network{Name: fmt.Sprint("customer ", i), Role: "customer"})
		s.paths = append(s.paths, schemas.Attributes{ASPath: []uint32{174 + i%8, 1000 + i%500, 1 + i}, Communities: []schemas.Community{schemas.Community(174<<16 | i%50)}})
	}
	for i := range 200 {
		s.interfaces = append(s.interfaces, schemas.Interface{
			Name: fmt.Sprint("et-0/0/", i), Description: fmt.Sprint("transit: provider ", i), Speed: 100_000, Boundary: "external", Connectivity: "transit", Provider: fmt.Sprint("provider ", i),
		})
	}
	return s
}

func (s *scatter) move(f *schemas.Flow) {
	f.EType = 0x0800
	f.SrcAddr, f.SrcPrefix, f.SrcAS, f.SrcAttributes, f.SrcPlace, f.SrcNetwork = s.end()
	f.DstAddr, f.DstPrefix, f.DstAS, f.DstAttributes, f.DstPlace, f.DstNetwork = s.end()
	f.InIf, f.OutIf, f.DstPeerAS = s.rng.Uint32N(200), s.rng.Uint32N(200), f.DstAttributes.ASPath[0]
	f.InInterface, f.OutInterface = &s.interfaces[f.InIf], &s.interfaces[f.OutIf]
}

func (s *scatter) end() (netip.Addr, netip.Prefix, uint32, *schemas.Attributes, *schemas.Place, *schemas.Network) {
	prefix := s.rng.IntN(1_000_000)
	addr, as := netip.AddrFrom4([4]byte{byte(1 + prefix>>16), byte(prefix >> 8), byte(prefix), byte(s.rng.IntN(256))}), prefix*len(s.paths)/1_000_000
	var network *schemas.Network
	if as%10 == 0 {
		network = &s.networks[as]
	}
	return addr, netip.PrefixFrom(addr, 24).Masked(), uint32(1 + as), &s.paths[as], &s.places[as], network
}
