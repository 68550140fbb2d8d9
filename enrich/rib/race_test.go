package rib_test

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

const churnBlocks = 64

func churnAddr(block int) netip.Addr { return netip.AddrFrom4([4]byte{10, byte(block), 77, 77}) }

// churn keeps each block's address covered, but by one prefix after another, and
// so with no single route that a reader could rely on. A route's AS holds its
// prefix length, and its community repeats the AS.
func churn(t *testing.T, w *rib.Router, seed uint64, ready func()) {
	rng := rand.New(rand.NewPCG(seed, 0))
	var held [churnBlocks]netip.Prefix
	do := func(u *schemas.RouteUpdate) {
		if err := w.Apply(u); err != nil {
			t.Error(err)
		}
		w.Publish()
	}
	for step := range 12000 {
		now, block := second(step+1), step%churnBlocks
		next := netip.PrefixFrom(churnAddr(block), 16+rng.IntN(17)).Masked()
		do(announce(now, rng.Uint32N(5000)<<8|uint32(next.Bits()), next))
		if held[block].IsValid() && held[block] != next {
			do(withdraw(now, held[block]))
		}
		held[block] = next
		passing := netip.PrefixFrom(netip.AddrFrom4([4]byte{20, byte(seed), byte(step >> 8), byte(step)}), 32)
		do(announce(now, 32, passing)) // these fill the index, until it is replaced
		do(withdraw(now, passing))
		switch {
		case step == churnBlocks:
			ready()
		case step%500 == 0:
			w.Release(now - second(20))
		case step%3001 == 0:
			w.Compact()
		}
	}
}

func TestReadersAlwaysSeeAWholeRoute(t *testing.T) {
	r := rib.New(rib.Config{MaxPrefixes: 40000})
	var writers, loaded, readers sync.WaitGroup
	var done atomic.Bool
	for n := 1; n <= 2; n++ {
		w := routerOf(t, r, routerID(n))
		loaded.Add(1)
		writers.Go(func() { churn(t, w, uint64(n), loaded.Done) })
	}
	loaded.Wait()
	for n := 1; n <= 3; n++ { // the third exporter has no router of its own
		readers.Go(func() {
			reader, flows := r.NewReader(), make([]schemas.Flow, churnBlocks)
			for last := false; !last; {
				last = done.Load()
				for i := range flows {
					flows[i] = schemas.Flow{Site: site, Exporter: routerID(n).Addr, DstAddr: churnAddr(i)}
				}
				reader.Enrich(flows)
				for _, f := range flows {
					a := f.DstAttributes
					if a == nil || (f.RouteSource == schemas.RouteRouter) != (n < 3) || a.ASPath[0] != f.DstAS ||
						uint32(a.Communities[0]) != f.DstAS || int(f.DstAS&0xff) != f.DstPrefix.Bits() {
						t.Errorf("%s got %s from %s, AS%d, %+v", f.DstAddr, f.DstPrefix, f.RouteSource, f.DstAS, a)
						return
					}
				}
				r.Stats()
			}
		})
	}
	writers.Wait()
	done.Store(true)
	readers.Wait()
	if n := r.Stats().Prefixes; n >= 24000 {
		t.Errorf("the index has %d prefixes, so it was never replaced", n)
	}
}
