// Package soak runs Weir for a long time under flows and route churn, and
// checks that it neither grows nor loses a flow. WEIR_SOAK sets the length.
package soak

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const (
	flowRate  = 2000 // a second
	churnRate = 50   // steps of four changes, for each router and second
	// The run is this many rounds that are alike. The first warms up, and the
	// last is compared with the second.
	rounds = 4
	// Route history lasts over a minute, so a shorter round would not get over its leak.
	shortest = rounds * 3 * time.Minute

	// What the last round may add.
	heapShare, heapSlack = 0.05, 2 << 20
	goroutineSlack       = 4
)

// watched is a process, and its samples by round.
type watched struct {
	*weirtest.Process
	name             string
	heap, goroutines [rounds][]float64
}

func (w *watched) sample(round int) {
	w.heap[round] = append(w.heap[round], result.LiveHeap(w.Process))
	w.goroutines[round] = append(w.goroutines[round], w.Metric("go_goroutines"))
}

func BenchmarkSoak(b *testing.B) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("WEIR_SOAK"), "20m"))
	if err != nil || length < shortest {
		b.Fatalf("WEIR_SOAK is %q; it takes a length of at least %v, such as 20m", os.Getenv("WEIR_SOAK"), shortest)
	}
	table := isp.Table(b)
	b.Setenv("GOGC", result.EagerGC)
	// Checkpoints and Kafka's retention come often enough to be part of each round.
	site := weirtest.NewSite(b, "worker.batch_interval=10s", "kafka.retention=4m", "rib.checkpoint_interval="+(length/rounds/2).String())
	up := site.Start("up", "--stages", "enrich,registry,console", "--config", isp.SaveContext(b, b.TempDir(), table))
	collector := site.Start("collect")
	processes := []*watched{{Process: up, name: "worker, broker and registry"}, {Process: collector, name: "collector"}}

	routes := newChurn(b, site.BMP, table)
	up.AwaitMetric(float64(isp.Routers*len(table.Prefixes)), "weir_rib_routes")
	sender := isp.NewSender(b, site.Flows, isp.Routers, isp.Datagrams(table.Prefixes, 1_000_000))
	var sending sync.WaitGroup
	sending.Go(func() {
		if _, err := sender.Pace(flowRate, length); err != nil {
			b.Error(err)
		}
	})
	soak(length, routes, processes)
	sending.Wait()

	for _, p := range processes {
		checkFlat(b, p)
	}
	audit(b, site, processes, sender.Sent)
	result.Report(b, "soak: minutes without a lost flow", length.Minutes(), "%d flows, %d route changes, %d BMP sessions replaced, %.0f compactions",
		sender.Sent.Flows, routes.changes, rounds*isp.Routers, up.Metric("weir_rib_compactions_total"))
}

// soak churns each second, and once a round has a route leak and each router reconnect.
func soak(length time.Duration, routes *churn, processes []*watched) {
	began, reconnects := time.Now(), 0
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for second := 0; ; second++ {
		<-tick.C
		turn := int(time.Since(began) / (length / rounds / isp.Routers))
		if turn >= rounds*isp.Routers {
			return
		}
		for ; reconnects <= turn; reconnects++ {
			routes.reconnect(isp.Router(reconnects % isp.Routers))
			if reconnects%isp.Routers == 0 {
				routes.leak(isp.Routers - 1)
			}
			for _, p := range processes {
				fmt.Printf("%v: %s: %.1f MB live, %.0f MB resident, %.0f goroutines\n", time.Since(began).Round(time.Second), p.name,
					result.LiveHeap(p.Process)/1e6, p.Metric("process_resident_memory_bytes")/1e6, p.Metric("go_goroutines"))
			}
		}
		if routes.step(churnRate); second%5 == 0 {
			for _, p := range processes {
				p.sample(turn / isp.Routers)
			}
		}
	}
}

// checkFlat compares each round's lowest heap. A leak raises that floor, and a
// checkpoint or a compaction that is under way does not.
func checkFlat(b *testing.B, p *watched) {
	var heap, goroutines [rounds]float64
	for i := range rounds {
		heap[i], goroutines[i] = slices.Min(p.heap[i])/1e6, result.Median(p.goroutines[i])
	}
	flat := func(what string, by [rounds]float64, allowed float64, format string) {
		before, after := by[1], by[rounds-1]
		result.AtMost(b, "soak: "+what+" of the "+p.name+", last round / second", after/before, allowed/before, format, by)
		if after > allowed {
			b.Errorf("the %s of the %s grew: "+format, what, p.name, by)
		}
	}
	flat("live heap", heap, heap[1]*(1+heapShare)+heapSlack/1e6, "%.1f MB by round")
	flat("goroutines", goroutines, goroutines[1]+goroutineSlack, "%.0f by round")
}

func audit(b *testing.B, site *weirtest.Site, processes []*watched, sent isp.Totals) {
	site.Await("SELECT count(), sum(bytes) FROM flows", fmt.Sprint(sent.Flows, "\t", sent.Bytes))
	for _, rollup := range []string{"flows_1m", "flows_5m", "flows_1h"} {
		site.Await("SELECT sum(flows) FROM "+rollup, strconv.Itoa(sent.Flows))
	}
	if n := site.Query("SELECT count() FROM flows WHERE route_source NOT IN ('router', 'other_router') OR in_if_provider = ''"); n != "0" {
		b.Errorf("%s flows lack their route or their interface", n)
	}
	for _, p := range processes {
		for _, metric := range []string{"weir_dropped_total", "weir_exporter_missed_total", "weir_enrich_flows_before_history_total"} {
			if n := p.Metric(metric); n != 0 {
				b.Errorf("%s of the %s is %v", metric, p.name, n)
			}
		}
	}
	if b.Failed() {
		b.FailNow()
	}
}
