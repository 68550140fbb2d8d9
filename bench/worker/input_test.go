package worker

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/schemas"
)

const flowCount = 1_000_000

func fullTables(b *testing.B, table *routegen.Table, at time.Time) *rib.RIB {
	routes := rib.New(rib.Config{})
	for n := range isp.Router(isp.Routers) {
		router, err := routes.Router(schemas.RouterID{Site: "default", Addr: n.Addr()})
		isp.Must(b, err)
		router.Opened(schemas.At(at))
		v4, v6 := n.NextHops()
		for update := range table.Updates(n.Peer(), v4, v6) {
			update.Time = schemas.At(at)
			isp.Must(b, router.Apply(update))
		}
		router.Publish()
	}
	return routes
}

// flowRecords returns IPFIX from the routers in turn. Each address is drawn
// evenly from the whole table, so that no cache helps.
func flowRecords(prefixes []netip.Prefix, at time.Time) []*kgo.Record {
	rng, mix := rand.New(rand.NewPCG(1, 1)), flowgen.NewMix(1, prefixes)
	first6 := slices.IndexFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is6() })
	var encoders [isp.Routers]*flowgen.Encoder
	for n := range encoders {
		encoders[n] = flowgen.NewEncoder(schemas.IPFIX)
	}
	var records []*kgo.Record
	flows := make([]schemas.Flow, 100)
	for turn := range flowCount / len(flows) {
		n := isp.Router(turn % isp.Routers)
		family := prefixes[:first6]
		hop, hop6 := n.NextHops()
		if rng.IntN(len(prefixes)) >= first6 {
			family, hop = prefixes[first6:], hop6
		}
		for i := range flows {
			src, dst := family[rng.IntN(len(family))], family[rng.IntN(len(family))]
			f := mix.Between(at, src, dst, true)
			f.SrcAddr, f.DstAddr, f.NextHop = routegen.RandomAddr(rng, src), routegen.RandomAddr(rng, dst), hop
			f.InIf, f.OutIf, f.SamplingRate = 1+rng.Uint32N(isp.Interfaces), 1+rng.Uint32N(isp.Interfaces), 1000
			flows[i] = f
		}
		for _, payload := range encoders[n].Encode(at, flows) {
			d := schemas.Datagram{Time: schemas.At(at), Site: "default", Source: netip.AddrPortFrom(n.Addr(), 2055), Payload: payload}
			records = append(records, &kgo.Record{Value: d.AppendRecord(nil), Offset: int64(len(records))})
		}
	}
	return records
}
