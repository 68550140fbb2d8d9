package detection

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

const step = 100 * time.Millisecond

var (
	epoch     = time.Date(2026, 3, 1, 12, 0, 0, 370e6, time.UTC)
	protected = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16"), netip.MustParsePrefix("2001:db8::/32")}
	// given20k is the threshold that most tests are measured against.
	given20k = Policy{Networks: protected, Host: Thresholds{Overall: Threshold{PPS: 20_000}}}
	defaults = Policy{Networks: protected}
)

// sim plays routers to an Engine.
type sim struct {
	*testing.T
	*Engine
	rng        *rand.Rand
	at         time.Time
	boundaries map[uint32]string // by interface
	found      []*attack.Attack  // the latest record of each
	held       []schemas.Flow    // by routers, until their Time
}

func newSim(t *testing.T, policy Policy) *sim {
	s := &sim{T: t, rng: rand.New(rand.NewPCG(1, 2)), at: epoch}
	s.restart(policy)
	return s
}

func (s *sim) restart(policy Policy) {
	s.Engine = New(Config{
		Plan: NewPlan(policy), QuietTime: 20 * time.Second, Series: 4000, Seed: 7, ASName: func(uint32) string { return "" },
		Describe: func(flows []schemas.Flow) {
			for i := range flows {
				flows[i].InInterface = &schemas.Interface{Boundary: s.boundaries[flows[i].InIf]}
			}
		},
	}, s.at)
	s.FreshAfter(s.at)
}

// view is a place where routers sample.
type view struct {
	router byte
	inIf   uint32
	egress bool
}

// flood is steady traffic.
type flood struct {
	to       string // its destinations are drawn from this prefix
	pps      float64
	shape    schemas.Flow
	views    []view // each sees all of it; by default, one does
	sampling uint32 // if above 1, each view draws packets of its own
	flows    int    // in a step, if it is not sampled
	outbound bool
}

var (
	synShape  = schemas.Flow{Proto: protoTCP, TCPFlags: flagSYN, DstPort: 443, PacketSize: 60}
	ntpShape  = schemas.Flow{Proto: protoUDP, SrcPort: 123, PacketSize: 468, SrcAS: 64511}
	udpShape  = schemas.Flow{Proto: protoUDP, DstPort: 9000, PacketSize: 200}
	dataShape = schemas.Flow{Proto: protoTCP, TCPFlags: 0x18, SrcPort: 443, PacketSize: 1500}
)

func (s *sim) addrIn(text string) netip.Addr {
	p := netip.MustParsePrefix(text)
	b := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(b); bit++ {
		b[bit/8] |= byte(s.rng.IntN(2)) << (7 - bit%8)
	}
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

func (s *sim) draw(f flood, packets uint64) schemas.Flow {
	flow := f.shape
	if flow.SrcAddr, flow.DstAddr = s.addrIn("64.0.0.0/2"), s.addrIn(f.to); flow.DstAddr.Is6() {
		flow.SrcAddr = s.addrIn("2a00::/12")
	}
	if f.outbound {
		flow.SrcAddr, flow.DstAddr = flow.DstAddr, flow.SrcAddr
	}
	if flow.SrcPort == 0 {
		flow.SrcPort = uint16(20_000 + s.rng.IntN(40_000))
	}
	if flow.DstPort == 0 {
		flow.DstPort = uint16(20_000 + s.rng.IntN(40_000))
	}
	flow.Packets, flow.IPBytes, flow.SamplingRate = packets, packets*uint64(flow.PacketSize), max(f.sampling, 1)
	flow.Time = schemas.At(s.at)
	flow.FlowStart, flow.FlowEnd = flow.Time, flow.Time
	return flow
}

func (v view) of(f schemas.Flow) schemas.Flow {
	if f.Exporter, f.InIf = netip.AddrFrom4([4]byte{192, 0, 2, v.router}), v.inIf; v.egress {
		f.Direction = schemas.Egress
	}
	return f
}

func (s *sim) poisson(mean float64) (n int) {
	for sum := s.rng.ExpFloat64(); sum < mean; sum += s.rng.ExpFloat64() {
		n++
	}
	return n
}

func (s *sim) export(f flood) (flows []schemas.Flow) {
	views := f.views
	if views == nil {
		views = []view{{1, 1, false}}
	}
	if f.sampling > 1 {
		for _, v := range views {
			for range s.poisson(f.pps * step.Seconds() / float64(f.sampling)) {
				flows = append(flows, v.of(s.draw(f, 1)))
			}
		}
		return flows
	}
	n := max(f.flows, 10)
	for range n {
		flow := s.draw(f, uint64(math.Round(f.pps*step.Seconds()/float64(n))))
		for _, v := range views {
			flows = append(flows, v.of(flow))
		}
	}
	return flows
}

// run plays floods for a time, and returns how long the first new attack took, or -1.
func (s *sim) run(length time.Duration, floods ...flood) (took time.Duration) {
	took, known := -1, len(s.found)
	for elapsed := step; elapsed <= length; elapsed += step {
		s.at = s.at.Add(step)
		s.Advance(s.at)
		for _, f := range floods {
			s.Add(s.export(f))
		}
		for len(s.held) > 0 && s.held[0].Time <= schemas.At(s.at) {
			s.Add(s.held[:1])
			s.held = s.held[1:]
		}
		s.take(s.Tick(s.at, false))
		if took < 0 && len(s.found) > known {
			took = elapsed
		}
	}
	return took
}

// take passes records through JSON, as storing them does.
func (s *sim) take(changed []*attack.Attack) {
next:
	for _, a := range changed {
		text, err := json.Marshal(a)
		if a = new(attack.Attack); err != nil || json.Unmarshal(text, a) != nil {
			s.Fatalf("cannot store an attack: %v", err)
		}
		for i, old := range s.found {
			if old.ID == a.ID {
				s.found[i] = a
				continue next
			}
		}
		s.found = append(s.found, a)
	}
}

// report has a router hold a flow back until some time after its end. Call it in the order of those times.
func (s *sim) report(f flood, from, length, held time.Duration) {
	flow := view{1, 1, false}.of(s.draw(f, uint64(f.pps*max(length, time.Second).Seconds())))
	flow.FlowStart = schemas.At(s.at.Add(from))
	flow.FlowEnd = flow.FlowStart.Add(length)
	flow.Time = flow.FlowEnd.Add(held)
	s.held = append(s.held, flow)
}

// warmUp lets the routers be known for a while, with next to no traffic.
func (s *sim) warmUp() {
	s.run(10*time.Second, flood{to: "10.0.200.0/24", pps: 100, shape: dataShape, views: []view{{1, 1, false}}})
}

func (s *sim) wantNone() {
	s.Helper()
	for _, a := range s.found {
		s.Errorf("false alarm: %s", summary(a))
	}
}

func (s *sim) wantOne(target string, kind attack.Kind) *attack.Attack {
	s.Helper()
	if len(s.found) != 1 || s.found[0].Target.String() != target || s.found[0].Kind != kind {
		for _, a := range s.found[:min(len(s.found), 8)] {
			s.Log(summary(a))
		}
		s.Fatalf("got %d attacks, want one %s on %s", len(s.found), kind, target)
	}
	return s.found[0]
}

func summary(a *attack.Attack) string {
	text, _ := json.Marshal([]any{a.Target, a.Direction, a.Kind, a.Classes, a.Start.Sub(epoch).String(), a.PeakPPS, a.ThresholdPPS, a.EndReason, events(a)})
	return string(text)
}

func events(a *attack.Attack) (text string) {
	for _, e := range a.Events {
		text += string(e.Type) + " "
	}
	return text
}

func (s *sim) near(what string, got, want, tolerance float64) {
	s.Helper()
	if math.Abs(got-want) > tolerance {
		s.Errorf("%s is %v, want %v ± %v", what, got, want, tolerance)
	}
}
