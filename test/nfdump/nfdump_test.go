//go:build suite && linux

// Package nfdump forwards flows to Debian's nfcapd, and imports what that wrote.
// It needs root, unshare, setpriv and ip.
package nfdump

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const insideVariable = "WEIR_TEST_IN_NAMESPACE"

// The routers' addresses are not this host's, so all runs in a network of its own.
func TestNfdump(t *testing.T) {
	if os.Getenv(insideVariable) != "" {
		run(t, exec.Command("ip", "link", "set", "lo", "up"))
		totalsAgree(t)
		withoutTheCapability(t)
		return
	}
	weirtest.NewSite(t).Start("up").Stop() // a first start downloads the engine, which the namespace could not
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", os.Args[0], "-test.run", t.Name())
	cmd.Env = append(os.Environ(), insideVariable+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin", "TZ=Asia/Kolkata")
	run(t, cmd)
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func dialAs(t *testing.T, router, to string) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(router)}, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1) })
	}}
	conn, err := dialer.Dial("udp", to)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// awaitRead waits until a socket exists and has nothing left to read.
func awaitRead(t *testing.T, address string) {
	empty := regexp.MustCompile(fmt.Sprintf(`: 0100007F:%04X \S+ \S+ \S+:00000000 `, netip.MustParseAddrPort(address).Port()))
	weirtest.Eventually(t, func() error {
		if table, err := os.ReadFile("/proc/self/net/udp"); err != nil || !empty.Match(table) {
			return fmt.Errorf("the sockets are %s", table)
		}
		return nil
	})
}

// options announces a rate by IE 34 alone, a form that nfcapd 1.7.1 applies.
func options(kind schemas.FlowType, rate uint32) (datagrams [][]byte) {
	template := []uint16{3, 18, 999, 2, 1, 149, 4, 34, 4}
	if kind == schemas.NetFlow9 {
		template = []uint16{1, 20, 999, 4, 4, 1, 4, 34, 4, 0}
	}
	for _, set := range [][]uint16{template, {999, 12, 0, 0, 0, uint16(rate)}} {
		header := []uint16{10, uint16(16 + 2*len(set)), 0, 0, 0, 0, 0, 0}
		if kind == schemas.NetFlow9 {
			header = []uint16{9, 1, 0, 0, 0, 0, 0, 0, 0, 0}
		}
		datagram, _ := binary.Append(nil, binary.BigEndian, append(header, set...)) // they are all numbers
		datagrams = append(datagrams, datagram)
	}
	return datagrams
}

// vary gives the filters of the manual something to tell apart.
func vary(f *schemas.Flow, i int) {
	f.InIf, f.OutIf, f.TOS = uint32(10+i%2), uint32(12+i%3), uint8(32*(i%5))
	if i%7 == 0 && f.DstAddr.Is4() {
		f.DstAddr = netip.MustParseAddr("203.0.113.9")
	}
	if f.Proto == 6 {
		f.TCPFlags = []uint16{0x02, 0x12, 0x10, 0x18, 0x03, 0x42}[i%6]
	}
}

// filtersAgree runs each pair of filters in the manual on one router's 300 flows.
func filtersAgree(t *testing.T, up *weirtest.Process, folder string) {
	page, err := os.ReadFile(filepath.Join(weirtest.Root(), "docs/migrating.md"))
	_, table, _ := strings.Cut(string(page), "| nfdump filter |")
	table, _, _ = strings.Cut(table, "\n\n")
	pairs := regexp.MustCompile("(?m)^. `(.*?)` . `(.*?)`").FindAllStringSubmatch(table, -1)
	if len(pairs) == 0 {
		t.Fatalf("the manual has no filters: %v", err)
	}
	for _, pair := range pairs {
		if strings.Contains(pair[1], " as ") { // nfdump 1.7.1 refuses it without a GeoIP database
			continue
		}
		want := strings.Count(run(t, exec.Command("nfdump", "-R", folder, "-o", "json", "router ip 192.0.2.3 and ("+pair[1]+")")), `"in_bytes"`)
		question := url.Values{"from": {"-4d"}, "limit": {"500"}, "format": {"csv"}, "filter": {"site = history and exporter = 192.0.2.3 and (" + pair[2] + ")"}}
		rows, err := up.Get("/api/v1/flows?" + question.Encode())
		if got := strings.Count(rows, "\n") - 1; err != nil || got != want || want == 0 || want == 300 {
			t.Errorf("%q picks %d flows, and %q picks %d: %v", pair[1], want, pair[2], got, err)
		}
	}
}

func totalsAgree(t *testing.T) {
	folder, nfcapdAddress := t.TempDir(), weirtest.FreeAddress(t)
	host, port, _ := net.SplitHostPort(nfcapdAddress)
	nfcapd := weirtest.Launch(t, exec.Command("nfcapd", "-C", "none", "-w", folder, "-b", host, "-p", port, "-B", "4000000"))
	awaitRead(t, nfcapdAddress)
	site := weirtest.NewSite(t, "collect.forward="+nfcapdAddress)
	up := site.Start("up")

	routers := []struct {
		address string
		kind    schemas.FlowType
		rate    uint32
	}{
		{"192.0.2.1", schemas.NetFlow5, 1}, {"192.0.2.2", schemas.NetFlow5, 100},
		{"192.0.2.3", schemas.NetFlow9, 1}, {"192.0.2.4", schemas.NetFlow9, 1000},
		{"192.0.2.5", schemas.IPFIX, 1}, {"192.0.2.6", schemas.IPFIX, 4096},
	}
	then, sent := time.Now().Add(-72*time.Hour).Truncate(time.Second), 0
	truth := map[string]string{}
	for i, r := range routers {
		prefixes := []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("2001:db8::/32")}
		flows := flowgen.NewMix(uint64(i), prefixes).Flows(then, 300)
		flows = slices.DeleteFunc(flows, func(f schemas.Flow) bool { return r.kind == schemas.NetFlow5 && !f.SrcAddr.Is4() })
		var bytes, packets uint64
		for j := range flows {
			if flows[j].SamplingRate = r.rate; r.kind != schemas.NetFlow5 {
				flows[j].SamplingRate = 0
			}
			vary(&flows[j], j)
			bytes, packets = bytes+flows[j].Bytes*uint64(r.rate), packets+flows[j].Packets*uint64(r.rate)
		}
		truth[r.address] = fmt.Sprintf("%d\t%d\t%d", len(flows), bytes, packets)
		encoder, conn := flowgen.NewEncoder(r.kind), dialAs(t, r.address, site.Flows)
		datagrams := encoder.Encode(then, flows)
		if r.rate > 1 && r.kind != schemas.NetFlow5 {
			datagrams = slices.Insert(datagrams, 0, options(r.kind, r.rate)...)
		}
		weirtest.Send(t, conn, datagrams...)
		sent += len(datagrams)
		up.AwaitMetric(float64(sent), "weir_collect_forwarded_total")
		awaitRead(t, nfcapdAddress)
	}
	nfcapd.Stop()

	// nfdump prints the host's local time, and the import reads it as such.
	nfdump, weir := exec.Command("nfdump", "-R", folder, "-o", "json"), site.Command(t.Context(), "import", "--set", "site=history", "-")
	weir.Stdin, _ = nfdump.StdoutPipe()
	if err := nfdump.Start(); err != nil {
		t.Fatal(err)
	}
	run(t, weir)
	if err := nfdump.Wait(); err != nil {
		t.Fatal(err)
	}
	summary := regexp.MustCompile(`total flows: (\d+), total bytes: (\d+), total packets: (\d+)`)
	for _, r := range routers {
		own := strings.Join(summary.FindStringSubmatch(run(t, exec.Command("nfdump", "-R", folder, "-N", "router ip "+r.address)))[1:], "\t")
		if own != truth[r.address] {
			t.Fatalf("%s sent %q, and nfdump has %q", r.address, truth[r.address], own)
		}
		of := fmt.Sprintf(" WHERE site = 'history' AND exporter = toIPv6('%s') AND time BETWEEN toDateTime(%d) AND toDateTime(%d)", r.address, then.Unix()-600, then.Unix()+60)
		site.Await("SELECT count(), sum(bytes * sampling_rate), sum(packets * sampling_rate) FROM flows"+of, own)
		site.Await("SELECT sum(flows), sum(bytes), sum(packets) FROM flows_1m"+of, own)
		site.Await("SELECT DISTINCT sampling_rate FROM flows"+of, fmt.Sprint(r.rate))
	}
	// Each flow is stored as Weir itself decoded it from the router.
	const columns = "exporter, src_addr, dst_addr, proto, if(proto IN (1, 58), (0, 0), (src_port, dst_port)), tcp_flags, in_if, out_if, bytes, packets, sampling_rate"
	site.Await("SELECT count() FROM (SELECT 1 FROM flows GROUP BY "+columns+" HAVING countIf(site = 'history') != countIf(site != 'history'))", "0")
	filtersAgree(t, up, folder)

	file := filepath.Join(t.TempDir(), "flows.json")
	if err := os.WriteFile(file, []byte(run(t, exec.Command("env", "TZ=UTC", "nfdump", "-R", folder, "-o", "json"))), 0o600); err != nil {
		t.Fatal(err)
	}
	if r := site.Try("import", "--set", "site=history", "--tz", "UTC", file); !strings.Contains(r.Stderr, "already imported") {
		t.Errorf("the same flows in another time zone give %+v", r)
	}
}

func withoutTheCapability(t *testing.T) {
	old, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	site := weirtest.NewSite(t, "kafka.brokers="+weirtest.Broker(t).Address, "collect.forward="+old.LocalAddr().String())
	collect := site.Command(t.Context(), "collect", "--set", "http.listen="+site.HTTP)
	collector := weirtest.Launch(t, exec.Command("setpriv", append([]string{"--bounding-set=-net_raw,-net_admin", "--inh-caps=-all"}, collect.Args...)...))
	awaitRead(t, site.Flows)
	weirtest.Send(t, dialAs(t, "192.0.2.1", site.Flows), []byte("flows"))
	_ = old.SetReadDeadline(time.Now().Add(weirtest.Timeout))
	if _, from, err := old.ReadFromUDPAddrPort(make([]byte, 9)); err != nil || !from.Addr().IsLoopback() {
		t.Errorf("the copy came from %v: %v", from, err)
	}
	weirtest.Eventually(t, func() error {
		if !strings.Contains(collector.Log(), "CAP_NET_RAW") {
			return fmt.Errorf("the log is %s", collector.Log())
		}
		return nil
	})
}
