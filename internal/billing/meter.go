package billing

import (
	"math"
	"slices"

	"github.com/shopspring/decimal"
)

// Reading is what one source says of an account's five minutes, summed over its ports.
type Reading struct {
	In, Out uint64 // bytes
	Whole   bool   // no part of it is unknown
}

// Meter takes an account's samples in order, and keeps only what its bill needs:
// a twentieth of them. So any number of accounts can be billed in one pass.
type Meter struct {
	account  *Account
	expected int
	keep     bool
	samples  Samples

	in, out, both            highest
	inBytes, outBytes        uint64
	known, missing, counters int
	compared                 struct{ flows, counters, samples uint64 }
}

// NewMeter starts a period. With keep, it holds every sample.
func NewMeter(a *Account, p Period, keep bool) *Meter {
	top := highest{size: dropped(p.Samples()) + 1}
	return &Meter{account: a, expected: p.Samples(), keep: keep, in: top, out: top, both: top}
}

// dropped is how many of the highest samples are free: 5%, rounded down.
func dropped(samples int) int { return samples / 20 }

// Add takes the next five minutes.
func (m *Meter) Add(flows, counters Reading) {
	if flows.Whole && counters.Whole {
		m.compared.samples++
		m.compared.flows += flows.In + flows.Out
		m.compared.counters += counters.In + counters.Out
	}
	r, origin := flows, FromFlows
	if source := m.account.Source; source == Counters || source == Fill && !flows.Whole && counters.Whole {
		r, origin = counters, FromCounters
	}
	// What is known of a missing sample was carried all the same, so it counts as volume.
	m.inBytes, m.outBytes = m.inBytes+r.In, m.outBytes+r.Out
	if !r.Whole {
		origin = Missing
		m.missing++
	} else {
		m.rank(r)
	}
	if origin == FromCounters {
		m.counters++
	}
	if m.keep {
		m.samples = append(m.samples, Sample{r.In, r.Out, origin})
	}
}

func (m *Meter) rank(r Reading) {
	m.known++
	m.in.add(r.In)
	m.out.add(r.Out)
	switch m.account.Method {
	case MaxSample:
		m.both.add(max(r.In, r.Out))
	case Sum:
		m.both.add(r.In + r.Out)
	}
}

// Unseen is the mean bit/s in the counters of an account that is billed from flows and has none.
func (m *Meter) Unseen() uint64 {
	if m.account.Source == Counters || m.compared.flows > 0 || m.compared.samples == 0 {
		return 0
	}
	return BitRate(m.compared.counters / m.compared.samples)
}

// Samples returns those that were kept.
func (m *Meter) Samples() Samples { return m.samples }

// Figures is what a period's samples come to. What is unknown, or does not apply, is nil.
type Figures struct {
	InP95          *uint64  `json:"in_p95_bps" null:"" doc:"The 95th percentile of what entered our network."`
	OutP95         *uint64  `json:"out_p95_bps" null:"" doc:"That of what left it."`
	BilledBPS      *uint64  `json:"billed_bps" null:"" doc:"The rate that the account's method gives. Null for a bill by volume."`
	BilledBytes    *uint64  `json:"billed_bytes" null:"" doc:"The volume that it gives. Null for a bill by rate."`
	InBytes        *uint64  `json:"in_bytes" null:"" doc:"With what is known of missing samples."`
	OutBytes       *uint64  `json:"out_bytes" null:""`
	Samples        int      `json:"samples" doc:"How many 5-minute samples were ranked."`
	MissingSamples int      `json:"missing_samples" doc:"How many were left out, since some of their traffic is unknown."`
	CounterSamples int      `json:"counter_samples" doc:"How many of the ranked ones came from interface counters."`
	Coverage       *float64 `json:"coverage" null:"" doc:"The share of the samples so far that are not missing, from 0 to 1."`
	CounterRatio   *float64 `json:"counter_ratio" null:"" doc:"Bytes in flows over bytes in interface counters, in the samples that have both."`
	SamplingError  *float64 `json:"sampling_error" null:"" doc:"The most that packet sampling moves the billed sample or volume, as a share of it, 19 times in 20."`
	Commit         *uint64  `json:"commit" null:"" doc:"In bit/s, or in bytes for a bill by volume."`
	BurstsLeft     *int     `json:"bursts_left" null:"" doc:"In a running period, how many more samples may exceed the commit for free. With no commit, the figure so far."`
	Amount         *string  `json:"amount" null:"" doc:"An exact decimal. Null if the account has no price."`
}

// BitRate is a sample's average, to the nearest bit a second.
func BitRate(bytes uint64) uint64 { return bytes/Step*8 + (bytes%Step*8+Step/2)/Step }

// Figures ranks the samples so far. One packet in samplingRate was sampled, or 0 if that is unknown.
func (m *Meter) Figures(samplingRate uint64) Figures {
	a := m.account
	f := Figures{Samples: m.known, MissingSamples: m.missing, CounterSamples: m.counters}
	if a.commit.Valid {
		f.Commit = new(uint64(a.commit.Decimal.IntPart()))
	}
	if m.known+m.missing > 0 {
		f.Coverage = new(float64(m.known) / float64(m.known+m.missing))
	}
	if m.known == 0 {
		return f
	}
	f.InBytes, f.OutBytes = new(m.inBytes), new(m.outBytes)
	f.InP95, f.OutP95 = new(BitRate(m.in.nth(dropped(m.known)))), new(BitRate(m.out.nth(dropped(m.known))))
	if m.compared.counters > 0 {
		f.CounterRatio = significant(float64(m.compared.flows) / float64(m.compared.counters))
	}
	var bytes, billed uint64
	if a.Method.ByVolume() {
		bytes = map[Method]uint64{Volume: m.inBytes + m.outBytes, VolumeIn: m.inBytes, VolumeOut: m.outBytes}[a.Method]
		billed, f.BilledBytes = bytes, new(bytes)
	} else {
		for _, h := range m.billed() {
			bytes = max(bytes, h.nth(dropped(m.known)))
		}
		billed = BitRate(bytes)
		if f.BilledBPS = &billed; m.known+m.missing < m.expected {
			f.BurstsLeft = new(m.burstsLeft(billed))
		}
	}
	if amount := a.amount(billed); amount != "" {
		f.Amount = &amount
	}
	f.SamplingError = m.samplingError(bytes, samplingRate)
	return f
}

// billed returns the rankings of which the highest percentile is billed.
func (m *Meter) billed() []*highest {
	switch m.account.Method {
	case Max:
		return []*highest{&m.in, &m.out}
	case In:
		return []*highest{&m.in}
	case Out:
		return []*highest{&m.out}
	}
	return []*highest{&m.both}
}

// burstsLeft takes it that no more samples will be missing.
func (m *Meter) burstsLeft(soFar uint64) int {
	limit, used := soFar, 0
	if commit := m.account.commit.Decimal; commit.IsPositive() {
		limit = uint64(commit.IntPart())
	}
	for _, h := range m.billed() {
		above := 0
		for _, bytes := range h.heap {
			if BitRate(bytes) > limit {
				above++
			}
		}
		used = max(used, above)
	}
	return max(dropped(m.expected-m.missing)-used, 0)
}

// samplingError bounds the error of an estimate of some bytes. Sampling one packet in n gives
// it a variance of (n-1) times the sum of the squared sizes, which is largest if all are full size.
func (m *Meter) samplingError(bytes, n uint64) *float64 {
	const fullSize, z95 = 1500, 1.96
	switch {
	case m.counters == m.known || n == 1:
		return new(0.0)
	case n == 0 || bytes == 0:
		return nil
	}
	return significant(z95 * math.Sqrt(float64(n-1)*fullSize/float64(bytes)))
}

func significant(ratio float64) *float64 { return new(math.Round(ratio*1e6) / 1e6) }

// Difference is how much a bill would be higher today than when it was closed. What either lacks is nil.
type Difference struct {
	BilledBPS   *int64  `json:"billed_bps" null:""`
	BilledBytes *int64  `json:"billed_bytes" null:""`
	Amount      *string `json:"amount" null:""`
}

// Since compares f with earlier figures. It returns nil if the samples come to the same.
func (f Figures) Since(closed Figures) *Difference {
	traffic := func(f Figures) []*uint64 {
		return []*uint64{f.InP95, f.OutP95, f.BilledBPS, f.BilledBytes, f.InBytes, f.OutBytes}
	}
	if f.Samples == closed.Samples && slices.EqualFunc(traffic(f), traffic(closed), func(a, b *uint64) bool { return a == b || a != nil && b != nil && *a == *b }) {
		return nil
	}
	minus := func(a, b *uint64) *int64 {
		if a == nil || b == nil {
			return nil
		}
		return new(int64(*a - *b))
	}
	d := &Difference{BilledBPS: minus(f.BilledBPS, closed.BilledBPS), BilledBytes: minus(f.BilledBytes, closed.BilledBytes)}
	if f.Amount != nil && closed.Amount != nil {
		now, _ := decimal.NewFromString(*f.Amount) // Figures wrote both
		then, _ := decimal.NewFromString(*closed.Amount)
		d.Amount = new(now.Sub(then).StringFixed(-then.Exponent()))
	}
	return d
}
