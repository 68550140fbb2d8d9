// Package isp plays the network that the benchmarks measure with: four routers,
// each with a full table, their flows, and every kind of context for those.
package isp

import (
	"fmt"
	"net/netip"
	"os"
	"sync"
	"testing"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// The size of the network.
const (
	Routers    = 4
	Interfaces = 200 // on each router
	TableSize  = 1_060_000
)

// Must fails the benchmark on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Table is a full table, of the real prefixes if the corpus is at hand. With
// -short it is a tenth of the size.
func Table(tb testing.TB) *routegen.Table {
	tb.Helper()
	var prefixes []netip.Prefix
	if os.Getenv("WEIR_CORPUS") == "" {
		prefixes = routegen.Prefixes(1, TableSize)
	} else {
		var err error
		prefixes, err = routegen.ReadPrefixes(weirtest.Corpus(tb, "prefixes", "full-table", "prefixes.txt.gz"))
		Must(tb, err)
	}
	if testing.Short() {
		prefixes = prefixes[:len(prefixes)/10]
	}
	return routegen.New(routegen.Config{Seed: 1, Prefixes: prefixes})
}

// Router is one of the routers, from 0 to Routers-1.
type Router int

// Addr is a loopback address, since a router is known by its source.
func (r Router) Addr() netip.Addr { return r.Exporter(0) }

// Exporter returns one of the 250 addresses that the router can send flows from.
// All share its name, which ties them to its table.
func (r Router) Exporter(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{127, 0, byte(r + 1), byte(n + 1)})
}

// NextHops returns the addresses of the router's one BGP peer.
func (r Router) NextHops() (v4, v6 netip.Addr) {
	return netip.AddrFrom4([4]byte{198, 51, 100, byte(r + 1)}), netip.MustParseAddr(fmt.Sprintf("2001:db8::%d", r+1))
}

// Peer is the BGP peer that gives the router its table.
func (r Router) Peer() schemas.Peer {
	addr, _ := r.NextHops()
	return schemas.Peer{Addr: addr, AS: uint32(64500 + r), BGPID: addr}
}

// Streams returns the BMP session of each router, up to the end of its table.
func Streams(table *routegen.Table) (all [Routers][]byte) {
	var group sync.WaitGroup
	for r := range Router(Routers) {
		group.Go(func() {
			b := routegen.AppendInitiation(nil, fmt.Sprintf("edge%d.ams", r))
			b = routegen.AppendBMP(b, &schemas.RouteUpdate{
				Action: schemas.PeerUp, Peer: r.Peer(), RIB: schemas.AdjInPost, LocalAddr: r.Addr(), LocalAS: 64496, LocalBGPID: r.Addr(),
			})
			v4, v6 := r.NextHops()
			for u := range table.Updates(r.Peer(), v4, v6) {
				b = routegen.AppendBMP(b, u)
			}
			for _, family := range []schemas.Family{schemas.IPv4Unicast, schemas.IPv6Unicast} {
				b = routegen.AppendBMP(b, &schemas.RouteUpdate{Action: schemas.EndOfRIB, Peer: r.Peer(), RIB: schemas.AdjInPost, Family: family})
			}
			all[r] = b
		})
	}
	group.Wait()
	return all
}
