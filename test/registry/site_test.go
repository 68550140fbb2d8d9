//go:build suite

// Package registry_test drives the registry with real processes, on the embedded
// broker or, with WEIR_TEST_KAFKA=apache, on Apache Kafka.
package registry_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

var apache = os.Getenv("WEIR_TEST_KAFKA") == "apache"

func TestMain(m *testing.M) {
	// These tests mostly wait for leases, so all run at once however few the
	// cores, unless each needs a Java process.
	parallel := "5"
	if apache {
		parallel = "2"
	}
	if err := flag.Set("test.parallel", parallel); err != nil {
		panic(err)
	}
	m.Run()
}

// node is a row of `weir nodes`.
type node struct {
	Name, Slot, State string
	Partitions        []int
	Config            int
}

// awaitNodes waits until `weir nodes` shows what ok wants, and returns that by name.
func awaitNodes(t *testing.T, site *weirtest.Site, what string, ok func(map[string]node) bool) (nodes map[string]node) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		r := site.Try("nodes", "--format", "json")
		nodes = map[string]node{}
		for line := range strings.Lines(r.Stdout) {
			var n node
			if err := json.Unmarshal([]byte(line), &n); err != nil {
				t.Fatalf("%v: %s", err, line)
			}
			nodes[n.Name] = n
		}
		if r.Status != 0 || !ok(nodes) {
			return fmt.Errorf("want %s, got %+v %s", what, nodes, r.Stderr)
		}
		return nil
	})
	return nodes
}

// traffic sends flows, each with its own number as its byte count.
type traffic struct {
	site *weirtest.Site
	sent atomic.Int64
	stop func()
}

// sendFlows sends until it is stopped, slowly enough for a busy machine to lose none.
func sendFlows(t *testing.T, site *weirtest.Site) *traffic {
	var conns [16]net.Conn // many exporters, so that every partition has flows
	for i := range conns {
		dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.IPv4(127, 0, 1, byte(1+i))}}
		conn, err := dialer.Dial("udp", site.Flows)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		conns[i] = conn
	}
	tr, done := &traffic{site: site}, make(chan struct{})
	var wg sync.WaitGroup
	tr.stop = sync.OnceFunc(func() { close(done); wg.Wait() })
	t.Cleanup(tr.stop)
	wg.Go(func() {
		encoder := flowgen.NewEncoder(schemas.NetFlow5)
		mix := flowgen.NewMix(1, []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")})
		for i := range 20_000 {
			flows := mix.Flows(time.Now(), 1)
			flows[0].Bytes = uint64(1000 + i)
			for _, datagram := range encoder.Encode(time.Now(), flows) {
				if _, err := conns[i%len(conns)].Write(datagram); err != nil {
					t.Error(err)
				}
			}
			tr.sent.Add(1)
			select {
			case <-done:
				return
			case <-time.After(25 * time.Millisecond):
			}
		}
	})
	return tr
}

// arrives waits until all that has been sent so far is stored, each flow once.
func (tr *traffic) arrives() {
	n := tr.sent.Load()
	tr.site.Await(fmt.Sprintf("SELECT count(), uniqExact(bytes) FROM flows WHERE bytes < %d", 1000+n), fmt.Sprintf("%d\t%d", n, n))
}

// finish stops sending, and checks that every flow is there once.
func (tr *traffic) finish() {
	tr.stop()
	tr.site.Await("SELECT count(), uniqExact(bytes) FROM flows", fmt.Sprintf("%[1]d\t%[1]d", tr.sent.Load()))
}
