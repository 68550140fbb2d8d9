package rib_test

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

func TestEnrichFindsARouteWhileAPeerIsRemoved(t *testing.T) {
	const steadyAS, flappingAS = 64500, 64501
	r := rib.New(rib.Config{})
	w := routerOf(t, r, routerID(1))
	apply(t, w, announce(second(1), steadyAS, netip.MustParsePrefix("10.0.0.0/8")))
	w.Publish()

	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	lookUp := func(reader *rib.Reader, block int) uint32 {
		flows := []schemas.Flow{{Site: site, Exporter: routerID(1).Addr, DstAddr: churnAddr(block % churnBlocks)}}
		reader.Enrich(flows)
		return flows[0].DstAS
	}
	readers.Go(func() {
		for reader, block := r.NewReader(), 0; !done.Load(); block++ {
			if as := lookUp(reader, block); as != steadyAS && as != flappingAS {
				t.Errorf("a lookup found AS%d", as)
				return
			}
		}
	})
	for round := 1; round <= 200; round++ {
		for block := range churnBlocks {
			u := announce(second(2*round), flappingAS, netip.PrefixFrom(churnAddr(block), 24).Masked())
			u.Peer = peer(9)
			apply(t, w, u)
		}
		w.Publish()
		up := lookUp(r.NewReader(), round)
		apply(t, w, &schemas.RouteUpdate{Time: second(2*round + 1), Action: schemas.PeerDown, Peer: peer(9)})
		w.Release(second(2 * round))
		if down := lookUp(r.NewReader(), round); up != flappingAS || down != steadyAS {
			t.Fatalf("round %d: AS%d with the peer, and AS%d without", round, up, down)
		}
	}
}
