package rib_test

import (
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

const (
	gridRouters = 8
	gridRoutes  = 500_000
	gridBatch   = 64
	cellTime    = 300 * time.Millisecond
)

var (
	gridWriters = []int{0, 1, 2, 4, 8}
	gridReaders = []int{1, 4, 16}
	gridNames   = []string{"Weir", "bart behind a lock", "one shard behind a lock"}
)

// latency is in nanoseconds, for one lookup or one update.
type latency struct{ mean, p99 float64 }

type cell struct{ read, write latency }

type cellKey struct{ subject, writers, readers int }

// BenchmarkGrid gives eight routers the same 62,500 prefixes. With one shard
// they are eight peers; bart, which has one value a prefix, holds the prefixes
// once. If WEIR_PLOT names a file, the plot goes there.
func BenchmarkGrid(b *testing.B) {
	var prefixes []netip.Prefix
	for all, i := fullTable().Prefixes, 0; i < gridRoutes/gridRouters; i++ {
		prefixes = append(prefixes, all[i*len(all)/(gridRoutes/gridRouters)])
	}
	table, addrs := routegen.New(routegen.Config{Prefixes: prefixes}), addresses(prefixes, 10_000, netip.Addr.IsValid)
	var updates [gridRouters][]*schemas.RouteUpdate
	for n := range updates {
		updates[n] = updatesOf(table, n)
	}
	cells := map[cellKey]cell{}
	for i, s := range []subject{newSharded(gridRouters), &locked{subject: &bare{}}, &locked{subject: newSharded(1)}} {
		var writes []func()
		for n := range updates {
			s.writer(n)(updates[n]...)
			writes = append(writes, flap(s.writer(n), updates[n]))
		}
		if i == 0 {
			result.AtMost(b, "rib: allocations in 10,000 lookups", testing.AllocsPerRun(5, sweep(s, addrs)), 0, "on the grid's table")
		}
		for _, writers := range gridWriters {
			for _, readers := range gridReaders {
				c := runCell(s, writes[:writers], readers, addrs)
				cells[cellKey{i, writers, readers}] = c
				fmt.Printf("%-24s %d writers %2d readers: read %6.0f ns, p99 %7.0f; write %8.0f ns, p99 %9.0f\n",
					gridNames[i], writers, readers, c.read.mean, c.read.p99, c.write.mean, c.write.p99)
			}
		}
	}
	ours, lock := cells[cellKey{0, 8, 16}], cells[cellKey{2, 8, 16}]
	result.Report(b, "rib: grid, 8 writers and 16 readers, read p99 / with one lock", ours.read.p99/lock.read.p99, "%.0f / %.0f ns", ours.read.p99, lock.read.p99)
	result.Report(b, "rib: grid, 8 writers and 16 readers, write p99 / with one lock", ours.write.p99/lock.write.p99, "%.0f / %.0f ns", ours.write.p99, lock.write.p99)
	if path := os.Getenv("WEIR_PLOT"); path != "" {
		check(plotGrid(path, cells))
	}
}

func runCell(s subject, writes []func(), readers int, addrs []netip.Addr) cell {
	work := slices.Clone(writes)
	for r := range readers {
		read, at := s.reader(), 601*r
		work = append(work, func() {
			at = (at + gridBatch) % (len(addrs) - gridBatch)
			read(addrs[at : at+gridBatch])
		})
	}
	runtime.GC()
	var stop atomic.Bool
	var group sync.WaitGroup
	times := make([][]time.Duration, len(work))
	for i, f := range work {
		group.Go(func() {
			own := []time.Duration{wall(f)}
			for !stop.Load() {
				own = append(own, wall(f))
			}
			times[i] = own
		})
	}
	time.Sleep(cellTime)
	stop.Store(true)
	group.Wait()
	return cell{summarize(times[len(writes):], gridBatch), summarize(times[:len(writes)], 1)}
}

func summarize(times [][]time.Duration, per int) latency {
	all := slices.Concat(times...)
	if len(all) == 0 {
		return latency{}
	}
	slices.Sort(all)
	var sum time.Duration
	for _, t := range all {
		sum += t
	}
	return latency{nanos(sum, per*len(all)), nanos(all[len(all)*99/100], per)}
}
