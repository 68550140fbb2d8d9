package resample

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

const limit = 1000

var (
	loud, quiet = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	start       = schemas.At(time.Unix(1_700_000_000, 0))
)

func limitOfAll(n uint32) *Limiter {
	l := &Limiter{}
	l.SetLimits(func(schemas.ExporterID) uint32 { return n })
	return l
}

// totals are scaled, and by the flows' protocol.
type totals struct {
	flows          float64
	bytes, packets [2]float64
}

func (t *totals) add(flows ...schemas.Flow) {
	for _, f := range flows {
		t.flows++
		t.bytes[f.Proto] += float64(f.Bytes) * float64(f.SamplingRate)
		t.packets[f.Proto] += float64(f.Packets) * float64(f.SamplingRate)
	}
}

// play sends so many flows a second, in bursts at an interval.
func play(l *Limiter, from schemas.Timestamp, perSecond int, interval, duration time.Duration, flow func(n int) schemas.Flow) (sent, kept totals) {
	flows, n := make([]schemas.Flow, 1), 0
	for at := time.Duration(0); at < duration; at += interval {
		for range time.Duration(perSecond) * interval / time.Second {
			flows[0], n = flow(n), n+1
			flows[0].Time, flows[0].Exporter, flows[0].SamplingRate = from.Add(at), loud, max(flows[0].SamplingRate, 1)
			sent.add(flows...)
			some, _ := l.Apply(flows)
			kept.add(some...)
		}
	}
	return sent, kept
}

func alternating(n int) schemas.Flow {
	return schemas.Flow{Proto: uint8(n % 2), Bytes: 500, Packets: 1}
}

func TestApplyHoldsTheLimitAndKeepsTotals(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	heavyTailed := func(int) schemas.Flow {
		packets := uint64(math.Pow(1-rng.Float64(), -1/1.1))
		return schemas.Flow{Proto: uint8(rng.IntN(2)), Packets: packets, Bytes: packets * uint64(40+rng.IntN(1460))}
	}
	for _, tc := range []struct {
		name      string
		perSecond int
		interval  time.Duration
		flow      func(int) schemas.Flow
	}{
		{"requests and replies in turn, at twice the limit", 2 * limit, time.Millisecond, alternating},
		{"the same at 50 times", 50 * limit, time.Millisecond, alternating},
		{"a few flows hold most bytes", 50 * limit, time.Millisecond, heavyTailed},
		{"one burst a second", 50 * limit, time.Second, heavyTailed},
		{"sampled already", 20 * limit, time.Millisecond, func(n int) schemas.Flow {
			return schemas.Flow{Proto: uint8(n / 7 % 2), Bytes: uint64(64 + n%2*1436), Packets: 1, SamplingRate: 4096}
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			const seconds = 20
			sent, kept := play(limitOfAll(limit), start, tc.perSecond, tc.interval, seconds*time.Second, tc.flow)
			if kept.flows < limit*(seconds-1) || kept.flows > limit*(seconds+4) {
				t.Errorf("it kept %.0f of %.0f flows in %d s", kept.flows, sent.flows, seconds)
			}
			ratios := []float64{
				(kept.bytes[0] + kept.bytes[1]) / (sent.bytes[0] + sent.bytes[1]), (kept.packets[0] + kept.packets[1]) / (sent.packets[0] + sent.packets[1]),
				kept.bytes[0] / sent.bytes[0], kept.bytes[1] / sent.bytes[1],
			}
			t.Logf("%.0f flows; bytes, packets and each half: %.4f", kept.flows, ratios)
			for i, tolerance := range []float64{0.005, 0.02, 0.03, 0.03} {
				if math.Abs(ratios[i]-1) > tolerance {
					t.Errorf("bytes, packets and each half's bytes are %.4f of the truth", ratios)
				}
			}
		})
	}
}

func TestApplyIsUnbiasedForARareFlow(t *testing.T) {
	const runs = 2000
	var sent, kept float64
	for run := range runs {
		s, k := play(limitOfAll(10), start.Add(time.Duration(run)), 200, time.Second, time.Second, func(n int) schemas.Flow {
			if n%20 == 7 {
				return schemas.Flow{Proto: 1, Bytes: 900, Packets: 1}
			}
			return schemas.Flow{Bytes: 500, Packets: 1}
		})
		sent, kept = sent+s.bytes[1], kept+k.bytes[1]
	}
	if math.Abs(kept/sent-1) > 0.08 {
		t.Errorf("over %d runs, its bytes are %.3f of the truth", runs, kept/sent)
	}
}

func TestApplyKeepsFlowsThatNeedNoResampling(t *testing.T) {
	l := limitOfAll(limit)
	if sent, kept := play(l, start, limit, time.Second, time.Minute, alternating); sent != kept {
		t.Errorf("at the limit, it kept %+v of %+v", kept, sent)
	}
	flood := start.Add(time.Minute)
	play(l, flood, 100*limit, time.Second, time.Second, alternating)
	for name, f := range map[string]schemas.Flow{
		"another exporter":              {Exporter: quiet, Bytes: 100, SamplingRate: 1},
		"its address at another site":   {Exporter: loud, Site: "ams", Bytes: 100, SamplingRate: 1},
		"an import":                     {Exporter: loud, Imported: true, Bytes: 100, SamplingRate: 1},
		"a large flow":                  {Exporter: loud, Bytes: 1e9, SamplingRate: 1},
		"a rate that has no room above": {Exporter: loud, SamplingRate: math.MaxUint32},
	} {
		f.Time = flood
		if kept, _ := l.Apply([]schemas.Flow{f}); len(kept) != 1 || kept[0].SamplingRate != f.SamplingRate {
			t.Errorf("during a flood, %s became %+v", name, kept)
		}
	}
	if sent, kept := play(l, flood.Add(5*time.Second), limit/2, time.Second, time.Second, alternating); sent != kept {
		t.Errorf("5 s after a flood, it kept %+v of %+v", kept, sent)
	}
	if sent, kept := play(l, start.Add(-time.Hour), limit/2, time.Second, time.Minute, alternating); sent != kept {
		t.Errorf("after the clock was set back, it kept %+v of %+v", kept, sent)
	}
}

func TestBucketsAreBounded(t *testing.T) {
	l := limitOfAll(limit)
	for i := range 2 * MaxBuckets {
		l.Apply([]schemas.Flow{{Time: start, Exporter: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}})
	}
	if n := len(l.Buckets()); n > MaxBuckets {
		t.Errorf("it has %d", n)
	}
}
