//go:build suite

package browser

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func flowTo(addr string, vrf uint32) schemas.Flow {
	return schemas.Flow{
		SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: netip.MustParseAddr(addr), EType: 0x800, Proto: 6,
		Bytes: 1000, Packets: 1, SamplingRate: 100, InIf: 1, OutIf: 2, InVRF: vrf, OutVRF: vrf,
	}
}

// bgpPeer is a neighbour of a router, in AS 64500 and up.
type bgpPeer struct {
	tab
	bmp net.Conn
	schemas.Peer
}

func (t tab) connectRouter(addr, name string) net.Conn {
	conn := weirtest.Dial(t, "tcp", addr, t.site.BMP)
	weirtest.Send(t, conn, routegen.AppendInitiation(nil, name))
	return conn
}

func (t tab) peerUp(bmp net.Conn, n byte, vrf string) bgpPeer {
	addr := netip.AddrFrom4([4]byte{203, 0, 113, n})
	p := bgpPeer{t, bmp, schemas.Peer{Addr: addr, BGPID: addr, AS: 64500 + uint32(n)}}
	if vrf != "" {
		p.Type, p.RD = schemas.RDPeer, 64496<<32|1
	}
	p.send(schemas.RouteUpdate{Action: schemas.PeerUp, TableName: vrf, LocalAS: 64496, LocalAddr: addr.Prev(), LocalBGPID: addr.Prev()})
	return p
}

func (p bgpPeer) send(u schemas.RouteUpdate) {
	u.Peer, u.RIB, u.Family = p.Peer, schemas.AdjInPost, schemas.IPv4Unicast
	weirtest.Send(p, p.bmp, routegen.AppendBMP(nil, &u))
}

func (p bgpPeer) announce(prefix string, preference uint32) {
	p.send(schemas.RouteUpdate{
		Action: schemas.Announce, Routes: []schemas.NLRI{{Prefix: netip.MustParsePrefix(prefix)}}, NextHop: p.Addr,
		Attributes: &schemas.Attributes{ASPath: []uint32{p.AS}, LocalPref: preference},
	})
	p.send(schemas.RouteUpdate{Action: schemas.EndOfRIB})
}

func (t tab) fill(name, value string) {
	t.Helper()
	t.click("input[name=" + name + "]")
	evaluate[bool](t, "document.activeElement.select(), true")
	t.do(chromedp.KeyEvent(value + kb.Enter))
	t.awaitParameter(name, value)
}

// winners has two routers with different routes to one address, which is also in a VRF of the first.
func winners(t tab) {
	const chosen = "#routes tbody tr:has(.badge.good)"
	north, south := t.connectRouter("127.0.0.11", "north"), t.connectRouter("127.0.0.12", "south")
	t.peerUp(north, 1, "").announce("10.0.0.0/8", 100)
	t.peerUp(north, 2, "red").announce("10.20.0.0/16", 100)
	t.peerUp(south, 3, "").announce("10.20.0.0/16", 100)
	backup := t.peerUp(south, 4, "")
	backup.announce("10.20.0.0/16", 50)
	backup.announce("10.20.0.0/16", 80)
	t.site.Await("SELECT count() FROM routes WHERE action = 'announce'", "5")
	t.sendFrom("127.0.0.11", t.site.Flows, flowTo("10.20.0.1", 0), flowTo("10.20.0.1", 7))
	t.sendFrom("127.0.0.12", t.site.Flows, flowTo("10.20.0.1", 0))
	const routes = "north\tglobal\t10.0.0.0/8\t64501\nnorth\tred\t10.20.0.0/16\t64502\nsouth\tglobal\t10.20.0.0/16\t64503"
	t.site.Await(`SELECT if(exporter = '::ffff:127.0.0.11', 'north', 'south'), if(out_vrf_name = '', 'global', out_vrf_name), dst_prefix, dst_as
		FROM flows ORDER BY exporter, out_vrf`, routes)

	t.open("routes?address=10.20.0.1&from=-10m")
	got := evaluate[string](t, `[...document.querySelectorAll("#winners tbody tr")].map((row) =>
		[...row.cells].slice(0, 4).map((cell) => cell.innerText.split(" ")[0]).join("\t")).join("\n")`)
	if got != routes {
		t.Errorf("the winners are\n%s\nand the flows got\n%s", got, routes)
	}
	t.shows(chosen, "for north in red")
	t.shows("#changes tbody", "local preference: 50 → 80")
	if printed := t.site.Run("route", "10.20.0.1"); strings.Count(printed, "*") != 3 || !strings.Contains(printed, "north in red") {
		t.Errorf("weir route prints\n%s", printed)
	}

	t.fill("vrf", "red")
	t.shows(chosen, "64502")
	t.lacks(chosen+", #changes tbody", "64501", "64503")
	t.open("routes?address=10.20.0.1")
	t.fill("exporter", "SOUTH")
	t.shows(chosen, "64503")
	t.fill("next_hop", "203.0.113.4")
	t.shows(chosen, "64504")
	t.lacks(chosen, "64501", "64503", "session ended")
	t.fill("exporter", "west")
	t.shows("[role=alert]", `no exporter or router is known as "west"`)
	if r := t.site.Try("route", "10.20.0.1", "--exporter", "127.0.0.99"); r.Status != 2 || !strings.Contains(r.Stderr, "no exporter or router") {
		t.Errorf("for an unknown exporter, weir route gives %+v", r)
	}

	south.Close()
	t.site.Await("SELECT count() FROM bmp_sessions FINAL WHERE event = 'closed'", "1")
	t.open("routes?address=10.20.0.1")
	t.shows("#winners tbody tr:nth-child(3)", "session ended")
	t.lacks("#winners tbody tr:not(:nth-child(3))", "session ended")
}

var secondHour = fmt.Sprintf("from=%d&to=%d", start+3600, start+7200)

// addWays stores two hours of flows. A row is: the hour, the flows in each minute, the exporter, the
// destination 10.N.0.0/16 in AS N, the VRF, and the first AS of the path, which is 0 without BMP.
func (t tab) addWays(rows string) {
	t.site.Run("query", fmt.Sprintf(`INSERT INTO flows (time, site, exporter, exporter_name, bytes, packets, sampling_rate, dst_addr, dst_prefix_len,
	  src_as, dst_as, dst_as_path, route_source, next_hop, out_vrf_name, in_if, in_if_boundary, in_if_connectivity, out_if, out_if_name, out_if_boundary, out_if_connectivity)
	WITH if(c6 = 0, 174, c6) AS exit
	SELECT toDateTime(%d + c1 * 3600 + n %% 60 * 60 + 30), 'default', concat('::ffff:192.0.2.', toString(c3)), concat('edge', toString(c3)), 1500, 1, 1000,
	  concat('::ffff:10.', toString(c4), '.0.1'), 16, if(c4 = 7, 174, 64496), c4, if(c6 = 0, [], [c6, c4]), if(c6 = 0, 'flow', 'router'),
	  concat('::ffff:203.0.113.', toString(exit)), c5, 1, 'external', if(c4 = 7, 'transit', 'customer'),
	  exit, concat('et-', toString(exit)), 'external', if(exit = 174, 'transit', 'pni')
	FROM values(%s) ARRAY JOIN range(c2 * 60) AS n`, start, rows))
}

func noFalseMoves(t tab) {
	t.addWays(`(0, 2, 1, 1, '', 0), (1, 2, 1, 1, '', 174),
		(0, 2, 1, 2, 'red', 10), (1, 6, 1, 2, 'red', 10), (0, 6, 1, 2, 'blue', 174), (1, 2, 1, 2, 'blue', 174),
		(0, 2, 1, 3, '', 10), (1, 2, 1, 3, '', 10), (0, 2, 2, 3, '', 174), (1, 9, 2, 3, '', 174),
		(0, 2, 1, 4, '', 10), (1, 2, 1, 4, '', 174), (1, 1, 1, 7, '', 20)`)
	// Only 10.4.0.0/16 moves. Edge1 loses it while its BMP session is away, and edge2's copy flaps just before.
	reconnect := start + 3600
	t.site.Run("query", fmt.Sprintf(`INSERT INTO routes (time, site, router, action, peer_addr, peer_as, rib, family, prefix, next_hop, as_path)
	SELECT toDateTime(c1), 'default', concat('::ffff:192.0.2.', toString(c2)), c3, concat('::ffff:203.0.113.', toString(c4)) AS peer, c4,
	  'adj-in-post', 'ipv4-unicast', '10.4.0.0/16', peer, if(c3 = 'announce', [c4, 4], []) FROM values(
	  (%[1]d, 1, 'announce', 10), (%[1]d, 1, 'announce', 174), (%[1]d, 2, 'announce', 10), (%[2]d + 1, 1, 'announce', 174), (%[2]d + 20, 2, 'withdraw', 10))`, start-3600, reconnect))
	t.site.Run("query", fmt.Sprintf(`INSERT INTO bmp_sessions (time, opened, site, router, name, event, peer_addr, rib, family)
	SELECT toDateTime(c1), toDateTime(c2), 'default', concat('::ffff:192.0.2.', toString(c3)), concat('edge', toString(c3)), c4, '::ffff:203.0.113.10', 'adj-in-post', 'ipv4-unicast'
	FROM values((%[1]d + 7140, %[1]d, 1, 'closed'), (%[2]d + 5, %[2]d, 1, 'end_of_rib'), (%[2]d + 7200, %[2]d, 1, 'closed'), (%[2]d + 7200, %[1]d, 2, 'closed'))`, start-3600, reconnect))

	for _, by := range []string{"as", "prefix"} {
		t.open("moved?by=" + by + "&" + secondHour)
		t.await(`document.querySelectorAll("#moves tbody tr").length === 1`)
		t.shows("#moves tbody", "AS10 (203.0.113.10) lost 10.4.0.0/16 on 192.0.2.1 while BMP was disconnected")
		t.shows("#moves tbody", time.Unix(reconnect+5, 0).UTC().Format(time.DateTime))
	}
	t.click("#moves tbody td:last-child a")
	t.awaitParameter("exporter", "192.0.2.1")
	t.awaitParameter("next_hop", "203.0.113.174")
	t.shows("#routes tbody tr:has(.badge.good)", "174 4")
	t.shows("#changes tbody", "not sent again after BMP reconnected")
	t.lacks("#changes tbody", "edge2")

	t.open(fmt.Sprintf("moved?from=%d&to=%d", start, start+3600))
	t.shows(".empty", "The earlier period has no flows")
	t.lacks("main", "Nothing moved")
	if r := t.site.Try("moved", "--from", fmt.Sprint(start), "--to", fmt.Sprint(start+3600)); !strings.Contains(r.Stderr, "unknown") || strings.Contains(r.Stderr, "Nothing moved") {
		t.Errorf("with an empty earlier period, weir moved gives %+v", r)
	}
	t.open("moved?filter=dst_as%3D3&" + secondHour)
	t.shows(".empty", "Nothing moved")
}

// providersUnderAFilter leaves only traffic that comes from the provider, and has no path through it.
func providersUnderAFilter(t tab) {
	t.open("peering?filter=src_as%3D174&" + secondHour)
	t.shows("#candidates tbody", "your provider")
}
