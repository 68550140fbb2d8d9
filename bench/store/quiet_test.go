package store

import (
	"flag"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

var quietLength = flag.Duration("quiet", 5*time.Minute, "how long BenchmarkQuietSite runs")

// BenchmarkQuietSite sends 100 flows a second, from two routers, to a `weir up` of the
// first release and to one of this checkout. Each has its default batch interval.
func BenchmarkQuietSite(b *testing.B) {
	defaults, err := config.Source{}.Load()
	must(b, err)
	var sites [2]*weirtest.Site
	var ups [2]*weirtest.Process
	var conns [2][2]net.Conn
	for i, interval := range []time.Duration{defaults.Worker.BatchInterval, time.Second} {
		sites[i] = weirtest.NewSite(b, "worker.batch_interval="+interval.String())
		if i == 1 {
			sites[i].Binary = result.Release(b)
		}
		ups[i] = sites[i].Start("up")
		for r := range conns[i] {
			conns[i][r] = weirtest.Dial(b, "udp", fmt.Sprint("127.0.0.", 2+r), sites[i].Flows)
		}
	}
	spent := func() (cpu, written [2]float64) {
		for i, up := range ups {
			cpu[i], written[i] = result.TreeCPU(b, up.PID()), bytesWritten(b, up.PID())
		}
		return cpu, written
	}
	cpuBefore, writtenBefore := spent()
	m, encoders := newMix(time.Now()), [2]*flowgen.Encoder{flowgen.NewEncoder(schemas.IPFIX), flowgen.NewEncoder(schemas.IPFIX)}
	var sentAt []time.Time // of each datagram
	var delays []time.Duration
	const perDatagram = 10
	tick := time.NewTicker(time.Second * perDatagram / 100)
	defer tick.Stop()
	for began := time.Now(); time.Since(began) < *quietLength; <-tick.C {
		r := len(sentAt) % 2
		datagrams := encoders[r].Encode(time.Now(), m.flows(flowsPerDatagram)[:perDatagram])
		for i := range ups {
			weirtest.Send(b, conns[i][r], datagrams...)
		}
		if sentAt = append(sentAt, time.Now()); len(sentAt)%31 == 0 { // seldom, since asking costs CPU too
			ups[1].Metric("weir_worker_stored_flows_total")
			waiting := len(sentAt) - int(ups[0].Metric("weir_worker_stored_flows_total"))/perDatagram
			delays = append(delays, time.Duration(waiting)*time.Second*perDatagram/100)
		}
	}
	cpu, written := spent()
	for i := range ups {
		cpu[i], written[i] = (cpu[i]-cpuBefore[i])/quietLength.Seconds(), (written[i]-writtenBefore[i])/quietLength.Seconds()*86400/1e9
		sites[i].Await("SELECT sum(flows) FROM flows_1h", fmt.Sprint(len(sentAt)*perDatagram))
	}
	result.AtMost(b, "quiet site: bytes written / the first release's", written[0]/written[1], 0.1, "%.1f GB a day against %.1f, over %v", written[0], written[1], *quietLength)
	result.AtMost(b, "quiet site: CPU / the first release's", cpu[0]/cpu[1], 0.25, "%.1f%% of a core against %.1f%%, with ClickHouse and Kafka", cpu[0]*100, cpu[1]*100)
	result.AtMost(b, "quiet site: the most seconds of flows that were not yet stored", slices.Max(delays).Seconds(), 10, "in %d looks", len(delays))
}

// bytesWritten is what a process and its children have sent to the disk, less what they deleted before it got there.
func bytesWritten(b *testing.B, pid int) (total float64) {
	all, err := procfs.AllProcs()
	must(b, err)
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && (p.PID == pid || stat.PPID == pid) {
			io, err := p.IO()
			must(b, err)
			total += float64(int64(io.WriteBytes) - io.CancelledWriteBytes)
		}
	}
	return total
}
