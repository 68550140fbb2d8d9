package capture

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

var (
	longAgo = time.Date(2019, 3, 1, 12, 0, 0, 0, time.UTC)
	router  = netip.MustParseAddrPort("192.0.2.1:40000")
	peer    = schemas.Peer{Addr: netip.MustParseAddr("192.0.2.2"), AS: 64500, BGPID: netip.MustParseAddr("192.0.2.2")}
)

// script is what one router sends, a packet a second.
type script struct {
	router  netip.AddrPort
	now     time.Time
	seq     uint32
	encoder *flowgen.Encoder
	packets []pcapgen.Packet
}

func newScript(start time.Time) *script {
	return &script{router: router, now: start, encoder: flowgen.NewEncoder(schemas.IPFIX)}
}

func (s *script) add(data []byte) {
	s.now = s.now.Add(time.Second)
	s.packets = append(s.packets, pcapgen.Packet{Time: s.now, Data: data})
}

// update announces 203.0.113.0/24 from an origin, or withdraws it if that is 0.
func update(origin uint32) *schemas.RouteUpdate {
	u := &schemas.RouteUpdate{
		Action: schemas.Announce, Peer: peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast, NextHop: peer.Addr,
		Routes:     []schemas.NLRI{{Prefix: netip.MustParsePrefix("203.0.113.0/24")}},
		Attributes: &schemas.Attributes{ASPath: []uint32{peer.AS, origin}},
	}
	if origin == 0 {
		u.Action = schemas.Withdraw
	}
	return u
}

func (s *script) route(origin uint32) *script {
	message := routegen.AppendBMP(nil, update(origin))
	s.add(pcapgen.TCP(s.router, s.seq, pcapgen.ACK, message))
	s.seq += uint32(len(message))
	return s
}

func flowOf(bytes uint64) []schemas.Flow {
	return []schemas.Flow{{SrcAddr: netip.MustParseAddr("198.51.100.1"), DstAddr: netip.MustParseAddr("203.0.113.9"), Bytes: bytes}}
}

func (s *script) flow(bytes uint64) *script {
	for _, d := range s.encoder.Encode(s.now, flowOf(bytes)) {
		s.add(pcapgen.UDP(s.router, d))
	}
	return s
}

func (s *script) file(t *testing.T) string { return write(t, pcapgen.File(s.packets...)) }

func changes() *script {
	return newScript(longAgo).flow(1).route(64501).flow(2).route(64502).flow(3).route(0).flow(4)
}

func write(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// dump is a TABLE_DUMP record of RFC 6396, for 203.0.113.0/24 from AS 64510.
func dump(t *testing.T) string {
	attributes := []byte{0x40, 1, 1, 0, 0x40, 2, 4, 2, 1, 0xfb, 0xfe, 0x40, 3, 4, 192, 0, 2, 2}
	body := slices.Concat([]byte{0, 0, 0, 0, 203, 0, 113, 0, 24, 1, 0, 0, 0, 0, 192, 0, 2, 2, 0xfb, 0xfe, 0, byte(len(attributes))}, attributes)
	header := binary.BigEndian.AppendUint32(nil, uint32(longAgo.AddDate(1, 0, 0).Unix()))
	return write(t, slices.Concat(header, []byte{0, 12, 0, 1, 0, 0, 0, byte(len(body))}, body))
}

// columns picks two values from each line of JSON.
func columns(t *testing.T, lines, first, second string) (picked []string) {
	for line := range strings.Lines(lines) {
		var row map[string]any
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		picked = append(picked, fmt.Sprintf("%v:%v", row[first], row[second]))
	}
	return picked
}

func TestDecode(t *testing.T) {
	site, whole := weirtest.NewSite(t), pcapgen.File(changes().packets...)
	capture, flows := write(t, whole), newScript(longAgo).flow(1).file(t)
	laterRoutes := newScript(longAgo.AddDate(1, 0, 0)).route(64501).route(64502).file(t)
	for name, tc := range map[string]struct {
		args         []string
		want, stderr string
		status       int
	}{
		"flows get the routes before them": {[]string{capture}, "1:0 2:64501 3:64502 4:0", "", 0},
		"whatever the files' times":        {[]string{laterRoutes, flows}, "1:64502", "", 0},
		"or those of a dump":               {[]string{"--rib", dump(t), flows}, "1:64510", "", 0},
		"a cut-off file":                   {[]string{write(t, whole[:len(whole)-9])}, "1:0 2:64501 3:64502", "input: the capture is cut off in packet 8", 1},
		"a missing file":                   {[]string{"absent.pcap", flows}, "1:0", "absent.pcap: no such file", 1},
		"a file of another kind":           {[]string{write(t, []byte("src,dst\n"))}, "", "not a pcap or pcapng capture", 1},
		"no template":                      {[]string{write(t, pcapgen.File(changes().packets[1]))}, "", "their template is not in the capture", 1},
		"only routes":                      {[]string{laterRoutes}, "", "add --routes", 1},
		"no packets":                       {[]string{write(t, pcapgen.File())}, "", "found no NetFlow", 1},
		"no file":                          {nil, "", "--help", 2},
	} {
		r := site.Try(append([]string{"decode"}, tc.args...)...)
		if got := strings.Join(columns(t, r.Stdout, "bytes", "dst_as"), " "); got != tc.want || r.Status != tc.status || !strings.Contains(r.Stderr, tc.stderr) {
			t.Errorf("%s: got %q, status %d and %q", name, got, r.Status, r.Stderr)
		}
	}
	got := columns(t, site.Run("decode", "--routes", capture), "action", "prefix")
	if want := []string{"announce:203.0.113.0/24", "announce:203.0.113.0/24", "withdraw:203.0.113.0/24"}; !slices.Equal(got, want) {
		t.Errorf("the routes are %q", got)
	}
}

func TestImport(t *testing.T) {
	site := weirtest.NewSite(t)
	site.Start("up")
	if r := site.Try("import", changes().file(t), "absent.pcap"); r.Status != 1 || r.Stdout != "" {
		t.Errorf("with a missing file: %+v", r)
	}
	if got := columns(t, site.Run("import", "--format", "json", changes().file(t)), "datagrams", "bmp_messages"); !slices.Equal(got, []string{"5:3"}) {
		t.Errorf("it says that it imported %q", got)
	}
	site.Await(`SELECT bytes, dst_as FROM flows WHERE time BETWEEN now() - 600 AND now() + 1 AND exporter = toIPv6('192.0.2.1') ORDER BY time`,
		"1\t0\n2\t64501\n3\t64502\n4\t0")
	site.Await(`SELECT count(), any(site) FROM routes`, "3\tdefault/import")
	announced := site.Query(`SELECT formatDateTime(min(time) + INTERVAL 1 SECOND, '%Y-%m-%d %H:%i:%S', 'UTC') FROM routes`)
	if got := columns(t, site.Run("route", "203.0.113.9", "--at", announced, "--format", "json"), "chosen", "origin_as"); !slices.Equal(got, []string{"true:64501"}) {
		t.Errorf("with no live router, weir route gives %v", got)
	}
	if r := site.Try("import", changes().file(t)); r.Status != 1 || !strings.Contains(r.Stderr, "--force") {
		t.Errorf("a second import: %+v", r)
	}

	yesterday := time.Now().Add(-24 * time.Hour).Truncate(time.Second)
	site.Run("import", "--keep-time", newScript(yesterday).flow(5).file(t))
	site.Await(`SELECT toUnixTimestamp(time) FROM flows WHERE bytes = 5`, fmt.Sprint(yesterday.Unix()+2))

	site.Run("import", dump(t), newScript(longAgo.Add(time.Hour)).flow(6).file(t))
	site.Await(`SELECT dst_as FROM flows WHERE bytes = 6`, "64510")
	importBesideALiveRouter(t, site)
}

// importBesideALiveRouter imports an old capture of a router that is sending.
func importBesideALiveRouter(t *testing.T, site *weirtest.Site) {
	live, old := netip.MustParseAddrPort("127.0.0.7:40000"), newScript(longAgo)
	liveRoutes, liveFlows := weirtest.OpenBMP(t, "127.0.0.7", site.BMP), weirtest.Dial(t, "udp", "127.0.0.7", site.Flows)
	weirtest.Send(t, liveRoutes, routegen.AppendBMP(nil, update(64601)))
	site.Await(`SELECT count() FROM routes WHERE as_path[-1] = 64601`, "1")
	encoder := flowgen.NewEncoder(schemas.IPFIX)
	weirtest.Send(t, liveFlows, encoder.Encode(time.Now(), flowOf(7))...)
	site.Await(`SELECT dst_as FROM flows WHERE bytes = 7`, "64601")

	old.router = live
	site.Run("import", old.route(64666).flow(8).file(t))
	site.Await(`SELECT count() FROM routes WHERE as_path[-1] = 64666`, "1")
	weirtest.Send(t, liveFlows, encoder.Encode(time.Now(), flowOf(9))...)
	const origins, want = `SELECT bytes, dst_as FROM flows WHERE bytes BETWEEN 7 AND 9 ORDER BY bytes`, "7\t64601\n8\t64666\n9\t64601"
	site.Await(origins, want)
	site.Run("replay", "--from", "-10m")
	site.Await(origins, want)
	for origin, args := range map[string][]string{"true:64601": nil, "true:64666": {"--imported"}} {
		args = append([]string{"route", "203.0.113.9", "--exporter", "127.0.0.7", "--format", "json"}, args...)
		if got := columns(t, site.Run(args...), "chosen", "origin_as"); len(got) == 0 || got[0] != origin {
			t.Errorf("weir %v gives %v", args, got)
		}
	}
}
