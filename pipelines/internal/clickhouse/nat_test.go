package clickhouse_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/schemas"
)

func TestNATBlockOutlivesAShortenedRetention(t *testing.T) {
	store, now := clickhousetest.Open(t), time.Now()
	outside := netip.MustParseAddr("203.0.113.7")
	var events []nat.Event
	add := func(action schemas.NATAction, host byte, port uint16, age time.Duration) {
		e := schemas.NATEvent{
			Time: schemas.At(now.Add(-age)), EventTime: schemas.At(now.Add(-age)), Exporter: netip.MustParseAddr("192.0.2.1"),
			Action: action, Kind: schemas.NATPortBlock, InsideAddr: netip.AddrFrom4([4]byte{10, 0, 0, host}), PortStart: port, PortStep: 1,
		}
		if action == schemas.NATAllocate { // a release names only the inside
			e.OutsideAddr, e.PortEnd = outside, port+999
		}
		events = nat.Append(events, e)
	}
	add(schemas.NATAllocate, 1, 1000, 100*day) // never released
	add(schemas.NATAllocate, 2, 2000, 100*day)
	add(schemas.NATRelease, 2, 2000, 90*day)
	add(schemas.NATAllocate, 3, 3000, 100*day)
	add(schemas.NATAllocate, 4, 4000, 9*day)
	add(schemas.NATRelease, 3, 3000, 5*day)
	must(t, store.SaveNAT(t.Context(), events))
	must(t, store.SaveNAT(t.Context(), events))
	expect(t, store, "SELECT count() FROM nat_events FINAL", "6")

	shorter := clickhousetest.Open(t, "clickhouse.database="+store.Database(), "clickhouse.retention.nat_events=10d")
	expect(t, store, "SELECT count() FROM nat_events FINAL", "6")
	_, err := migrate.Apply(t.Context(), shorter, true)
	must(t, err)
	must(t, shorter.CarryNAT(t.Context(), nat.CarryTime(shorter.Oldest(schemas.TableNATEvents, now), now))) // as a worker does next
	clickhousetest.Query(t, store, "OPTIMIZE TABLE nat_events FINAL")
	expect(t, store, "SELECT port_start, action, carried FROM nat_events ORDER BY ALL", "1000\tallocate\ttrue\n3000\tallocate\ttrue\n3000\trelease\tfalse\n4000\tallocate\tfalse")

	engine := &query.Engine{Database: shorter, Oldest: shorter.Oldest, Timeout: time.Minute}
	for _, tc := range []struct {
		port                uint16
		age                 time.Duration
		outcome, subscriber string
	}{
		{1500, 0, query.NATHeld, "10.0.0.1"},
		{1500, 11 * day, query.NATUnknown, ""},
		{2500, day, query.NATNone, ""},
		{3500, 6 * day, query.NATHeld, "10.0.0.3"},
		{3500, 4 * day, query.NATNone, ""},
	} {
		got, err := engine.NAT(t.Context(), query.NATQuestion{Address: netip.AddrPortFrom(outside, tc.port), At: now.Add(-tc.age)}, now)
		must(t, err)
		if got.Outcome != tc.outcome || tc.subscriber != "" && (got.Holders[0].Subscriber != tc.subscriber || !got.Holders[0].From.Equal(now.Add(-100*day))) {
			t.Errorf("port %d, %v ago: %s %+v; want %s %s", tc.port, tc.age, got.Summary, got.Holders, tc.outcome, tc.subscriber)
		}
	}
}

func TestNATWarnsOfAWrongClockAndASilentTranslator(t *testing.T) {
	store, now := clickhousetest.Open(t), time.Now()
	address := netip.MustParseAddrPort("203.0.113.7:1000")
	allocation := schemas.NATEvent{
		Time: schemas.At(now), EventTime: schemas.At(now.Add(-2 * time.Hour)), Action: schemas.NATAllocate, Kind: schemas.NATBinding,
		InsideAddr: netip.MustParseAddr("10.0.0.1"), OutsideAddr: address.Addr(), PortStart: 1000, PortEnd: 1000, PortStep: 1,
	}
	release := allocation
	release.Action, release.EventTime = schemas.NATRelease, schemas.At(now.Add(-time.Hour))
	must(t, store.SaveNAT(t.Context(), nat.Append(nil, allocation, release)))
	engine := &query.Engine{Database: store, Oldest: store.Oldest, Timeout: time.Minute}
	got, err := engine.NAT(t.Context(), query.NATQuestion{Address: address, At: now}, now)
	must(t, err)
	if notes := strings.Join(got.Notes, " "); got.Outcome != query.NATNone || !strings.Contains(notes, "translator's clock") || !strings.Contains(notes, "No later event") {
		t.Errorf("%s %s", got.Summary, notes)
	}
}
