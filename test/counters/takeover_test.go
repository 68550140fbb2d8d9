package counters

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/snmpgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func reading(index uint32, packets uint64) schemas.CounterReading {
	c := schemas.Counts{Octets: math.MaxUint64 - 1500 + 1000*packets, Packets: packets, Errors: packets}
	return schemas.CounterReading{Name: fmt.Sprint("et-", index), CounterValues: schemas.CounterValues{Index: index, Type: 6, Speed: 100, In: c, Out: c}}
}

// One router at the core and one at an edge site count the same packets. Port 1 has 64-bit
// counters by SNMP, port 2 has 32-bit ones, and port 3 has sFlow's. All wrap.
func TestCountersAndHealthOutlastWorkers(t *testing.T) {
	t.Parallel()
	var packets atomic.Uint64
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer conn.Close()
	serving.Go(func() {
		err := snmpgen.Serve(conn, "edge1", func() []schemas.CounterReading {
			narrow := reading(2, packets.Load())
			narrow.NarrowOctets = true
			return []schemas.CounterReading{reading(1, packets.Load()), narrow}
		})
		if err != nil {
			t.Error(err)
		}
	})
	mesh, port := weirtest.FreeAddress(t), netip.MustParseAddrPort(conn.LocalAddr().String()).Port()
	newSite := func(name string, sets ...string) *weirtest.Site { // each polls only its own router
		return weirtest.NewSite(t, append(sets, "site="+name, "enrich.snmp.counter_interval=1s", "worker.session_timeout=6s",
			fmt.Sprintf("enrich.snmp.targets=[{subnet: 127.0.0.1, site: %s, port: %d, community: c}]", name, port))...)
	}
	core := newSite("core", "overlay.listen="+mesh, "relay.import=weir.flows")
	edge := newSite("ams", "overlay.peers="+mesh, "relay.export=weir.flows", "worker.output_only=true", "worker.output_topic=enriched")
	core.Start("up", "--stages", "collect,relay,console")
	edge.Start("up")
	first := core.Start("enrich")

	var sent int
	agent, sockets := flowgen.NewEncoder(schemas.SFlow5), []net.Conn{weirtest.Dial(t, "udp", "127.0.0.1", core.Flows), weirtest.Dial(t, "udp", "127.0.0.1", edge.Flows)}
	send := func(datagrams [][]byte) {
		for _, socket := range sockets {
			weirtest.Send(t, socket, datagrams...)
		}
		sent += len(datagrams)
	}
	count := func(more uint64) {
		time.Sleep(1100 * time.Millisecond) // readings are a second apart at least
		send(agent.Counters(time.Now(), []schemas.CounterReading{reading(3, packets.Add(more))}))
	}
	send(agent.Encode(time.Now(), []schemas.Flow{flow(1, 2, 1000, 1)}))
	agent.Counters(time.Now(), []schemas.CounterReading{{}}) // lost on the way
	count(0)
	count(0)
	core.Await("SELECT uniqExact(site, if_index) FROM interface_counters", "6")

	count(1)
	second := core.Start("enrich")
	count(10)
	count(100)
	first.Kill()
	count(1000)
	second.Stop()
	count(10_000)
	third := core.Start("enrich")
	count(100_000)
	core.Await(`SELECT DISTINCT sum(in_octets), sum(out_packets), sum(in_errors), sum(seconds) = max(toUInt32(time) + last_second) - min(toUInt32(time) + first_second)
		FROM interface_counters FINAL GROUP BY site, if_index`, "111111000\t111111\t111111\t1")
	core.Await("SELECT DISTINCT sum(datagrams), sum(flows), sum(missed) FROM exporter_health FINAL GROUP BY site", fmt.Sprint(sent, "\t1\t1"))

	// A new worker knows both routers and their loss, though it hears neither, and a third that was last heard a week ago.
	third.Stop()
	core.Query(`INSERT INTO exporter_health (time, last_seen, site, exporter, datagrams, flows)
		SELECT toStartOfFiveMinutes(now() - 604800) AS at, at, 'core', '::ffff:192.0.2.9', 1, 1`)
	last := core.Start("enrich")
	awaitProblems(t, core, true, "exporter 127.0.0.1 at ams", "1 sequence numbers never arrived", "exporter 192.0.2.9 at core", "Nothing from it has been read since")
	if seen := last.Metric("weir_exporter_last_seen_timestamp_seconds", `exporter="192.0.2.9"`); math.Abs(float64(time.Now().Unix())-604800-seen) > 3600 {
		t.Errorf("it was last seen at %v", seen)
	}
	if r := core.Try("status", "forget", "127.0.0.1"); r.Status != 2 || !strings.Contains(r.Stderr, "--site") {
		t.Errorf("an address at two sites gives %+v", r)
	}
	if r := core.Try("status", "forget", "192.0.2.10"); r.Status != 1 {
		t.Errorf("an unknown address gives %+v", r)
	}
	core.Run("status", "forget", "192.0.2.9", "edge1", "--site", "core")
	awaitProblems(t, core, false, "at core")
	send(agent.Encode(time.Now(), []schemas.Flow{flow(1, 2, 1000, 1)}))
	awaitProblems(t, core, true, "exporter 127.0.0.1 at core")
}
