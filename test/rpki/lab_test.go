package rpki

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const ownAS = 64496

// lab is routers that speak BMP and IPFIX to a site.
type lab struct {
	*weirtest.Site
	t             *testing.T
	routes, flows int // sent so far
}

type router struct {
	*lab
	addr     netip.Addr
	bmp, udp net.Conn
	encoder  *flowgen.Encoder
}

// port is an interface, and the neighbour at its other end.
type port struct {
	*router
	index uint32
	peer  schemas.Peer
}

func (l *lab) connect(name, addr string) *router {
	r := &router{l, netip.MustParseAddr(addr), weirtest.Dial(l.t, "tcp", addr, l.BMP), weirtest.Dial(l.t, "udp", addr, l.Flows), flowgen.NewEncoder(schemas.IPFIX)}
	weirtest.Send(l.t, r.bmp, routegen.AppendInitiation(nil, name))
	return r
}

// port brings a BGP session up, unless the AS is 0.
func (r *router) port(index, as uint32) port {
	addr := netip.AddrFrom4([4]byte{20, 0, r.addr.As4()[3], byte(index)})
	p := port{r, index, schemas.Peer{Addr: addr, BGPID: addr, AS: as}}
	if as != 0 {
		p.tell(&schemas.RouteUpdate{Action: schemas.PeerUp, RIB: schemas.AdjInPost, LocalAddr: r.addr, LocalAS: ownAS, LocalBGPID: r.addr})
	}
	return p
}

func (p port) tell(u *schemas.RouteUpdate) {
	u.Peer = p.peer
	weirtest.Send(p.t, p.bmp, routegen.AppendBMP(nil, u))
}

func (p port) update(action schemas.Action, rib schemas.RIBKind, prefix string, path ...uint32) {
	u := &schemas.RouteUpdate{Action: action, RIB: rib, Family: schemas.IPv4Unicast, NextHop: p.peer.Addr,
		Routes: []schemas.NLRI{{Prefix: netip.MustParsePrefix(prefix)}}, Attributes: &schemas.Attributes{ASPath: path, LocalPref: 100}}
	if strings.Contains(prefix, ":") {
		u.Family, u.NextHop = schemas.IPv6Unicast, netip.MustParseAddr(fmt.Sprintf("2a00:ffff::%d", p.index))
	}
	p.tell(u)
	p.routes++
}

func (p port) announce(prefix string, path ...uint32) {
	p.update(schemas.Announce, schemas.AdjInPost, prefix, path...)
}

func (p port) endTable() {
	for _, family := range []schemas.Family{schemas.IPv4Unicast, schemas.IPv6Unicast} {
		p.tell(&schemas.RouteUpdate{Action: schemas.EndOfRIB, RIB: schemas.AdjInPost, Family: family})
	}
}

// send exports a flow of some packets of 1,000 bytes, which ends now and has lasted for some time.
func (p port) send(out port, src, dst string, packets uint64, lasted time.Duration) {
	now := time.Now()
	f := schemas.Flow{SrcAddr: netip.MustParseAddr(src), DstAddr: netip.MustParseAddr(dst), InIf: p.index, OutIf: out.index, Proto: 17,
		Packets: packets, Bytes: 1000 * packets, SamplingRate: 1, FlowStart: schemas.At(now.Add(-lasted)), FlowEnd: schemas.At(now)}
	if f.DstAddr.Is4() {
		f.NextHop = out.peer.Addr
	}
	weirtest.Send(p.t, p.udp, p.encoder.Encode(now, []schemas.Flow{f})...)
	p.flows++
}

// settle waits until all that was sent is stored, and lies before the present second.
func (l *lab) settle() {
	l.t.Helper()
	l.Await("SELECT (SELECT count() FROM routes WHERE prefix != ''), (SELECT min(n) FROM (SELECT sum(flows) AS n FROM flows_1h UNION ALL SELECT sum(flows) FROM flows_5m UNION ALL SELECT sum(flows) FROM flows_1m)), "+
		"(SELECT max(time) FROM flows) < now64() - 1",
		fmt.Sprintf("%d\t%d\t1", l.routes, l.flows))
}

// rows runs a command, and returns some keys of each row, a row a line.
func (l *lab) rows(keys string, args ...string) string {
	l.t.Helper()
	var lines []string
	for line := range strings.Lines(l.Run(append(args, "--format", "json")...)) {
		var row map[string]any
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			l.t.Fatalf("%s: %v", line, err)
		}
		var values []string
		for key := range strings.FieldsSeq(keys) {
			values = append(values, fmt.Sprint(row[key]))
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return strings.Join(lines, "\n")
}

func (l *lab) expect(what, got string, want ...string) {
	l.t.Helper()
	if got != strings.Join(want, "\n") {
		l.t.Errorf("%s:\n%s\nwant:\n%s", what, got, strings.Join(want, "\n"))
	}
}

// awaitState waits until the best route to an address has an RPKI state.
func (l *lab) awaitState(addr, want string) {
	l.t.Helper()
	weirtest.Eventually(l.t, func() error {
		if got, _, _ := strings.Cut(l.rows("rpki", "route", addr), "\n"); got != want {
			return fmt.Errorf("the route to %s is %q, want %q", addr, got, want)
		}
		return nil
	})
}

func (l *lab) awaitProblem(want string) {
	l.t.Helper()
	weirtest.Eventually(l.t, func() error {
		if got := l.Try("status", "--format", "json"); !strings.Contains(got.Stdout, want) {
			return fmt.Errorf("the status lacks %q: %+v", want, got)
		}
		return nil
	})
}

// vrpFile returns what rpki-client writes for VRPs such as "192.0.2.0/24 24 64500".
func vrpFile(vrps ...string) string {
	var roas []string
	for _, v := range vrps {
		parts := strings.Fields(v)
		roas = append(roas, fmt.Sprintf(`{"prefix": %q, "maxLength": %s, "asn": %s, "ta": "test"}`, parts[0], parts[1], parts[2]))
	}
	return fmt.Sprintf(`{"metadata": {"buildtime": %q}, "roas": [%s]}`, time.Now().UTC().Format(time.RFC3339), strings.Join(roas, ",\n"))
}

func replaceFile(t *testing.T, path, text string) {
	t.Helper()
	temporary := filepath.Join(filepath.Dir(path), "next")
	if err := os.WriteFile(temporary, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(temporary, path); err != nil {
		t.Fatal(err)
	}
}
