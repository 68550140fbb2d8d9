package console

import (
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

type whatIf struct {
	From  time.Time
	Notes []string
	Links []struct {
		Label, Outcome string
		After          *float64 `json:"after_bps"`
		Worst          struct {
			Failure       string
			LoadDate      string `json:"load_date"`
			WorstLoadDate string `json:"worst_load_date"`
		}
	}
	Shifts []struct {
		To             struct{ Label string }
		ASes, Prefixes []cell
	}
	Uncertain []struct {
		Cause string
		Share float64
	}
}

// after returns the load of each place that has any, in kbit/s.
func (w whatIf) after() map[string]float64 {
	loads := map[string]float64{}
	for _, l := range w.Links {
		if l.After == nil {
			loads[l.Label] = -1
		} else if *l.After > 0 {
			loads[l.Label] = math.Round(*l.After / 1000)
		}
	}
	return loads
}

// leaving is a minute of traffic by a 1 Mbit/s link, whose index is its peer's number and AS.
func leaving(minute time.Duration, router, peer byte, prefix string, kilobits uint64, change func(*schemas.Flow)) schemas.Flow {
	return flow((minute+1)*time.Minute-time.Millisecond, kilobits*1000*60/8, func(f *schemas.Flow) {
		f.Exporter, f.ExporterInfo = routerAt(router).Addr, &schemas.ExporterInfo{Name: fmt.Sprint("r", router)}
		f.FlowStart, f.FlowEnd = f.Time.Add(time.Millisecond-time.Minute), f.Time
		f.DstPrefix = netip.MustParsePrefix(prefix)
		f.DstAddr, f.DstAS, f.DstPeerAS, f.RouteSource = f.DstPrefix.Addr().Next(), uint32(f.DstPrefix.Addr().AsSlice()[1]), uint32(peer), schemas.RouteRouter
		f.OutIf, f.NextHop, f.Direction = uint32(peer), update(0, peer, "").Peer.Addr, schemas.Ingress
		f.OutInterface = &schemas.Interface{Name: fmt.Sprint("to", peer), Speed: 1, Boundary: "external", Provider: fmt.Sprint("p", peer)}
		if f.SetIPBytes(f.Bytes); change != nil {
			change(f)
		}
	})
}

// connect opens a BMP session that is still alive, with Peer Ups for some peers.
func (f *fixture) connect(router byte, opened time.Duration, peers ...byte) (ups []*schemas.RouteUpdate) {
	alive := clickhouse.SessionEvent{Time: schemas.At(time.Now()), Opened: schemas.At(start.Add(opened)), Router: routerAt(router), Event: clickhouse.SessionAlive}
	if err := f.store.SaveSessions(f.Context(), 0, []clickhouse.SessionEvent{alive}); err != nil {
		f.Fatal(err)
	}
	for _, peer := range peers {
		up := update(opened, peer, "")
		up.Action, up.LocalAS, up.LocalBGPID = schemas.PeerUp, 64496, routerAt(router).Addr
		ups = append(ups, up)
	}
	return ups
}

func edited(u *schemas.RouteUpdate, change func(*schemas.RouteUpdate)) *schemas.RouteUpdate {
	change(u)
	return u
}

var tenMinutes = []string{"from", at(0), "to", at(10 * time.Minute)}

func TestWhatIfTakesTheRoutesOfItsTime(t *testing.T) {
	hop6 := func(peer byte) netip.Addr { return netip.MustParseAddr(fmt.Sprint("2001:db8::", peer)) }
	ipv6 := func(u *schemas.RouteUpdate) { u.Family, u.NextHop = schemas.IPv6Unicast, hop6(byte(u.Peer.AS)) }
	inVRF := func(rd schemas.RD) func(*schemas.RouteUpdate) {
		return func(u *schemas.RouteUpdate) {
			u.Peer.Type, u.Peer.RD, u.TableName = schemas.RDPeer, rd, fmt.Sprint("vrf", uint64(rd))
		}
	}
	var flows []schemas.Flow
	for minute := range time.Duration(10) {
		for n := range 7 { // each meets another fate, and has a bit of its own
			flows = append(flows, leaving(minute, 1, 10, fmt.Sprintf("10.%d.0.0/16", n+1), 1<<n, nil))
		}
		flows = append(flows,
			leaving(minute, 1, 10, "2400::/32", 128, func(f *schemas.Flow) { f.NextHop = hop6(10) }),
			leaving(minute, 1, 20, "10.20.0.0/16", 900, nil), leaving(minute, 1, 30, "10.30.0.0/16", 100, nil), leaving(minute, 2, 40, "10.40.0.0/16", 100, nil),
			leaving(minute, 1, 50, "10.1.0.0/16", 5, func(f *schemas.Flow) { f.OutVRFName = "vrf7" }),
			leaving(minute, 1, 60, "10.9.0.0/16", 1, func(f *schemas.Flow) { f.OutVRFName = "vrf7" }))
	}
	for _, f := range flows { // the routers sample both ways
		f.Direction = schemas.Egress
		flows = append(flows, f)
	}
	f := newFixture(t, flows)
	const earlier = -time.Hour
	f.connect(1, 2*earlier)
	routes := append([]*schemas.RouteUpdate{update(2*earlier, 30, "10.6.0.0/16", 30)}, f.connect(1, earlier, 10, 20, 30, 50, 60, 70)...)
	inVRF(7)(routes[4])
	inVRF(7)(routes[5])
	inVRF(8)(routes[6])
	for n := range 7 {
		routes = append(routes, update(earlier, 10, fmt.Sprintf("10.%d.0.0/16", n+1), 10, uint32(n+1)))
	}
	f.addRoutesOf(1, append(routes,
		update(earlier, 30, "10.4.0.0/16", 30, 9, 4), update(earlier, 30, ""), // it goes with its peer, in the same instant
		update(earlier, 30, "10.30.0.0/16", 30), update(earlier, 20, "10.20.0.0/16", 20),
		update(earlier, 20, "10.1.0.0/16", 20, 9, 9, 1), update(earlier, 30, "10.1.0.0/16", 30, 9, 1),
		update(earlier, 20, "10.2.0.0/16", 20, 9, 9, 2), update(earlier, 30, "10.2.0.0/16", 30, 9, 2),
		update(earlier, 20, "10.3.0.0/16", 20, 9, 9, 3), edited(update(earlier, 30, "10.3.0.0/16", 30, 3), func(u *schemas.RouteUpdate) { u.RIB = schemas.AdjInPre }),
		update(earlier, 20, "10.4.0.0/15", 20, 9, 9),
		edited(update(earlier, 10, "2400::/32", 10), ipv6), edited(update(earlier, 20, "::/0", 20), ipv6),
		edited(update(earlier, 50, "10.1.0.0/16", 50), inVRF(7)), edited(update(earlier, 60, "10.0.0.0/8", 60), inVRF(7)), edited(update(earlier, 70, "10.1.0.0/16", 70), inVRF(8)),
		update(time.Minute, 30, "10.2.0.0/16"), update(time.Hour, 30, "10.1.0.0/16"), update(time.Hour, 30, "10.5.0.0/16", 30),
	)...)
	overRouteServer := func(u *schemas.RouteUpdate) { u.Peer = update(0, 41, "").Peer }
	overIBGP := func(u *schemas.RouteUpdate) { u.Peer.AS, u.NextHop = 64496, routerAt(1).Addr }
	f.addRoutesOf(2, append(f.connect(2, earlier, 40, 41), edited(update(earlier, 40, "10.40.0.0/16", 40), overRouteServer), update(earlier, 40, "10.7.0.0/16", 40, 9, 7),
		edited(update(earlier, 1, "10.6.0.0/16", 10, 6), overIBGP), edited(update(earlier, 1, "10.7.0.0/16", 10, 7), overIBGP))...)

	down := func(filter string) whatIf { return ask[whatIf](f, "whatif", append(tenMinutes, "down", filter)...) }
	want := map[string]float64{"r1 to20": 900 + 2 + 4 + 8 + 16 + 128, "r1 to30": 100 + 1, "unreachable": 32, "r2 to40": 100 + 64, "r1 to50": 5, "r1 to60": 1}
	for _, filter := range []string{"out_if_name = to10", "in_if_provider like 'P1*'", "dst_peer_as = AS10", "exporter = 192.0.2.1 and next_hop in (198.51.100.10, 2001:db8::10)"} {
		f.equal(filter, down(filter).after(), want)
	}
	link := down("out_if = 10")
	f.equal("the first rows", []string{link.Links[0].Outcome, link.Links[1].Outcome}, []string{"down", "overflow"})
	f.equal("the largest shift", link.Shifts[0].Prefixes[:2], []cell{{Value: "2400::/32"}, {Value: "10.5.0.0/16"}})
	f.equal("its second AS", link.Shifts[0].ASes[1].Value, "5")
	f.equal("a VRF", down("out_if = 50").after()["r1 to60"], 6.0)
	f.equal("a peer and a route server", down("dst_peer_as in (30, 41)").after()["unreachable"], 200.0)
	f.equal("a router", down("exporter_name = r1").after(), map[string]float64{"r2 to40": 164, "unreachable": 1197})

	worst := ask[whatIf](f, "whatif", append(tenMinutes, "failures", "link")...)
	f.equal("worst cases", worst.after(), map[string]float64{"r1 to10": 255, "r1 to20": 1058, "r1 to30": 101, "r2 to40": 164, "r1 to50": 5, "r1 to60": 6, "unreachable": 900})
	f.equal("the worst of all", worst.Links[0].Label+" without "+worst.Links[0].Worst.Failure, "r1 to20 without r1 to10")

	csv := f.request("whatif", append(tenMinutes, "down", "out_if = 10", "by", "prefix", "format", "csv")...).Body.String()
	if !strings.Contains(csv, "r1 to10,unreachable,10.6.0.0/16,32000") {
		t.Errorf("the prefixes are\n%s", csv)
	}
	for filter, want := range map[string]string{"out_if_name = nothing": "names no link", "dst_as = 1": "dst_peer_as", "out_if =": `"parameter":"down"`} {
		if w := f.request("whatif", append(tenMinutes, "down", filter)...); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: %d %s", filter, w.Code, w.Body)
		}
	}
}

func TestWhatIfAtThePeakAndInThePast(t *testing.T) {
	const days, day = 20, 24 * 60
	var flows []schemas.Flow
	for minute := range time.Duration(10) {
		flows = append(flows, leaving(minute, 1, 10, "10.1.0.0/16", map[bool]uint64{false: 100, true: 300}[minute == 4], nil), leaving(minute, 1, 20, "10.2.0.0/16", 50, nil))
	}
	// On each earlier day, an hour carries 10 kbit/s less on the first link, and as much on the second.
	for ago := time.Duration(2); ago <= days; ago++ {
		for minute := range time.Duration(60) {
			flows = append(flows, leaving(minute-ago*day, 1, 10, "10.1.0.0/16", uint64(405-10*ago), nil), leaving(minute-ago*day, 1, 20, "10.2.0.0/16", 200, nil))
		}
	}
	f := newFixture(t, flows)
	const opened = -(days - 1) * day * time.Minute
	f.addRoutesOf(1, append(f.connect(1, opened, 10, 20), update(opened, 10, "10.1.0.0/16", 10, 1), update(opened, 20, "10.0.0.0/8", 20))...)

	peak := ask[whatIf](f, "whatif", append(tenMinutes, "down", "out_if = 10", "peak", "true")...)
	f.equal("the peak", []any{peak.From, peak.after()}, []any{start.Add(4 * time.Minute), map[string]float64{"r1 to20": 350}})

	const old = -days * day * time.Minute
	past := ask[whatIf](f, "whatif", "from", at(old), "to", at(old+time.Hour), "down", "out_if = 10")
	if !strings.Contains(fmt.Sprint(past.Notes), "the present ones are used") {
		t.Errorf("the notes on a time before the first routes are %q", past.Notes)
	}
	f.equal("before the single flows", past.after(), map[string]float64{"r1 to20": 405})
	if len(past.Uncertain) != 1 || past.Uncertain[0].Cause != "by_as" || past.Uncertain[0].Share != 1 {
		t.Errorf("the past is uncertain for %v", past.Uncertain)
	}

	// The first link is at 405 kbit/s, and takes 39.5 days to 800. With the second's 200, it takes 19.5.
	var dates []string
	for _, l := range ask[whatIf](f, "whatif", tenMinutes...).Links {
		if strings.HasPrefix(l.Label, "r1 to") {
			dates = append(dates, l.Label+" "+l.Worst.LoadDate+" "+l.Worst.WorstLoadDate)
		}
	}
	slices.Sort(dates)
	near := func(days float64) (options []string) { // the few packets' headers may tip it over midnight
		for _, slack := range []float64{0, -0.01} {
			options = append(options, start.Add(time.Duration((days+slack)*24*float64(time.Hour))).Format(time.DateOnly))
		}
		return options
	}
	if len(dates) != 2 || !slices.ContainsFunc(near(39.5), func(d string) bool { return dates[0] == "r1 to10 "+d+" "+d }) ||
		!slices.ContainsFunc(near(19.5), func(d string) bool { return dates[1] == "r1 to20  "+d }) {
		t.Errorf("the dates are %q, want %v and %v", dates, near(39.5), near(19.5))
	}
}
