package nat_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/natgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func TestNATNamesTheModelsSubscribersAfterAKillAndAReplay(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=1")
	up := site.Start("up")
	const tick = 250 * time.Millisecond
	rng, start := rand.New(rand.NewPCG(1, 0)), time.Now().Add(-time.Minute).Truncate(time.Second)
	history := natgen.New(rng, start, tick, 12)
	events := history.Events(rng)
	conn, encoder := weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX)
	const count = "SELECT count() FROM nat_events FINAL"
	half := len(events) / 2
	weirtest.Send(t, conn, encoder.EncodeNAT(time.Now(), events[:half])...)
	site.Await(count, fmt.Sprint(half))
	up.Kill()
	up = site.Start("up")
	weirtest.Send(t, conn, encoder.EncodeNAT(time.Now(), events[half:])...)
	site.Await(count, fmt.Sprint(len(events)))

	check := func() {
		t.Helper()
		for range 40 {
			port := []uint16{1023, 1024, 1535, 1536, 2048, 2049, 40000, 40000, 40001}[rng.IntN(9)]
			proto, at := []uint8{6, 17}[rng.IntN(2)], start.Add(time.Duration(rng.IntN(32))*tick)
			body, err := up.Get(fmt.Sprintf("/api/v1/nat?address=%s:%d&proto=%d&at=%d", natgen.Outside, port, proto, at.UnixMilli()))
			var got query.NAT
			if err != nil || json.Unmarshal([]byte(body), &got) != nil {
				t.Fatal(body, err)
			}
			want, outcome, holder := history.Holder(port, proto, schemas.At(at)), query.NATNone, ""
			if want != nil {
				outcome = map[bool]string{false: query.NATHeld, true: query.NATProbable}[want.LostRelease]
				holder = fmt.Sprint(want.InsideAddr, " ", strings.TrimPrefix(fmt.Sprint(want.VRF), "0"), " ", want.EventTime.Time())
			}
			if got.Outcome != outcome || want != nil && fmt.Sprint(got.Holders[0].Subscriber, " ", got.Holders[0].VRF, " ", got.Holders[0].From) != holder {
				t.Fatalf("%s %+v; want %s %s", got.Summary, got.Holders, outcome, holder)
			}
		}
	}
	check()

	// A replay doubles nothing, and makes a lost table again.
	site.Run("replay", "--from", "-10m", "--to", "now")
	site.Await(count, fmt.Sprint(len(events)))
	site.Run("query", "DROP TABLE nat_events SYNC")
	site.Run("replay", "--from", "-10m", "--to", "now")
	check()

	// This address had a block from before the first event, so it may have had more.
	freed := schemas.NATEvent{
		EventTime: schemas.At(start.Add(30 * time.Second)), Action: schemas.NATRelease, Kind: schemas.NATPortBlock,
		InsideAddr: netip.MustParseAddr("100.64.9.9"), OutsideAddr: netip.MustParseAddr("203.0.113.9"), PortStart: 1024, PortEnd: 2047, PortStep: 1,
	}
	weirtest.Send(t, conn, encoder.EncodeNAT(time.Now(), []schemas.NATEvent{freed})...)
	site.Await(count, fmt.Sprint(len(events)+1))

	var l natgen.Lease
	for _, l = range history {
		if l.End > l.EventTime && !l.LostRelease {
			break
		}
	}
	text := func(t schemas.Timestamp) string { return t.Time().Format(time.RFC3339Nano) }
	address := fmt.Sprintf("%s:%d", natgen.Outside, l.PortEnd)
	want := fmt.Sprintf(`{"subscriber":"%s","exporter":"127.0.0.1","port_start":%d,"port_end":%d,"from":"%s","to":"%s",`,
		l.InsideAddr, l.PortStart, l.PortEnd, text(l.EventTime), text(l.End))
	for _, tc := range []struct {
		address, at    string
		status         int
		stdout, stderr string
	}{
		{address, text(l.EventTime), 0, want, " held "},
		{address, "now", 0, "", "No subscriber held"},
		{address, "-1h", 1, "", "before the first event"},
		{address, "-400d", 1, "", "clickhouse.retention.nat_events"},
		{"203.0.113.8:1024", "now", 1, "", "no translator has reported"},
		{"203.0.113.9:5000", text(freed.EventTime.Add(-time.Second)), 1, "", "whose allocation Weir never got"},
		{"203.0.113.7", "now", 2, "", "not an address and a port"},
		{address, "2099-01-01", 2, "", "in the future"},
	} {
		got := site.Try("nat", tc.address, "--at", tc.at, "--format", "json")
		if got.Status != tc.status || !strings.HasPrefix(got.Stdout, tc.stdout) || tc.stdout == "" && got.Stdout != "" || !strings.Contains(got.Stderr, tc.stderr) {
			t.Errorf("got %+v, want %+v", got, tc)
		}
	}
}

func TestNATEventsAreNotStoredWhereAddressesAreTruncated(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=1", "enrich.truncate.ipv4=24")
	up := site.Start("up")
	rng := rand.New(rand.NewPCG(1, 0))
	events := natgen.New(rng, time.Now(), time.Second, 1).Events(rng)
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX).EncodeNAT(time.Now(), events)...)
	up.AwaitMetric(float64(len(events)), "weir_dropped_total", "nat_truncate")
	site.Await("SELECT count() FROM nat_events", "0")
}
