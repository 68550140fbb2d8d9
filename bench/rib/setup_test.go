// Package rib_test measures the RIB beside bare bart tables, and beside itself
// with one shard behind one RWMutex.
package rib_test

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gaissmai/bart"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

const (
	site      = "bench"
	batchSize = 256 // flows in one call
	datagram  = 32  // flows in a row from one exporter
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// fullTable is on the real prefix list, or without the corpus on a made-up one.
var fullTable = sync.OnceValue(func() *routegen.Table {
	c := routegen.Config{Seed: 1, AttributeSets: 150_000}
	if corpus := os.Getenv("WEIR_CORPUS"); corpus != "" {
		c.Prefixes = must(routegen.ReadPrefixes(filepath.Join(corpus, "prefixes", "full-table", "prefixes.txt.gz")))
	} else {
		c.Prefixes = routegen.Prefixes(1, 1_060_000)
	}
	return routegen.New(c)
})

var firstPeer = sync.OnceValue(func() []*schemas.RouteUpdate { return updatesOf(fullTable(), 0) })

func routerID(n int) schemas.RouterID {
	return schemas.RouterID{Site: site, Addr: netip.AddrFrom4([4]byte{198, 51, 100, byte(n)})}
}

func peer(n int) schemas.Peer {
	addr := netip.AddrFrom4([4]byte{203, 0, 113, byte(n)})
	return schemas.Peer{Addr: addr, BGPID: addr, AS: uint32(64500 + n)}
}

func updatesOf(t *routegen.Table, n int) []*schemas.RouteUpdate {
	return slices.Collect(t.Updates(peer(n), peer(n).Addr, peer(n).Addr))
}

// addresses returns n addresses, each in a random prefix of those that fit.
func addresses(prefixes []netip.Prefix, n int, fits func(netip.Addr) bool) []netip.Addr {
	rng, list := rand.New(rand.NewPCG(1, 1)), make([]netip.Addr, 0, n)
	for len(list) < n {
		if p := prefixes[rng.IntN(len(prefixes))]; fits(p.Addr()) {
			list = append(list, routegen.RandomAddr(rng, p))
		}
	}
	return list
}

var millionIPv4 = sync.OnceValue(func() []netip.Addr { return addresses(fullTable().Prefixes, 1_000_000, netip.Addr.Is4) })

// subject is a table under test.
type subject interface {
	// writer returns a function that applies updates and shows them to readers.
	writer(n int) func(...*schemas.RouteUpdate)
	// reader returns a function that looks up a batch, and counts the routes found.
	reader() func([]netip.Addr) int
}

// sharded is the RIB as Weir uses it.
type sharded struct {
	*rib.RIB
	exporters []netip.Addr // that flows come from, in turn
	hops      []netip.Addr // that flows name, in turn
	sources   []netip.Addr // likewise, if flows have a source
}

func newSharded(routers int) *sharded {
	s := &sharded{RIB: rib.New(rib.Config{})}
	for n := range routers {
		s.exporters = append(s.exporters, routerID(n).Addr)
	}
	return s
}

func (s *sharded) router(n int) *rib.Router { return must(s.Router(routerID(n))) }

// writer keeps about 100,000 updates of history.
func (s *sharded) writer(n int) func(...*schemas.RouteUpdate) {
	const history = 100_000
	w := s.router(n)
	return func(updates ...*schemas.RouteUpdate) {
		for i, u := range updates {
			timed := *u
			timed.Time = schemas.At(time.Now())
			check(w.Apply(&timed))
			if i%64 == 63 {
				w.Publish()
			}
		}
		w.Publish()
		if rand.IntN(history) < len(updates) {
			w.Release(schemas.At(time.Now()))
		}
	}
}

func (s *sharded) reader() func([]netip.Addr) int {
	reader, flows, turn := s.NewReader(), make([]schemas.Flow, batchSize), 0
	for i := range flows {
		flows[i].Site = site
	}
	return func(addrs []netip.Addr) (found int) {
		batch, now := flows[:len(addrs)], schemas.At(time.Now())
		var exporter netip.Addr
		for i := range batch {
			if i%datagram == 0 {
				turn++
				exporter = s.exporters[turn%len(s.exporters)]
			}
			f := &batch[i]
			f.Time, f.Exporter, f.DstAddr, f.NextHop, f.DstAS = now, exporter, addrs[i], netip.Addr{}, 0
			if s.hops != nil {
				f.NextHop = s.hops[i%len(s.hops)]
			}
			if s.sources != nil {
				f.SrcAddr = s.sources[(turn*datagram+i%datagram)%len(s.sources)]
			}
		}
		reader.Enrich(batch)
		for i := range batch {
			if batch[i].DstAS != 0 {
				found++
			}
		}
		return found
	}
}

// locked puts a subject behind one lock, and all writers on its first shard.
type locked struct {
	subject
	mu sync.RWMutex
}

func (l *locked) writer(int) func(...*schemas.RouteUpdate) {
	write := l.subject.writer(0)
	return func(updates ...*schemas.RouteUpdate) {
		l.mu.Lock()
		defer l.mu.Unlock()
		write(updates...)
	}
}

func (l *locked) reader() func([]netip.Addr) int {
	read := l.subject.reader()
	return func(addrs []netip.Addr) int {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return read(addrs)
	}
}

// bare is a bart table of origin AS numbers: no route choice, attributes or history.
type bare struct{ bart.Table[uint32] }

// bareFast is the same in bart's larger and faster table. It is only read.
type bareFast struct {
	subject
	table bart.Fast[uint32]
}

func fastCopy(from *bare) *bareFast {
	t := &bareFast{subject: from}
	for prefix, as := range from.All() {
		t.table.Insert(prefix, as)
	}
	return t
}

func (t *bareFast) reader() func([]netip.Addr) int {
	return func(addrs []netip.Addr) (found int) {
		for _, a := range addrs {
			if as, _ := t.table.Lookup(a); as != 0 {
				found++
			}
		}
		return found
	}
}

func (t *bare) writer(int) func(...*schemas.RouteUpdate) {
	return func(updates ...*schemas.RouteUpdate) {
		for _, u := range updates {
			for _, r := range u.Routes {
				if u.Action == schemas.Announce {
					t.Insert(r.Prefix, u.Attributes.ASPath[len(u.Attributes.ASPath)-1])
				} else {
					t.Delete(r.Prefix)
				}
			}
		}
	}
}

func (t *bare) reader() func([]netip.Addr) int {
	return func(addrs []netip.Addr) (found int) {
		for _, a := range addrs {
			if as, _ := t.Lookup(a); as != 0 {
				found++
			}
		}
		return found
	}
}

func loaded[S subject](s S) S {
	s.writer(0)(firstPeer()...)
	return s
}

// sweep returns a function that looks up all the addresses, and panics unless
// nearly all have a route.
func sweep(s subject, addrs []netip.Addr) func() { return sweepBy(batchSize, s, addrs) }

func sweepBy(size int, s subject, addrs []netip.Addr) func() {
	read := s.reader()
	return func() {
		found := 0
		for batch := range slices.Chunk(addrs, size) {
			found += read(batch)
		}
		if found < len(addrs)*9/10 {
			panic("the lookups found too few routes")
		}
	}
}

// flap returns a function that withdraws one route, or announces it again.
func flap(write func(...*schemas.RouteUpdate), updates []*schemas.RouteUpdate) func() {
	rng, one := rand.New(rand.NewPCG(2, 2)), []*schemas.RouteUpdate{{}}
	return func() {
		if u := one[0]; u.Action == schemas.Withdraw {
			u.Action = schemas.Announce
		} else {
			*u = *updates[rng.IntN(len(updates))]
			u.Action, u.Routes = schemas.Withdraw, u.Routes[rng.IntN(len(u.Routes)):][:1]
		}
		write(one...)
	}
}

func heap() float64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func nanos(d time.Duration, n int) float64 { return float64(d) / float64(n) }

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }
