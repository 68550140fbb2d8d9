package clickhouse_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

func TestCountersAndHealthAreReadBackAsStored(t *testing.T) {
	store, now := clickhousetest.Open(t), time.Now()
	start, id := now.Add(-3*time.Hour).Truncate(time.Hour), schemas.ExporterID{Site: "a'\\", Addr: netip.MustParseAddr("2001:db8::1")}
	key := counters.Key{Exporter: id, Source: schemas.CountersGNMI, Origin: "core", Index: 7}
	// Each owner takes a reading and a datagram of the one before again, and adds 200 s.
	for owner := range int64(3) {
		var tracker counters.Tracker
		var health counters.HealthLog
		must(t, store.LoadSeries(t.Context(), 0, map[schemas.ExporterID]bool{id: true}, start, &tracker))
		must(t, store.LoadHealth(t.Context(), 0, start, &health))
		for n := 2 * owner; n <= 2*owner+2; n++ {
			at, counts := schemas.At(start.Add(time.Duration(n)*100*time.Second)), schemas.Counts{Octets: uint64(n) * 1e9, Packets: uint64(n) * 1e6}
			tracker.Add(key, &schemas.CounterReading{CounterValues: schemas.CounterValues{Time: at, In: counts}}, now)
			health.Add(&schemas.Receipt{Time: at, Exporter: id, Type: schemas.IPFIX, Flows: 1, Missed: 2, SamplingRate: 100}, n)
		}
		must(t, store.SaveHealth(t.Context(), 0, health.Rows()))
		must(t, store.SaveCounters(t.Context(), 0, tracker.Rows(), func(*counters.Row) (string, schemas.Interface) { return "edge1", schemas.Interface{Name: "et-7"} }))
		must(t, store.SaveSeries(t.Context(), 0, tracker.Unsaved()))
	}
	expect(t, store, "SELECT seconds, in_octets FROM interface_counters FINAL ORDER BY time", "300\t3000000000\n300\t3000000000")
	known, err := store.KnownExporters(t.Context(), time.Time{})
	if must(t, err); len(known) != 1 || known[0].ID() != id || known[0].Missed != 14 || !known[0].LastSeen.Equal(start.Add(10*time.Minute)) {
		t.Fatalf("it knows %+v", known)
	}
	must(t, store.Forget(t.Context(), &known[0], start.Add(22*time.Minute)))

	engine, p := &query.Engine{Database: store, Columns: store.Columns(), Oldest: store.Oldest}, query.Period{From: start.Unix() + 300, To: start.Unix() + 3600}
	health, err := engine.ExporterHealth(t.Context(), query.HealthQuestion{Period: p}, now)
	must(t, err)
	var states []string
	for _, h := range health.Samples {
		states = append(states, fmt.Sprint(h.State, h.Datagrams))
	}
	if got := fmt.Sprint(states); got != "[seen3 seen1 silent0]" {
		t.Errorf("until it is forgotten, its health is %s", got)
	}
	list, err := engine.Interfaces(t.Context(), query.InterfacesQuestion{Period: p, Exporter: "2001:DB8::1"}, now)
	if must(t, err); len(list.Interfaces) != 1 || list.Interfaces[0].In.Avg != 80e6 || list.Interfaces[0].In.Verdict != "no_flows" || len(list.Mismatches) != 1 {
		t.Errorf("its interfaces are %+v, with %+v", list.Interfaces, list.Mismatches)
	}
}
