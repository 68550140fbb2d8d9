package rib_test

import (
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

func BenchmarkLookup(b *testing.B) {
	ours, tree := loaded(newSharded(1)), loaded(&bare{})
	fast := fastCopy(tree)
	for _, family := range []struct {
		name  string
		addrs []netip.Addr
		goal  float64
	}{
		{"IPv4", millionIPv4(), 1.0 / 3},
		{"IPv6", addresses(fullTable().Prefixes, 1_000_000, netip.Addr.Is6), 1.5},
	} {
		n := len(family.addrs)
		t := result.Compare(5, sweep(ours, family.addrs), sweep(tree, family.addrs), sweep(&locked{subject: ours}, family.addrs),
			sweep(fast, family.addrs), sweepBy(1, ours, family.addrs))
		result.AtMost(b, "rib: whole "+family.name+" lookup, in batches / bare bart lookup", ratio(t[0], t[1]), family.goal,
			"%.0f ns; bart %.0f ns; one lock %.0f ns", nanos(t[0], n), nanos(t[1], n), nanos(t[2], n))
		result.Report(b, "rib: whole "+family.name+" lookup, in batches / bare bart.Fast lookup", ratio(t[0], t[3]), "bart.Fast %.0f ns", nanos(t[3], n))
		result.Report(b, "rib: whole "+family.name+" lookup, one at a time / bare bart lookup", ratio(t[4], t[1]), "%.0f ns", nanos(t[4], n))
	}
}

// BenchmarkFlow looks up both addresses of a flow, with four full-table routers.
func BenchmarkFlow(b *testing.B) {
	addrs := addresses(fullTable().Prefixes, 1_000_000, netip.Addr.IsValid)
	own := newSharded(4)
	for n := range 4 {
		own.writer(n)(firstPeer()...)
	}
	own.sources = slices.Clone(addrs)
	slices.Reverse(own.sources)
	stranger := *own
	stranger.exporters = []netip.Addr{routerID(99).Addr}
	t := result.Compare(3, sweep(own, addrs), sweep(&stranger, addrs))
	result.Report(b, "rib: flow from an exporter with no router / with one", ratio(t[1], t[0]),
		"%.0f and %.0f ns a flow, two lookups, four routers", nanos(t[1], len(addrs)), nanos(t[0], len(addrs)))
}

// beside runs f while another goroutine repeats work, and returns f's wall time.
func beside(work, f func()) time.Duration {
	var stop atomic.Bool
	var worker sync.WaitGroup
	worker.Go(func() {
		for !stop.Load() {
			work()
		}
	})
	defer worker.Wait()
	defer stop.Store(true)
	return wall(f)
}

func wall(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// BenchmarkBesideWriter uses wall time, since waiting for a lock costs no CPU.
func BenchmarkBesideWriter(b *testing.B) {
	var quiet, busy [3]time.Duration
	addrs := millionIPv4()
	for i, s := range []subject{newSharded(1), &locked{subject: &bare{}}, &locked{subject: newSharded(1)}} {
		read, write := sweep(loaded(s), addrs), flap(s.writer(0), firstPeer())
		var alone, together []time.Duration
		runtime.GC()
		for range 7 {
			alone, together = append(alone, wall(read)), append(together, beside(write, read))
		}
		quiet[i], busy[i] = result.Median(alone), result.Median(together)
	}
	n := len(addrs)
	result.AtMost(b, "rib: lookup beside a writer / alone", ratio(busy[0], quiet[0]), 1.3,
		"%.0f / %.0f ns; bart with a lock %.0f / %.0f ns; one lock %.0f / %.0f ns",
		nanos(busy[0], n), nanos(quiet[0], n), nanos(busy[1], n), nanos(quiet[1], n), nanos(busy[2], n), nanos(quiet[2], n))
}

func BenchmarkTenPeers(b *testing.B) {
	plain, tree := loaded(newSharded(1)), loaded(&bare{})
	before, ten := heap(), newSharded(1)
	for n := range 10 {
		ten.writer(0)(updatesOf(fullTable(), n)...)
		ten.hops = append(ten.hops, peer(n).Addr) // on average, the fifth route is the flow's
	}
	ten.router(0).Release(schemas.At(time.Now()))
	bytes := (heap() - before) / float64(ten.Stats().Routers[0].Routes)
	addrs := millionIPv4()
	t := result.Compare(5, sweep(ten, addrs), sweep(plain, addrs), sweep(tree, addrs), sweep(&locked{subject: ten}, addrs))
	n := len(addrs)
	result.AtMost(b, "rib: lookup with ten full-table peers / with one", ratio(t[0], t[1]), 2,
		"%.0f / %.0f ns; bart %.0f ns; one lock %.0f ns; %.1f bytes a route", nanos(t[0], n), nanos(t[1], n), nanos(t[2], n), nanos(t[3], n), bytes)
}

// BenchmarkFlapping looks up only the prefix that flapped, with all its history kept.
func BenchmarkFlapping(b *testing.B) {
	plain, flapped, tree := loaded(newSharded(1)), loaded(newSharded(1)), loaded(&bare{})
	u := *firstPeer()[len(firstPeer())/2]
	u.Routes = u.Routes[:1]
	w := flapped.router(0)
	for range 10_000 {
		for _, u.Action = range []schemas.Action{schemas.Withdraw, schemas.Announce} {
			u.Time = schemas.At(time.Now())
			check(w.Apply(&u))
		}
	}
	w.Publish()
	const n = 1_000_000
	addrs := slices.Repeat([]netip.Addr{u.Routes[0].Prefix.Addr()}, n)
	t := result.Compare(5, sweep(flapped, addrs), sweep(plain, addrs), sweep(tree, addrs), sweep(&locked{subject: flapped}, addrs))
	result.AtMost(b, "rib: lookup of a prefix after 10,000 flaps / before", ratio(t[0], t[1]), 2,
		"%.0f / %.0f ns; bart %.0f ns; one lock %.0f ns", nanos(t[0], n), nanos(t[1], n), nanos(t[2], n), nanos(t[3], n))
}

// longestRead returns the longest that a batch took while work ran.
func longestRead(s subject, work func()) (longest, total time.Duration) {
	read, addrs, at := s.reader(), millionIPv4(), 0
	runtime.GC()
	total = beside(func() {
		at = (at + batchSize) % (len(addrs) - batchSize)
		longest = max(longest, wall(func() { read(addrs[at : at+batchSize]) }))
	}, work)
	return longest, total
}

// BenchmarkPeerDown takes one of two full-table peers down and compacts the
// shard. A reader that waited for that would show a ratio of 1.
func BenchmarkPeerDown(b *testing.B) {
	second := updatesOf(fullTable(), 1)
	flush := func(s *sharded) {
		w, now := s.router(0), schemas.At(time.Now())
		check(w.Apply(&schemas.RouteUpdate{Time: now, Action: schemas.PeerDown, Peer: peer(1)}))
		w.Publish()
		if !w.Release(now) {
			w.Compact()
		}
	}
	ours := loaded(newSharded(1))
	ours.writer(0)(second...)
	longest, total := longestRead(ours, func() { flush(ours) })

	ours.writer(0)(second...)
	lock := &locked{subject: ours}
	longestLocked, _ := longestRead(lock, func() {
		lock.mu.Lock()
		defer lock.mu.Unlock()
		flush(ours)
	})

	tree, gone := loaded(&locked{subject: &bare{}}), withdrawals(firstPeer())
	longestTree, _ := longestRead(tree, func() { tree.writer(0)(gone...) })
	result.AtMost(b, "rib: longest batch during a peer flush and compaction / their time", ratio(longest, total), 0.25,
		"%v of %v; bart with a lock %v; one lock %v", longest, total, longestTree, longestLocked)
}

func withdrawals(updates []*schemas.RouteUpdate) (gone []*schemas.RouteUpdate) {
	for _, u := range updates {
		w := *u
		w.Action = schemas.Withdraw
		gone = append(gone, &w)
	}
	return gone
}
