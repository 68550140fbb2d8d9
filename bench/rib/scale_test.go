package rib_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

func BenchmarkLoad(b *testing.B) {
	firstPeer()
	n := len(fullTable().Prefixes)
	t := result.Compare(3, func() { loaded(newSharded(1)) }, func() { loaded(&bare{}) }, func() { loaded(&locked{subject: newSharded(1)}) })
	result.AtMost(b, "rib: loading a table / inserts into bart", ratio(t[0], t[1]), 5,
		"%.0f ns a route; bart %.0f ns; one lock %.0f ns", nanos(t[0], n), nanos(t[1], n), nanos(t[2], n))
}

// BenchmarkFiftyRouters takes the heap straight after loading, before any
// release or compaction. Routers share nothing but the prefix index, so sending
// all of them the same table saves no memory.
func BenchmarkFiftyRouters(b *testing.B) {
	const routers = 50
	one, addrs, prefixes := loaded(newSharded(1)), millionIPv4(), len(fullTable().Prefixes)
	before := heap()
	tree := loaded(&bare{})
	treeBytes := (heap() - before) / float64(prefixes)

	// One shard copies a prefix's whole list at each change, so five tables must do.
	var tables [5][]*schemas.RouteUpdate
	for n := range tables {
		tables[n] = updatesOf(fullTable(), n)
	}
	before = heap()
	shard := newSharded(1)
	lockTime := result.CPU(func() {
		for write, n := (&locked{subject: shard}).writer(0), 0; n < len(tables); n++ {
			write(tables[n]...)
		}
	})
	lockBytes := (heap() - before) / float64(shard.Stats().Routers[0].Routes)
	runtime.KeepAlive(&tables)

	before = heap()
	all := newSharded(routers)
	load := func(from, to int) time.Duration {
		return result.CPU(func() {
			for n := from; n < to; n++ {
				w := all.router(n)
				for _, u := range firstPeer() {
					timed := *u
					timed.Time = schemas.At(time.Now().Truncate(time.Millisecond))
					check(w.Apply(&timed))
				}
				w.Publish()
			}
		})
	}
	// The first table also builds the index, which could hide a cost that grows.
	first, next, middle, last := load(0, 1), load(1, 5), load(5, routers-4), load(routers-4, routers)
	five := first + next
	fifty := five + middle + last
	result.AtMost(b, "rib: loading, time a route at 50 M routes / at 5 M", ratio(fifty, 10*five), 1.25,
		"%.0f / %.0f ns; the last four tables %.0f, the second to fifth %.0f ns; one lock at 5 M %.0f ns",
		nanos(fifty, routers*prefixes), nanos(five, 5*prefixes), nanos(last, 4*prefixes), nanos(next, 4*prefixes), nanos(lockTime, 5*prefixes))

	bytes, stats := (heap()-before)/float64(routers*prefixes), all.Stats().Routers[routers-1]
	result.AtMost(b, "rib: heap bytes a route, 50 routers", bytes, 40,
		"%d routes and %d attribute sets each; bart, with no attributes, %.1f; one lock at 5 M %.1f",
		stats.Routes, stats.Attributes, treeBytes, lockBytes)

	n := len(addrs)
	t := result.Compare(5, sweep(all, addrs), sweep(one, addrs), sweep(tree, addrs), sweep(&locked{subject: all}, addrs))
	result.AtMost(b, "rib: lookup with 50 routers / with one", ratio(t[0], t[1]), 2,
		"%.0f / %.0f ns; bart %.0f ns; all 50 behind one lock %.0f ns", nanos(t[0], n), nanos(t[1], n), nanos(t[2], n), nanos(t[3], n))
}

// BenchmarkTenRounds compares the heap after the last round with that after the
// first, both with the table announced and with it withdrawn.
func BenchmarkTenRounds(b *testing.B) {
	gone := withdrawals(firstPeer())
	rounds := func(s subject, release func()) (first, last [2]float64) {
		before, write := heap(), s.writer(0)
		for round := range 10 {
			for i, updates := range [][]*schemas.RouteUpdate{firstPeer(), gone} {
				write(updates...)
				release()
				switch round {
				case 0:
					first[i] = (heap() - before) / 1e6
				case 9:
					last[i] = (heap() - before) / 1e6
				}
			}
		}
		runtime.KeepAlive(s)
		return first, last
	}
	// The RIB's first index is allocated with it, and counts too.
	before := heap()
	ours := newSharded(1)
	empty := (heap() - before) / 1e6
	first, last := rounds(ours, func() { ours.router(0).Release(schemas.At(time.Now())) })
	treeFirst, treeLast := rounds(&bare{}, func() {})
	runtime.KeepAlive(gone)
	result.AtMost(b, "rib: heap after ten rounds / after one", max((last[0]+empty)/(first[0]+empty), (last[1]+empty)/(first[1]+empty)), 1.1,
		"announced %.0f / %.0f MB, withdrawn %.0f / %.0f MB; bart announced %.0f / %.0f MB",
		last[0]+empty, first[0]+empty, last[1]+empty, first[1]+empty, treeLast[0], treeFirst[0])
}
