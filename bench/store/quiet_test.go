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
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

var quietLength = flag.Duration("quiet", 5*time.Minute, "how long BenchmarkQuietSite runs")

// BenchmarkQuietSite sends 100 flows a second, from two routers, to a `weir up` of the
// first release and to one of this checkout. Each has its default batch interval.
func BenchmarkQuietSite(b *testing.B) {
	defaults, err := config.Source{}.Load()
	isp.Must(b, err)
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
	before := [2]usage{usageOf(b, ups[0].PID()), usageOf(b, ups[1].PID())}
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
	now, first := usageOf(b, ups[0].PID()).since(before[0]), usageOf(b, ups[1].PID()).since(before[1])
	for _, site := range sites {
		site.Await("SELECT sum(flows) FROM flows_1h", fmt.Sprint(len(sentAt)*perDatagram))
	}
	report := func(what, unit string, goal, scale float64, now, first shares) {
		result.AtMost(b, "quiet site: "+what+" / the first release's", (now.own+now.engine)/(first.own+first.engine), goal,
			"%s over %v: %.1f in Weir and its Kafka and %.1f in ClickHouse, against %.1f and %.1f",
			unit, *quietLength, now.own*scale, now.engine*scale, first.own*scale, first.engine*scale)
	}
	report("bytes written", "GB a day", 0.1, 86400/1e9/quietLength.Seconds(), now.written, first.written)
	report("CPU", "percent of a core", 0.25, 100/quietLength.Seconds(), now.cpu, first.cpu)
	result.AtMost(b, "quiet site: the most seconds of flows that were not yet stored", slices.Max(delays).Seconds(), 10, "in %d looks", len(delays))
}

// shares divides an amount between a `weir up` and its child, ClickHouse.
type shares struct{ own, engine float64 }

// usage is seconds of CPU, and bytes sent to the disk less those deleted before they got there.
type usage struct{ cpu, written shares }

func (u usage) since(before usage) usage {
	less := func(a, b shares) shares { return shares{a.own - b.own, a.engine - b.engine} }
	return usage{less(u.cpu, before.cpu), less(u.written, before.written)}
}

func usageOf(b *testing.B, pid int) (u usage) {
	all, err := procfs.AllProcs()
	isp.Must(b, err)
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && (p.PID == pid || stat.PPID == pid) {
			io, err := p.IO()
			isp.Must(b, err)
			cpu, written := &u.cpu.engine, &u.written.engine
			if p.PID == pid {
				cpu, written = &u.cpu.own, &u.written.own
			}
			*cpu += stat.CPUTime()
			*written += float64(int64(io.WriteBytes) - io.CancelledWriteBytes)
		}
	}
	return u
}
