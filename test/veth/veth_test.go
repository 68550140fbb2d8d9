//go:build suite && linux

// Package veth holds Weir against the kernel's own counters, with Debian's snmpd and
// softflowd on a veth pair. It needs unshare and ip.
package veth

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/weirtest"
)

const insideVariable = "WEIR_TEST_IN_NAMESPACE"

func TestFlowsAgreeWithTheKernel(t *testing.T) {
	if os.Getenv(insideVariable) != "" {
		inside(t)
		return
	}
	weirtest.NewSite(t).Start("up").Stop() // a first start downloads the engine, which the namespace could not
	flags := []string{"--net"}
	if os.Getuid() != 0 {
		flags = append(flags, "--user", "--map-root-user")
	}
	cmd := exec.CommandContext(t.Context(), "unshare", append(flags, os.Args[0], "-test.v", "-test.run", t.Name())...)
	cmd.Env = append(os.Environ(), insideVariable+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
}

// Frames go from v0 to v1, whose index is 77, for a neighbour that is not there.
const wiring = `link set lo up
address add 192.0.2.1/32 dev lo
link add v1 index 77 address 02:00:00:00:00:02 type veth peer name v0
link set v0 addrgenmode none
link set v1 addrgenmode none
address add 198.51.100.1/24 dev v0
link set v0 up
link set v1 up
neighbour add 198.51.100.2 lladdr 02:00:00:00:00:02 dev v0
`

// inside has two exporters watch v1. The one at 127.0.0.1 takes every packet. The one at
// 192.0.2.1 takes one in 16, and Weir is told 64.
func inside(t *testing.T) {
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(wiring)
	if out, err := ip.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	dir, agentAddress := t.TempDir(), weirtest.FreeAddress(t)
	snmpd := exec.Command("snmpd", "-f", "-Lo", "-C", "--rocommunity=c 127.0.0.1", "-I", "-smux", "udp:"+agentAddress)
	snmpd.Env = append(os.Environ(), "MIBS=", "SNMP_PERSISTENT_DIR="+dir)
	agent, port := weirtest.Launch(t, snmpd), netip.MustParseAddrPort(weirtest.FreeAddress(t)).Port()
	site := weirtest.NewSite(t, fmt.Sprintf("collect.flow_listen=127.0.0.1:%d,192.0.2.1:%[1]d", port), "enrich.snmp.counter_interval=1s",
		fmt.Sprintf("enrich.snmp.targets=[{host: 127.0.0.1, port: %d, community: c}]", netip.MustParseAddrPort(agentAddress).Port()),
		"enrich.sampling=[{subnet: 127.0.0.1, default: 1}, {subnet: 192.0.2.1, force: 64}]")
	up := site.Start("up")
	for address, rate := range map[string]string{"127.0.0.1": "1", "192.0.2.1": "16"} {
		weirtest.Launch(t, exec.Command("softflowd", "-d", "-i", "77:v1", "-n", fmt.Sprint(address, ":", port), "-v", "9", "-s", rate, "-B", "67108864",
			"-t", "maxlife=1", "-t", "expint=1", "-c", "none", "-p", filepath.Join(dir, address)))
	}

	conn := weirtest.Dial(t, "udp", "198.51.100.1", "198.51.100.2:9")
	var trickling sync.WaitGroup // it keeps the exporters heard, and is a thousandth of the traffic
	t.Cleanup(trickling.Wait)
	// libpcap hands softflowd only full blocks of frames. These fill them: they leave by v1, and are not IP.
	raw, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0)
	if err != nil {
		t.Fatal(err)
	}
	filler := []byte{0: 2, 6: 2, 12: 0x88, 13: 0xb5, 999: 0}
	trickling.Go(func() {
		defer unix.Close(raw)
		for ticks := time.Tick(25 * time.Millisecond); t.Context().Err() == nil; <-ticks {
			_, _ = conn.Write(nil) // the test's sums show a failure
			for range 12 {
				_ = unix.Sendto(raw, filler, 0, &unix.SockaddrLinklayer{Ifindex: 77})
			}
		}
	})
	site.Await("SELECT uniqExact(exporter) FROM interface_counters WHERE if_name = 'v1'", "2")
	rng := rand.New(rand.NewPCG(1, 0))
	for i := range 40_000 {
		if weirtest.Send(t, conn, make([]byte, 900+rng.IntN(500))); i%100 == 0 {
			time.Sleep(5 * time.Millisecond)
		}
	}
	// The counters' last seconds lie well after the burst, and the flows go on past them.
	quiet := time.Now().Add(8 * time.Second).Unix()
	site.Await(fmt.Sprint("SELECT uniqExact(exporter) FROM interface_counters WHERE if_name = 'v1' AND toUInt32(time) + last_second > ", quiet), "2")
	agent.Stop()

	weirtest.Eventually(t, func() error {
		page, err := up.Get("/api/v1/interfaces")
		var answer query.Interfaces
		if err != nil || json.Unmarshal([]byte(page), &answer) != nil {
			return fmt.Errorf("%w: %s", err, page)
		}
		loads, kernel := map[string]query.Load{}, received(t)
		for _, i := range answer.Interfaces {
			if i.Name == "v1" {
				loads[i.Exporter] = i.In
			}
		}
		right, wrong := loads["127.0.0.1"], loads["192.0.2.1"]
		flows, counters := float64(right.Flows)*float64(right.ComparedSeconds)/8/kernel, float64(right.Counters)*float64(right.ComparedSeconds)/8/kernel
		if right.Verdict != "agrees" || math.Abs(flows-1) > 0.01 || math.Abs(counters-1) > 0.01 || wrong.Verdict != "wrong_rate" || wrong.FittingRate != 16 {
			return fmt.Errorf("the kernel counted %v octets\nthe right exporter has %+v\nthe wrong one has %+v", kernel, right, wrong)
		}
		t.Logf("of the kernel's octets, flows have %.4f and counters %.4f, at the layer %s. %s", flows, counters, right.Layer, wrong.Reason)
		return nil
	})
}

// received is the kernel's count of octets into v1.
func received(t *testing.T) float64 {
	table, err := os.ReadFile("/proc/self/net/dev")
	_, line, found := strings.Cut(string(table), "v1:")
	if err != nil || !found {
		t.Fatal(err, table)
	}
	octets, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
	if err != nil {
		t.Fatal(err)
	}
	return octets
}
