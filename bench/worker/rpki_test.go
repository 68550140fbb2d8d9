package worker

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

const vrpCount = 700_000

// signed returns VRPs for most of a table. One in 200 names the wrong AS.
func signed(b *testing.B, table *routegen.Table) rpki.Set {
	// A route within a signed prefix needs a VRP of its own, so whole /12s and /28s sign.
	rng, blocks := rand.New(rand.NewPCG(4, 4)), map[netip.Prefix]bool{}
	var list []rpki.VRP
	for i, prefix := range table.Prefixes {
		block := netip.PrefixFrom(prefix.Addr(), map[bool]int{true: 12, false: 28}[prefix.Addr().Is4()]).Masked()
		if _, known := blocks[block]; !known {
			blocks[block] = len(list) <= (i+len(table.Prefixes)/100)*vrpCount/len(table.Prefixes)
		}
		if as := table.OriginAS(i); blocks[block] && prefix.Bits() >= block.Bits() {
			if rng.IntN(200) == 0 {
				as++
			}
			v, err := rpki.NewVRP(prefix, prefix.Bits(), as)
			isp.Must(b, err)
			list = append(list, v)
		}
	}
	return rpki.NewSet(list)
}

// BenchmarkRPKI times one worker on one RIB, so that only the VRPs differ.
func BenchmarkRPKI(b *testing.B) {
	now := time.Now()
	table := routegen.New(routegen.Config{Seed: 1, Prefixes: routegen.Prefixes(1, isp.TableSize)})
	routes, records := fullTables(b, table, now.Add(-time.Minute)), flowRecords(table.Prefixes, now)
	w := newWorker(b, config.Source{File: isp.SaveContext(b, b.TempDir(), table)}, routes)
	var history rpki.History
	set, since := signed(b, table), now.Add(-time.Hour)
	isp.Must(b, history.Apply(rpki.Snapshot("cache", set, since, now.Add(time.Hour))))
	vrps := history.Table()

	routes.SetVRPs(vrps)
	cold := result.CPU(func() { w.run(b, records) })
	var states [schemas.RPKIInvalidCovered + 1]float64
	w.verify(b, records, func(f *schemas.Flow) bool {
		states[f.DstRPKI] += 100.0 / flowCount
		return f.SrcRPKI != 0 && f.DstRPKI != 0
	})
	if len(set) < vrpCount*99/100 || states[schemas.RPKIInvalid] == 0 || states[schemas.RPKIInvalidCovered] == 0 {
		b.Fatalf("%d VRPs give the states %.1f", len(set), states)
	}
	// The two take short turns, so that other programs' use of the memory touches both alike.
	const rounds, parts = 4, 20
	var times [2]time.Duration
	for turn := range 2 * rounds * parts {
		side, part := turn%2, (turn/2+turn%2*parts/2)%parts
		routes.SetVRPs([]rib.VRPs{nil, vrps}[side])
		times[side] += result.CPU(func() { w.run(b, records[part*len(records)/parts:(part+1)*len(records)/parts]) }) / rounds
	}
	perFlow := func(d time.Duration) float64 { return d.Seconds() * 1e9 / flowCount }
	result.AtMost(b, "rpki: worker's CPU with 700,000 VRPs / without", times[1].Seconds()/times[0].Seconds(), 1.05,
		"%.0f and %.0f ns a flow, and %.0f in the first pass; %d VRPs; valid, not found, invalid, covered: %.2f%%",
		perFlow(times[1]), perFlow(times[0]), perFlow(cold), len(set), states[1:])

	var next rpki.Set
	for i, v := range set {
		if i%7000 != 0 {
			next = append(next, v)
		}
	}
	change := rpki.Change("cache", set, next, since.Add(time.Minute), now.Add(time.Hour))
	cost := result.CPU(func() {
		isp.Must(b, history.Apply(change))
		routes.SetVRPs(history.Table())
		w.run(b, records[:2]) // the first lookup carries the states over
	})
	result.Report(b, "rpki: CPU seconds for a worker to take a change", cost.Seconds(), "of %d VRPs", len(change.Withdrawn))
}
