package console

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// routed sends a flow to a prefix over a path. Its first AS picks the exit: 174 is transit.
func routed(prefix string, path ...uint32) func(*schemas.Flow) {
	return func(f *schemas.Flow) {
		f.DstPrefix = netip.MustParsePrefix(prefix)
		f.DstAddr, f.DstAS, f.DstAttributes = f.DstPrefix.Addr(), path[len(path)-1], &schemas.Attributes{ASPath: path}
		if path[0] != 174 {
			f.OutIf, f.OutInterface = 3, &schemas.Interface{Name: "et-3", Boundary: "external", Connectivity: "pni"}
		}
	}
}

// to gives a routed flow another address than its prefix's first.
func to(addr string, route func(*schemas.Flow)) func(*schemas.Flow) {
	return func(f *schemas.Flow) {
		route(f)
		f.DstAddr = netip.MustParseAddr(addr)
	}
}

// update announces a path, or with none withdraws the prefix, or with no prefix takes the peer down.
func update(offset time.Duration, peer byte, prefix string, path ...uint32) *schemas.RouteUpdate {
	addr := netip.AddrFrom4([4]byte{198, 51, 100, peer})
	u := &schemas.RouteUpdate{
		Time: schemas.At(start.Add(offset)), Action: schemas.PeerDown, Peer: schemas.Peer{Addr: addr, AS: uint32(peer)},
		RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
	}
	if prefix != "" {
		u.Action, u.Routes = schemas.Withdraw, []schemas.NLRI{{Prefix: netip.MustParsePrefix(prefix)}}
	}
	if path != nil {
		u.Action, u.NextHop, u.Attributes = schemas.Announce, addr, &schemas.Attributes{ASPath: path, PathLength: uint16(len(path))}
	}
	return u
}

func (f *fixture) addRoutes(updates ...*schemas.RouteUpdate) { f.addRoutesOf(1, updates...) }

const bitPerSecond = 3600 / 8 // bytes in an hour

func movingFixture(t *testing.T) *fixture {
	const before, after = 30 * time.Minute, 100 * time.Minute
	f := newFixture(t, []schemas.Flow{
		// Half way through the second hour, a peer withdraws this.
		flow(before, 100*bitPerSecond, routed("10.1.0.0/16", 10, 1)),
		flow(70*time.Minute, 50*bitPerSecond, routed("10.1.0.0/16", 10, 1)),
		flow(after, 50*bitPerSecond, routed("10.1.0.0/16", 174, 1)),
		// This one's session goes down.
		flow(before, 30*bitPerSecond, routed("10.2.0.0/16", 20, 2)),
		flow(after, 40*bitPerSecond, routed("10.2.0.0/16", 174, 174, 1, 2)),
		// This only grows.
		flow(before, 10*bitPerSecond, routed("10.3.0.0/16", 174, 3)),
		flow(after, 900*bitPerSecond, routed("10.3.0.0/16", 174, 3)),
		// A more specific prefix takes this one's traffic.
		flow(before, 20*bitPerSecond, to("10.4.4.9", routed("10.4.0.0/16", 174, 4))),
		flow(after, 20*bitPerSecond, routed("10.4.4.0/24", 10, 4)),
		// And this arrives over transit.
		flow(after, 7*bitPerSecond, func(f *schemas.Flow) { f.SrcAS, f.InInterface, f.OutInterface = 2, f.OutInterface, f.InInterface }),
	})
	f.addRoutes(
		update(-time.Hour, 10, "10.1.0.0/16", 10, 1), update(-time.Hour, 174, "10.1.0.0/16", 174, 9, 1), update(-time.Minute, 174, "10.1.0.0/16", 174, 1),
		update(-time.Hour, 20, "10.2.0.0/16", 20, 2), update(-time.Hour, 174, "10.2.0.0/16", 174, 174, 1, 2),
		update(80*time.Minute, 20, ""), update(85*time.Minute, 10, "10.4.4.0/24", 10, 4), update(90*time.Minute, 10, "10.1.0.0/16"),
	)
	return f
}

var secondHour = []string{"from", at(time.Hour), "to", at(2 * time.Hour)}

func TestMovedAndPeering(t *testing.T) {
	f := movingFixture(t)
	type way struct{ Interface string }
	type change struct{ Summary string }
	type move struct {
		Filter               string
		Moved, Before, After float64
		Old, New             way
		Cause                change
	}
	withdrawn, down := change{"AS10 (198.51.100.10) withdrew 10.1.0.0/16 on 192.0.2.1"}, change{"AS20 (198.51.100.20) went down on 192.0.2.1"}
	specific := change{"AS10 (198.51.100.10) announced 10.4.4.0/24 with path 10 4 on 192.0.2.1"}
	f.equal("prefixes", ask[struct{ Moves []move }](f, "moved", secondHour...).Moves, []move{
		{"dst_prefix = 10.1.0.0/16", 50, 100, 100, way{"et-3"}, way{"et-2"}, withdrawn},
		{"dst_prefix = 10.2.0.0/16", 30, 30, 40, way{"et-3"}, way{"et-2"}, down},
		{"dst_prefix = 10.4.4.0/24", 20, 20, 20, way{"et-2"}, way{"et-3"}, specific},
	})
	f.equal("ASes", ask[struct{ Moves []move }](f, "moved", append(secondHour, "by", "as", "filter", "dst_as > 1")...).Moves, []move{
		{"dst_as = 2", 30, 30, 40, way{"et-3"}, way{"et-2"}, down},
		{"dst_as = 4", 20, 20, 20, way{"et-2"}, way{"et-3"}, specific},
	})
	f.equal("changes", ask[struct{ Changes []change }](f, "route-changes", append(secondHour, "address", "10.2.3.4")...).Changes, []change{down})

	type candidate struct {
		AS             cell
		Sent, Received float64
		EndsThere      float64 `json:"ends_there"`
		Relation       string
	}
	type peering struct {
		Total      float64
		Candidates []candidate
	}
	got := ask[peering](f, "peering", secondHour...)
	f.equal("peering", got, peering{997, []candidate{
		{cell{"174", "Cogent"}, 990, 0, 0, "provider"}, {cell{Value: "3"}, 900, 0, 900, ""}, {cell{Value: "1"}, 90, 0, 50, ""}, {cell{Value: "2"}, 40, 7, 40, ""},
	}})
}

func TestMovedCountsOnlyAWithdrawnSpecificsAddresses(t *testing.T) {
	f := newFixture(t, []schemas.Flow{
		flow(0, 20*bitPerSecond, to("2001:db8:41::1", routed("2001:db8:40::/44", 10, 5))),
		flow(0, 90*bitPerSecond, routed("2001:db8::/32", 174, 4)),
		flow(90*time.Minute, 20*bitPerSecond, to("2001:db8:41::2", routed("2001:db8::/32", 174, 4))),
		flow(90*time.Minute, 90*bitPerSecond, routed("2001:db8::/32", 174, 4)),
	})
	f.addRoutes(update(-time.Hour, 10, "2001:db8:40::/44", 10, 5), update(70*time.Minute, 10, "2001:db8:40::/44"))
	type move struct {
		Filter string
		Moved  float64
		Cause  struct{ Action string }
	}
	f.equal("moves", ask[struct{ Moves []move }](f, "moved", secondHour...).Moves,
		[]move{{"dst_prefix = 2001:db8:40::/44", 20, struct{ Action string }{"withdraw"}}})
}

func TestMovedDoesNotBlameTheInitialTable(t *testing.T) {
	f := movingFixture(t) // where 10.4.4.0/24 is announced in minute 85, and its move is too small to stand without a cause
	listed := func(event string, at time.Duration) int {
		err := f.store.SaveSessions(f.Context(), 0, []clickhouse.SessionEvent{{
			Time: schemas.At(start.Add(at)), Opened: schemas.At(start.Add(83 * time.Minute)), Event: event,
			Router: schemas.RouterID{Site: "ams", Addr: netip.MustParseAddr("192.0.2.1")}, Peer: update(0, 10, "").Peer,
			RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		}})
		if err != nil {
			t.Fatal(err)
		}
		return len(ask[struct{ Moves []any }](f, "moved", append(secondHour, "filter", "dst_as = 4")...).Moves)
	}
	f.equal("moves, while the table comes", listed(clickhouse.SessionAlive, 90*time.Minute), 0)
	f.equal("moves, after its end", listed(clickhouse.SessionEndOfRIB, 84*time.Minute), 1)
}

func TestFilterSelectsAlikeWithLongAndShortLists(t *testing.T) {
	f := movingFixture(t)
	total := func(filter string) float64 {
		return ask[struct{ Total float64 }](f, "top", append(secondHour, "filter", filter)...).Total
	}
	for _, tc := range []struct{ comparison, hit, miss string }{
		{"dst_addr in", "10.4.4.0/24", "11.%d.%d.0/24"},
		{"dst_addr in", "10.4.4.0", "11.%d.%d.0"},
		{"dst_prefix in", "10.2.0.0/16", "2%d.%d.0.0/16"},
		{"dst_prefix in", "10.4.4.0/24, 10.1.0.0/24", "11.%d.%d.0/24"},
		{"exporter in", "192.0.2.0/24", "11.%d.%d.0/24"},
		{"dst_as in", "2", "9%d%d"},
		{"dst_as_path has", "10", "9%d%d"},
		{"out_if_name in", "et-3", `"%d'\\%d"`},
		{"out_if_name like", "E*3", `"e._[%d*%d"`},
	} {
		list := tc.hit
		for i := range 1000 {
			list += "," + fmt.Sprintf(tc.miss, i/100, i%100)
		}
		want := total(tc.comparison + " (" + tc.hit + ")")
		if got := total(tc.comparison + " (" + list + ")"); got != want || want == 0 {
			t.Errorf("%s %s: %v among a thousand others, %v alone", tc.comparison, tc.hit, got, want)
		}
	}
}

func TestMovedIgnoresSamplingNoise(t *testing.T) {
	var flows []schemas.Flow
	add := func(n int, offset time.Duration, prefix string, path ...uint32) {
		for range n {
			flows = append(flows, flow(offset, bitPerSecond, routed(prefix, path...)))
		}
	}
	// Both go from 3:1 to 1:3 over two exits, and no route changes.
	for prefix, n := range map[string]int{"10.1.0.0/16": 1, "10.2.0.0/16": 50} {
		add(3*n, 0, prefix, 10, 1)
		add(n, 0, prefix, 174, 1)
		add(n, time.Hour, prefix, 10, 1)
		add(3*n, time.Hour, prefix, 174, 1)
	}
	type move struct {
		Filter string
		Moved  float64
	}
	f := newFixture(t, append(flows, heardForTwoHours()...))
	f.equal("moves", ask[struct{ Moves []move }](f, "moved", secondHour...).Moves, []move{{"dst_prefix = 10.2.0.0/16", 100}})
}

// TestAPIAcceptsEveryDocumentedChoice also checks each answer against openapi.json, as ask does.
func TestAPIAcceptsEveryDocumentedChoice(t *testing.T) {
	f := movingFixture(t)
	for path, item := range f.document().Paths {
		needsKafka := slices.Contains([]string{"/system", "/health", "/alerts", "/rpki-prefixes"}, path) || strings.HasPrefix(path, "/attacks")
		if needsKafka || item.Get.Responses == nil { // the browser suite covers those, and each POST
			continue
		}
		values := map[string]string{"from": at(time.Hour), "to": at(2 * time.Hour), "address": "10.1.0.1", "down": "out_if = 2"}
		if path == "/nat" {
			values["address"] += ":1024"
		}
		var base []string
		for _, p := range item.Get.Parameters {
			if value, ok := values[p.Name]; ok {
				base = append(base, p.Name, value)
			}
		}
		ask[any](f, path[1:], base...)
		for _, p := range item.Get.Parameters {
			for _, choice := range p.Schema.Enum {
				if w := f.request(path[1:], append(base, p.Name, choice)...); w.Code != 200 {
					t.Errorf("%s with %s=%s: %d %s", path, p.Name, choice, w.Code, w.Body)
				}
			}
		}
	}
}
