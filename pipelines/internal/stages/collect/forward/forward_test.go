package forward

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

var at = netip.MustParseAddrPort

func report(t *telemetry.Telemetry) (drops map[string]uint64, problems string) {
	var r status.Report
	t.Status.Fill(&r)
	drops = map[string]uint64{}
	for _, d := range r.Drops {
		drops[d.Reason] = d.Count
	}
	for _, p := range r.Problems {
		problems += p.What
	}
	return drops, problems
}

// drain sends what is queued, as at the collector's end.
func drain(f *Forwarder) {
	ended, end := context.WithCancel(context.Background())
	end()
	f.Run(ended)
}

func listen(t *testing.T) *net.UDPConn {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(at("127.0.0.1:0")))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	return conn
}

func TestForwardPassesEachFlowOnce(t *testing.T) {
	const router, target, local = "192.0.2.1:1000", "192.0.2.9:2055", "127.0.0.1:9995"
	for name, tc := range map[string]struct {
		sources          []string
		apart            time.Duration
		flows, templates int // how many of the datagrams pass
	}{
		"the target repeats it":             {[]string{router, "192.0.2.9:5", "192.0.2.9:5"}, 0, 1, 1},
		"with the router's address":         {[]string{router, "192.0.2.1:5"}, 0, 1, 1},
		"from another of its addresses":     {[]string{router, "198.51.100.1:5", "198.51.100.1:6"}, 0, 1, 2},
		"after some seconds":                {[]string{router, "192.0.2.9:5"}, 5 * time.Second, 1, 1},
		"the target had it first":           {[]string{"192.0.2.9:5", "192.0.2.9:5"}, 0, 1, 1},
		"a target on this host did":         {[]string{"127.0.0.1:5", "127.0.0.1:5"}, 0, 1, 1},
		"one did, at another address":       {slices.Repeat([]string{"198.51.100.1:5"}, 9), 0, 1, 4},
		"a router sends the same again":     {[]string{router, router, router}, 0, 1, 3},
		"several routers send the same":     {[]string{router, "192.0.2.2:1000", "192.0.2.3:1000"}, 0, 1, 3},
		"a router restarts on another port": {[]string{router, "192.0.2.1:5"}, time.Minute, 2, 2},
	} {
		for _, protocol := range []schemas.FlowType{schemas.NetFlow9, schemas.IPFIX} {
			now, encoder := time.Unix(1e9, 0), flowgen.NewEncoder(protocol)
			templates := encoder.Templates(now)[0]
			flows := encoder.Encode(now, []schemas.Flow{{SrcAddr: at(router).Addr(), DstAddr: at(target).Addr(), Bytes: 100, Packets: 1}})
			for payload, want := range map[string]int{string(flows[len(flows)-1]): tc.flows, string(templates): tc.templates} {
				f, err := New(Config{Targets: []string{target, local}}, telemetry.Discard()) // it never runs, so nothing is sent
				if err != nil {
					t.Fatal(err)
				}
				stored := 0
				for i, source := range tc.sources {
					if f.Forward(at(source), []byte(payload), now.Add(time.Duration(i)*tc.apart)) {
						stored++
					}
				}
				drops, _ := report(f.telemetry)
				if copied := len(f.targets[0].queue); stored != want || copied != want || int(drops["forward_loop"]) != len(tc.sources)-want {
					t.Errorf("%s, %v: %d stored and %d copied, want %d; the drops are %v", name, protocol, stored, copied, want, drops)
				}
			}
		}
	}
}

func TestRecentRemembersAGenerationAndIsBounded(t *testing.T) {
	r, now := newRecent(), time.Unix(1e9, 0)
	for hash := range uint64(3 * generationSize) {
		r.add(hash, 1, now)
		if back := uint64(generationSize / 2); hash >= back && hash%100 == 0 && r.add(hash-back, 1, now).repeats != 1 {
			t.Fatalf("datagram %d was forgotten", hash-back)
		}
	}
	if n := len(r.current) + len(r.previous); n > 2*generationSize {
		t.Errorf("it holds %d hashes", n)
	}
}

func FuzzHasOnlyTemplates(f *testing.F) {
	f.Add(flowgen.NewEncoder(schemas.IPFIX).Templates(time.Unix(1e9, 0))[0])
	f.Fuzz(func(t *testing.T, b []byte) {
		if hasOnlyTemplates(b) && b[1] != 9 && b[1] != 10 {
			t.Errorf("version %d has no templates", b[1])
		}
	})
}

func TestForwardNeverWaitsForAStuckTarget(t *testing.T) {
	f, err := New(Config{Targets: []string{"192.0.2.9:2055"}}, telemetry.Discard()) // it never runs, so nothing is sent
	if err != nil {
		t.Fatal(err)
	}
	payload := make([]byte, 1<<15)
	for i := range queueBytes/len(payload) + 7 {
		copy(payload, strconv.Itoa(i))
		f.Forward(at("192.0.2.1:1"), payload, time.Now())
	}
	if drops, _ := report(f.telemetry); drops["forward_queue_full"] != 7 {
		t.Errorf("the drops are %v", drops)
	}
}

func TestForwardRefusesItsOwnListener(t *testing.T) {
	for target, refused := range map[string]bool{"127.0.0.5:2055": true, "[::1]:2055": true, "0.0.0.0:4739": true, "127.0.0.1:4739": true, "127.0.0.2:4739": false, "127.0.0.1:9995": false} {
		if _, err := New(Config{Targets: []string{target}, Listeners: []netip.AddrPort{at("[::]:2055"), at("127.0.0.1:4739")}}, telemetry.Discard()); (err != nil) != refused {
			t.Errorf("%s: %v", target, err)
		}
	}
	own := at(listen(t).LocalAddr().String())
	f, _ := New(Config{Targets: []string{"localhost:" + strconv.Itoa(int(own.Port()))}, Listeners: []netip.AddrPort{own}}, telemetry.Discard())
	f.targets[0].lookUp(t.Context())
	f.Forward(at("127.0.0.2:1"), []byte("flows"), time.Now())
	drain(f)
	if drops, problems := report(f.telemetry); drops["forward_failed"] != 1 || !strings.Contains(problems, "own address") {
		t.Errorf("by name: %v, %q", drops, problems)
	}
}

func TestForwardFromItsOwnAddressKeepsAPortForEachRouter(t *testing.T) {
	for _, ownAddress := range []bool{true, false} {
		old := listen(t)
		f, _ := New(Config{Targets: []string{old.LocalAddr().String()}, OwnAddress: ownAddress}, telemetry.Discard())
		for i, source := range []string{"[2001:db8::1]:1", "[2001:db8::2]:1", "[2001:db8::1]:1"} { // no IPv4 packet can come from these
			f.Forward(at(source), []byte{byte(i)}, time.Now())
		}
		drain(f)
		var from [3]netip.AddrPort
		for range from {
			b := make([]byte, 1)
			_, source, err := old.ReadFromUDPAddrPort(b)
			if err != nil {
				t.Fatal(err)
			}
			from[b[0]] = source
		}
		if _, problems := report(f.telemetry); from[0] != from[2] || from[0] == from[1] || strings.Contains(problems, "IP version") == ownAddress {
			t.Errorf("own address %v: copies came from %v, and the status says %q", ownAddress, from, problems)
		}
	}
}
