// Package routing measures the way of routes through Kafka into the RIB.
package routing

import (
	"net/netip"
	"os"
	"sync"
	"testing"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const routers = 4

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// fullTable uses the real prefix list if the corpus is at hand. With -short
// it is a tenth of the size.
func fullTable(b *testing.B) *routegen.Table {
	b.Helper()
	var prefixes []netip.Prefix
	if os.Getenv("WEIR_CORPUS") == "" {
		prefixes = routegen.Prefixes(1, 1_000_000)
	} else {
		var err error
		prefixes, err = routegen.ReadPrefixes(weirtest.Corpus(b, "prefixes", "full-table", "prefixes.txt.gz"))
		must(b, err)
	}
	if testing.Short() {
		prefixes = prefixes[:len(prefixes)/10]
	}
	return routegen.New(routegen.Config{Seed: 1, Prefixes: prefixes})
}

// streams returns what each router sends over BMP: the whole table, from a peer of its own.
func streams(table *routegen.Table) [routers][]byte {
	var all [routers][]byte
	var group sync.WaitGroup
	for i := range all {
		group.Go(func() {
			addr := netip.AddrFrom4([4]byte{198, 51, 100, byte(i + 1)})
			peer := schemas.Peer{Addr: addr, AS: uint32(64500 + i), BGPID: addr}
			b := routegen.AppendBMP(nil, &schemas.RouteUpdate{Action: schemas.PeerUp, Peer: peer, RIB: schemas.AdjInPost})
			for u := range table.Updates(peer, addr, netip.MustParseAddr("2001:db8::1")) {
				b = routegen.AppendBMP(b, u)
			}
			all[i] = b
		})
	}
	group.Wait()
	return all
}

// routerAddr is a loopback address, since a router is known by its source.
func routerAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, byte(i + 1)}) }
