//go:build suite

package senders

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/weirtest"
)

const (
	prefix      = "192.0.2.0/24" // where pcapgen addresses its packets
	connections = 40
	packetsEach = 5
)

// sender exports the packets of a capture to a collector.
type sender struct {
	name, flowType string
	overhead       int // bytes that it counts for a packet beside the IP packet's own
	start          func(t *testing.T, capture, collector string)
}

var senders = []sender{
	{"softflowd", "netflow9", 0, softflowd("9")},
	{"softflowd", "ipfix", 0, softflowd("10")},
	{"pmacct", "netflow9", 0, pmacct("plugins: nfprobe\nnfprobe_version: 9\nnfprobe_receiver: ")},
	{"pmacct", "ipfix", 0, pmacct("plugins: nfprobe\nnfprobe_version: 10\nnfprobe_receiver: ")},
	// If it exits at the capture's end, sfprobe loses the packets still in its queue. With pmacct's
	// own queue, it also stops partway through the capture now and then, so it gets ZeroMQ's.
	{"pmacct", "sflow5", 14 + 4, pmacct("pcap_savefile_wait: true\nplugin_pipe_zmq: true\nplugins: sfprobe\nsampling_rate: 1\nsfprobe_agentip: 127.0.0.1\nsfprobe_receiver: ")},
}

func softflowd(version string) func(*testing.T, string, string) {
	return func(t *testing.T, capture, collector string) {
		launch(t, "softflowd", "-d", "-r", capture, "-n", collector, "-v", version, "-c", "none", "-p", filepath.Join(t.TempDir(), "pid"))
	}
}

func pmacct(plugin string) func(*testing.T, string, string) {
	return func(t *testing.T, capture, collector string) {
		config := "daemonize: false\npcap_savefile: " + capture + "\n" + plugin + collector + "\n"
		launch(t, "pmacctd", "-f", write(t, []byte(config)))
	}
}

func TestBMPFromGoBGP(t *testing.T) { sendThrough(t, goBGP) }

// FRR 8.4 puts its own AS before the path that it reports, and Weir takes it off.
func TestBMPFromFRR(t *testing.T) { sendThrough(t, frr) }

func sendThrough(t *testing.T, monitored router) {
	t.Parallel()
	site := weirtest.NewSite(t)
	site.Start("up")
	upstream := startRouters(t, monitored, site.BMP)

	upstream("add", prefix, "aspath", "64510,4200000001", "community", "64500:7", "nexthop", "198.51.100.1")
	site.Await("SELECT DISTINCT action FROM routes WHERE prefix = '"+prefix+"'", "announce")
	send(t, site, 1, "64500 64510 4200000001\t4200000001\t64500:7\trouter")

	upstream("del", prefix)
	site.Await("SELECT count() > 0 FROM routes WHERE action = 'withdraw' AND prefix = '"+prefix+"'", "1")
	send(t, site, 2, "\t0\t\tnone")
}

// send has each sender export its own packets, and checks their sums and route.
func send(t *testing.T, site *weirtest.Site, round byte, route string) {
	var checks []func()
	for i, s := range senders {
		source := netip.AddrFrom4([4]byte{10, round, byte(i), 1})
		capture, bytes := traffic(t, source)
		s.start(t, capture, site.Flows)
		checks = append(checks, func() {
			t.Logf("round %d: %s sends %s", round, s.name, s.flowType)
			site.Await(fmt.Sprintf(`SELECT flow_type, sum(bytes * sampling_rate), sum(packets * sampling_rate), uniqExact(src_port),
				arrayStringConcat(dst_as_path, ' '), dst_as, arrayStringConcat(dst_communities, ' '), route_source
				FROM flows WHERE src_addr = toIPv6('%s') GROUP BY ALL`, source),
				fmt.Sprintf("%s\t%d\t%d\t%d\t%s", s.flowType, bytes+s.overhead*connections*packetsEach, connections*packetsEach, connections, route))
		})
	}
	for _, check := range checks {
		check()
	}
}

// traffic writes a capture of UDP packets, and sums their IP lengths.
func traffic(t *testing.T, source netip.Addr) (path string, bytes int) {
	var packets []pcapgen.Packet
	start := time.Now().Add(-time.Minute)
	for i := range connections * packetsEach {
		data := pcapgen.UDP(netip.AddrPortFrom(source, uint16(20000+i%connections)), make([]byte, 100+5*i))
		packets, bytes = append(packets, pcapgen.Packet{Time: start.Add(time.Duration(i) * time.Millisecond), Data: data}), bytes+len(data)
	}
	// Other packets follow, which push the last of those out of a sender's buffer.
	for range 50 {
		packets = append(packets, pcapgen.Packet{Time: start.Add(time.Second), Data: pcapgen.UDP(netip.AddrPortFrom(source.Next(), 1), make([]byte, 200))})
	}
	return write(t, pcapgen.Framed(false, layers.LinkTypeEthernet, []byte{0: 2, 6: 2, 11: 1, 12: 8, 13: 0}, packets...)), bytes
}

func launch(t *testing.T, name string, args ...string) {
	weirtest.Launch(t, exec.Command(tool(t, name), args...))
}

// tool also looks where Debian keeps daemons, which is on no ordinary user's PATH.
func tool(t *testing.T, name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/usr/lib/frr/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is missing: install Debian's frr, bird2, gobgpd, softflowd and pmacct", name)
	return ""
}

func port(t *testing.T, address string) string {
	_, p, err := net.SplitHostPort(address)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func write(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
