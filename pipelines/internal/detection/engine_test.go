package detection

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

const victim = "10.0.1.7/32"

func TestEngineSeesAFloodSoonerTheStrongerItIs(t *testing.T) {
	for _, tc := range []struct {
		times  float64
		within time.Duration
	}{{10, 300 * time.Millisecond}, {2, 1500 * time.Millisecond}, {1.25, 2600 * time.Millisecond}} {
		for phase := range 10 {
			s := newSim(t, given20k)
			s.run(time.Duration(phase) * step)
			if took := s.run(5*time.Second, flood{to: victim, pps: tc.times * 20_000, shape: udpShape}); took < 0 || took > tc.within {
				t.Errorf("%v times the threshold, %d steps into a second: took %v, want at most %v", tc.times, phase, took, tc.within)
			} else if len(s.found[0].Normal) > 0 {
				t.Errorf("%v times the threshold, %d steps into a second: its own first flows count as normal", tc.times, phase)
			}
		}
	}
}

func TestEngineRecordsAnAttackFromStartToEnd(t *testing.T) {
	s := newSim(t, defaults)
	normal := flood{to: victim, pps: 3000, shape: dataShape}
	s.run(30*time.Second, normal)
	start := s.at
	a, b := flood{to: victim, pps: 150_000, shape: ntpShape}, flood{to: victim, pps: 50_000, shape: ntpShape, views: []view{{2, 9, false}}}
	b.shape.SrcAS, b.shape.ForwardingStatus = 64500, 128
	s.run(20*time.Second, normal, a, b)

	got := s.wantOne("10.0.1.7", attack.KindAmplification)
	if got.State != attack.Active || !got.Live || got.Late || got.Vector != "ntp" || got.Scope != attack.ScopeHost || events(got) != "start " {
		t.Errorf("got %+v", got)
	}
	s.near("the rate", got.PPS, 200_000, 2000)
	s.near("the peak", got.PeakBPS, 200_000*468*8, 1e7)
	s.near("the dropped rate", got.DroppedPPS, 50_000, 500)
	s.near("the start", got.Start.Sub(start).Seconds(), 0, 1.5)
	if len(got.Links) != 2 || got.Links[1].InIf != 9 || got.SourceASes[0].AS != 64511 || len(got.TargetPorts) != 0 ||
		got.SourcePorts[0] != (attack.PortShare{Port: 123, Share: 1}) || got.PacketSizes[0] != (attack.SizeShare{From: 257, To: 512, Share: 1}) {
		t.Errorf("got %+v %+v %+v %+v %+v", got.Links, got.SourceASes, got.SourcePorts, got.TargetPorts, got.PacketSizes)
	}
	s.near("the first link's share", got.Links[0].Share, 0.75, 0.1)
	for port, samples := range map[uint16][]attack.Sample{123: got.Signature, 443: got.Normal} {
		share := 0.0
		for _, sample := range samples {
			if sample.SrcPort == port && sample.Dst == got.Target.Addr() {
				share += sample.Share
			}
		}
		s.near(fmt.Sprint("the samples' share from port ", port), share, 1, 0.001)
	}

	a.pps = 950_000
	s.run(200*time.Second, normal, a, b)
	end := s.at
	s.run(30*time.Second, normal)
	got = s.wantOne("10.0.1.7", attack.KindAmplification)
	if got.State != attack.Ended || got.Live || events(got) != "start escalation end " {
		t.Errorf("got %s", summary(got))
	}
	s.near("the end", got.End.Sub(end).Seconds(), 0, 1.5)
	s.near("the peak", got.PeakPPS, 1e6, 1e4)
	at := func(second int) float64 { return float64(got.Graph.PPS[second/got.Graph.StepSeconds]) }
	s.near("the graph at 10 s", at(10), 200_000, 2000)
	s.near("the graph at 200 s", at(200), 1e6, 1e4)

	s.run(5*time.Second, a)
	if len(s.found) != 2 {
		t.Errorf("got %d attacks after a second flood", len(s.found))
	}
}

func TestEngineTellsKindsWithTheDefaults(t *testing.T) {
	for kind, shape := range map[attack.Kind]schemas.Flow{
		attack.KindSYN:           synShape,
		attack.KindTCPFlags:      {Proto: protoTCP, TCPFlags: flagRST, PacketSize: 40},
		attack.KindAmplification: {Proto: protoUDP, SrcPort: 53, PacketSize: 1400},
		attack.KindFragments:     {Proto: protoUDP, Fragment: schemas.LaterFragment, PacketSize: 1400},
		attack.KindICMP:          {Proto: protoICMP, PacketSize: 84},
		attack.KindGRE:           {Proto: protoGRE, PacketSize: 500},
		attack.KindUDP:           udpShape,
		attack.KindTCP:           {Proto: protoTCP, TCPFlags: flagACK, PacketSize: 40},
		attack.KindOther:         {Proto: 50, PacketSize: 100},
	} {
		for _, f := range []flood{{to: victim}, {to: "2001:db8:1::7/128"}, {to: victim, outbound: true}} {
			s := newSim(t, defaults)
			if kind == attack.KindTCP || kind == attack.KindOther { // from the first, these would be a busy host
				s.warmUp()
			}
			f.pps, f.shape, f.sampling = 600_000, shape, 2000
			s.run(6*time.Second, f)
			if got := s.wantOne(netip.MustParsePrefix(f.to).Addr().String(), kind); (got.Direction == attack.Outbound) != f.outbound {
				t.Errorf("got %s", summary(got))
			}
		}
	}
}

func TestEngineSpreadsFlowsOverTheirTime(t *testing.T) {
	download := flood{to: victim, pps: 0.9 * 20_000, shape: dataShape}
	t.Run("a download, exported every minute", func(t *testing.T) {
		s := newSim(t, given20k)
		for minute := range time.Duration(4) {
			s.report(download, minute*time.Minute, time.Minute, 0)
		}
		s.run(5 * time.Minute)
		s.wantNone()
	})
	t.Run("a download, exported after half an hour", func(t *testing.T) {
		s := newSim(t, given20k)
		s.report(download, -30*time.Minute, 30*time.Minute, time.Second)
		s.run(5 * time.Second)
		s.wantNone()
	})
	t.Run("a download that has only its first packet's flags", func(t *testing.T) {
		s, f := newSim(t, defaults), flood{to: victim, pps: 50_000, shape: dataShape}
		f.shape.TCPFlags = flagSYN
		s.report(f, 0, time.Minute, 0)
		s.run(70 * time.Second)
		s.wantNone()
	})
	t.Run("records with no times", func(t *testing.T) {
		s, f := newSim(t, given20k), download
		f.shape.Type = schemas.IPFIX
		repeat := func(every time.Duration, times int) {
			flow := view{1, 1, false}.of(s.draw(f, uint64(f.pps*every.Seconds())))
			for range times {
				s.run(every)
				flow.Time, flow.FlowStart, flow.FlowEnd = schemas.At(s.at), schemas.At(s.at), schemas.At(s.at)
				s.Add([]schemas.Flow{flow})
			}
			s.run(time.Second)
		}
		repeat(time.Minute, 3)
		s.wantNone()
		f.to, f.pps = "10.0.1.8/32", 50_000
		repeat(time.Second, 8)
		s.near("the peak", s.wantOne("10.0.1.8", attack.KindTCP).PeakPPS, 50_000, 2000)
	})
	t.Run("a minute's short flows in one burst", func(t *testing.T) {
		s := newSim(t, given20k)
		for second := range time.Duration(60) {
			s.report(download, second*time.Second, 0, (75-second)*time.Second)
		}
		s.run(80 * time.Second)
		s.wantNone()
	})
	t.Run("a flood, exported every minute", func(t *testing.T) {
		s := newSim(t, given20k)
		start := s.at
		for minute := range time.Duration(4) {
			s.report(flood{to: victim, pps: 50_000, shape: udpShape}, minute*time.Minute, time.Minute, 0)
		}
		s.near("the time to see it", s.run(6*time.Minute).Seconds(), 60, 0.2)
		got := s.wantOne("10.0.1.7", attack.KindUDP)
		if events(got) != "start end " || got.Late {
			t.Errorf("got %s", summary(got))
		}
		s.near("the peak", got.PeakPPS, 50_000, 100)
		s.near("the start", got.Start.Sub(start).Seconds(), 0, 1)
		s.near("the end", got.End.Sub(start).Seconds(), 240, 1)
	})
}

func TestEngineNeedsMoreThanAFewSamples(t *testing.T) {
	s := newSim(t, given20k)
	s.run(10*time.Minute, flood{to: victim, pps: 5000, shape: synShape, sampling: 65536}, flood{to: "10.0.2.1/32", pps: 12_000, shape: synShape, sampling: 1000})
	s.wantNone()
	if took := s.run(10*time.Second, flood{to: victim, pps: 1e6, shape: synShape, sampling: 65536}); took < 0 || took > 3*time.Second {
		t.Errorf("a real flood took %v", took)
	}
}

func TestEngineCountsEachPacketOnce(t *testing.T) {
	edge1, edge2, edge3 := view{1, 1, false}, view{2, 1, false}, view{3, 1, false}
	core, egress1 := view{9, 50, false}, view{1, 1, true}
	marked := map[uint32]string{1: "external", 50: "internal"}
	for _, tc := range []struct {
		name       string
		parts      [][]view // the flood is split evenly over these
		sampling   uint32
		boundaries map[uint32]string
		learn      bool // from normal traffic on the same ways
		nextHop    byte // a router
	}{
		{name: "split over three routers", parts: [][]view{{edge1}, {edge2}, {edge3}}},
		{name: "split and sampled", parts: [][]view{{edge1}, {edge2}, {edge3}}, sampling: 100, learn: true},
		{name: "split over one router's ports", parts: [][]view{{edge1}, {{1, 2, false}}}},
		{name: "two routers in series", parts: [][]view{{edge1, core}}},
		{name: "four routers in series", parts: [][]view{{edge1, {7, 1, false}, {8, 1, false}, core}}},
		{name: "both directions", parts: [][]view{{edge1, egress1}}, sampling: 100},
		{name: "egress with no input interface", parts: [][]view{{edge1, {1, 0, true}}}, sampling: 100},
		{name: "one port at ingress, another at egress", parts: [][]view{{edge1}, {{1, 2, true}}}, sampling: 100},
		{name: "split, then joined", parts: [][]view{{edge1, core}, {edge2, core}, {edge3, core}}},
		{name: "split, and partly seen twice", parts: [][]view{{edge1, core}, {edge2}}},
		{name: "sampled in series, with boundaries", parts: [][]view{{edge1, egress1, core}, {edge2, core}}, sampling: 100, boundaries: marked},
		{name: "sampled in series, known from other traffic", parts: [][]view{{edge1, core}, {edge2, core}}, sampling: 100, learn: true},
		{name: "sampled in series, known from the next hop", parts: [][]view{{edge1, core}}, sampling: 100, nextHop: core.router},
		{name: "split, then joined at the next hop", parts: [][]view{{edge1, core}, {edge2, core}}, sampling: 100, nextHop: core.router},
		{name: "split, and the next hop samples only its edge", parts: [][]view{{edge1}, {edge2}, {edge3}, {edge3}, {edge3}, {edge3}}, sampling: 100, nextHop: edge3.router},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newSim(t, given20k)
			s.boundaries = tc.boundaries
			split := func(f flood) (floods []flood) {
				f.pps /= float64(len(tc.parts))
				f.shape.NextHop = netip.AddrFrom4([4]byte{192, 0, 2, tc.nextHop})
				for _, f.views = range tc.parts {
					floods = append(floods, f)
				}
				return floods
			}
			if tc.learn {
				s.run(15*time.Second, split(flood{to: "10.0.128.0/17", pps: 10_000, shape: dataShape})...)
			}
			s.run(30*time.Second, split(flood{to: victim, pps: 15_000, shape: synShape, sampling: tc.sampling})...)
			s.wantNone()
			if took := s.run(20*time.Second, split(flood{to: victim, pps: 30_000, shape: synShape, sampling: tc.sampling})...); took > 5*time.Second {
				t.Errorf("took %v", took)
			}
			s.near("the peak", s.wantOne("10.0.1.7", attack.KindSYN).PeakPPS, 30_000, 4000)
		})
	}
}

func TestEngineMakesOneAttackOfCarpetBombing(t *testing.T) {
	background := flood{to: "10.0.0.0/16", pps: 3e6, shape: dataShape, sampling: 4000}
	for _, tc := range []struct {
		name   string
		policy Policy
		flood  flood
		busy   bool
	}{
		{"a /24", defaults, flood{to: "10.0.5.0/24", pps: 1.27e6, shape: udpShape, flows: 254}, false},
		{"a /24, with a threshold for hosts", given20k, flood{to: "10.0.5.0/24", pps: 1.27e6, shape: udpShape, flows: 254}, false},
		{"every host above its threshold", given20k, flood{to: "10.0.5.0/24", pps: 2e7, shape: udpShape, flows: 254}, false},
		{"a /26", defaults, flood{to: "10.0.5.64/26", pps: 400_000, shape: synShape, sampling: 1000}, true},
		{"a /22", defaults, flood{to: "10.0.8.0/22", pps: 800_000, shape: ntpShape, sampling: 1000}, true},
		{"a /20, too thin for any /24", defaults, flood{to: "10.0.16.0/20", pps: 300_000, shape: synShape, sampling: 1000}, true},
		{"the whole network", defaults, flood{to: "10.0.0.0/16", pps: 4e7, shape: synShape, sampling: 4000}, true},
		{"packets like the normal ones", defaults, flood{to: "10.0.5.0/24", pps: 3e6, shape: dataShape, sampling: 4000}, true},
		{"an IPv6 /64", defaults, flood{to: "2001:db8:1:2::/64", pps: 400_000, shape: synShape, sampling: 1000}, false},
		{"an IPv6 /32", defaults, flood{to: "2001:db8::/32", pps: 400_000, shape: synShape, sampling: 1000}, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s, floods := newSim(t, tc.policy), []flood{tc.flood}
			if tc.busy {
				s.run(15*time.Second, background)
				floods = append(floods, background)
			}
			if took := s.run(12*time.Second, floods...); took > 3*time.Second {
				t.Errorf("took %v", took)
			}
			s.run(25*time.Second, floods[1:]...)
			got := s.wantOne(tc.flood.to, classes[classify(&tc.flood.shape, false)].kind)
			if got.Scope != attack.ScopePrefix || events(got) != "start end " {
				t.Errorf("got %s", summary(got))
			}
			s.near("the peak", got.PeakPPS, tc.flood.pps, tc.flood.pps/7)
		})
	}
}

func TestEngineWidensAnAttackThatSpreads(t *testing.T) {
	s := newSim(t, defaults)
	for _, to := range []string{"10.0.4.0/26", "10.0.4.0/24", "10.0.4.0/23"} {
		s.run(10*time.Second, flood{to: to, pps: 400_000, shape: synShape, sampling: 1000})
		s.wantOne(to, attack.KindSYN)
	}
}

func TestEngineKeepsSeparateVictimsApart(t *testing.T) {
	s := newSim(t, defaults)
	s.run(10*time.Second, flood{to: "10.0.1.0/24", pps: 100_000, shape: dataShape, sampling: 1000})
	s.run(10*time.Second,
		flood{to: "10.0.1.0/24", pps: 100_000, shape: dataShape, sampling: 1000},
		flood{to: victim, pps: 5e6, shape: synShape, sampling: 1000},
		flood{to: "10.0.1.200/32", pps: 100_000, shape: synShape, sampling: 1000},
		flood{to: victim, pps: 1e6, shape: schemas.Flow{Proto: protoTCP, TCPFlags: flagSYN | flagACK, PacketSize: 44}, sampling: 1000, outbound: true},
		flood{to: "10.0.200.0/24", pps: 400_000, shape: synShape, sampling: 1000})
	got := map[string]bool{}
	for _, a := range s.found {
		got[a.Target.String()] = true
		t.Log(summary(a))
	}
	if len(s.found) != 3 || !got["10.0.1.7"] || !got["10.0.1.200"] || !got["10.0.200.0/24"] {
		t.Errorf("got %v", got)
	}
}

func TestEngineSumsACustomersPrefixes(t *testing.T) {
	policy, floods := Policy{}, []flood{}
	for _, text := range []string{"10.1.0.0/24", "10.9.0.0/24", "172.16.0.0/24"} {
		prefix := netip.MustParsePrefix(text)
		policy.Networks, policy.Labels = append(policy.Networks, prefix), append(policy.Labels, Label{prefix, "office", "acme"})
		floods = append(floods, flood{to: text, pps: 30_000, shape: synShape})
	}
	s := newSim(t, policy)
	s.run(10*time.Second, floods...)
	if len(s.found) != 1 || s.found[0].Scope != attack.ScopeCustomer || s.found[0].Customer != "acme" || len(s.found[0].Prefixes) != 3 {
		t.Fatalf("got %+v", s.found)
	}
	s.near("the peak", s.found[0].PeakPPS, 90_000, 1000)
}

func TestEngineLabelsAnAttackOnlyWithWhatAllOfItsTargetHas(t *testing.T) {
	policy := defaults
	for _, l := range [][3]string{{"10.0.4.0/22", "campus", "acme"}, {"10.0.5.0/24", "lab", "acme"}, {"10.0.6.64/26", "shop", "beta"}} {
		policy.Labels = append(policy.Labels, Label{netip.MustParsePrefix(l[0]), l[1], l[2]})
	}
	for to, want := range map[string][2]string{
		"10.0.4.0/24": {"campus", "acme"}, "10.0.4.0/23": {"", "acme"}, "10.0.6.0/24": {}, "10.0.4.0/22": {}, "10.0.6.64/26": {"shop", "beta"},
	} {
		s := newSim(t, policy)
		s.run(8*time.Second, flood{to: to, pps: 800_000, shape: synShape, sampling: 1000})
		if a := s.wantOne(to, attack.KindSYN); [2]string{a.Network, a.Customer} != want {
			t.Errorf("an attack on %s has the network %q and the customer %q, want %q", to, a.Network, a.Customer, want)
		}
	}
}

func TestEngineLeavesNeighboursOutOfAnAttackOnAPrefix(t *testing.T) {
	for to, neighbours := range map[string]string{"10.0.5.0/25": "10.0.5.128/25", "10.0.0.0/17": "10.0.128.0/17"} {
		s := newSim(t, defaults)
		s.warmUp()
		// The neighbours get few packets, which are large.
		other := flood{to: neighbours, pps: 10_000, shape: udpShape, flows: 100}
		other.shape.PacketSize = 1500
		s.run(10*time.Second, other)
		s.run(10*time.Second, other, flood{to: to, pps: 400_000, shape: udpShape, flows: 500})
		const want = 400_000 * 200 * 8
		got := s.wantOne(to, attack.KindUDP)
		s.near("the peak of "+to, got.PeakBPS, want, want/10)
		s.near("the graph's peak of "+to, float64(slices.Max(got.Graph.BPS)), want, want/10)
	}
}

func TestEngineLeavesANestedCustomerOutOfACustomersSum(t *testing.T) {
	policy := defaults
	for text, customer := range map[string]string{"10.0.1.0/24": "acme", "10.0.9.0/24": "acme", "10.0.9.128/25": "beta"} {
		policy.Labels = append(policy.Labels, Label{Prefix: netip.MustParsePrefix(text), Customer: customer})
	}
	policy.Networks = []netip.Prefix{netip.MustParsePrefix("10.0.1.0/24"), netip.MustParsePrefix("10.0.9.0/24")}
	s := newSim(t, policy)
	s.run(10*time.Second, flood{to: "10.0.1.0/24", pps: 40_000, shape: synShape},
		flood{to: "10.0.9.0/25", pps: 30_000, shape: synShape}, flood{to: "10.0.9.128/25", pps: 15_000, shape: synShape})
	if len(s.found) != 1 || s.found[0].Customer != "acme" {
		t.Fatalf("got %+v", s.found)
	}
	s.near("the peak", s.found[0].PeakPPS, 70_000, 1000)
}

func TestEngineSaysWhetherItWatchedATargetBeforeItsAttack(t *testing.T) {
	for watched, want := range map[time.Duration]bool{10 * time.Second: false, 2 * time.Minute: true} {
		s := newSim(t, defaults)
		s.warmUp()
		s.run(watched)
		s.run(10*time.Second, flood{to: "10.0.5.0/24", pps: 400_000, shape: synShape, flows: 500})
		if got := s.wantOne("10.0.5.0/24", attack.KindSYN); got.WatchedBefore != want {
			t.Errorf("%v after the start, WatchedBefore is %v", watched, got.WatchedBefore)
		}
	}

	s := newSim(t, defaults)
	s.warmUp()
	s.run(2 * time.Minute)
	s.run(10*time.Second, flood{to: "10.0.5.0/24", pps: 4e6, shape: synShape, flows: 500, views: []view{{router: 9, inIf: 1}}})
	if s.wantOne("10.0.5.0/24", attack.KindSYN).WatchedBefore {
		t.Error("a target counts as watched before its router was first heard")
	}
}

func TestEngineLearnsANetworkThatIsAddedLater(t *testing.T) {
	wider := Policy{Networks: append([]netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}, protected...)}
	for name, add := range map[string]func(*sim){
		"by a reload": func(s *sim) { s.SetPlan(NewPlan(wider)) },
		"by a restart": func(s *sim) {
			var memory Memory
			if text, err := json.Marshal(s.Memory()); err != nil || json.Unmarshal(text, &memory) != nil {
				s.Fatal("cannot store the memory:", err)
			}
			s.restart(wider)
			s.Recall(memory)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, defaults)
			s.warmUp()
			s.run(3 * time.Minute)
			add(s)
			// The same traffic is news in a network that has been watched.
			s.run(20*time.Second, flood{to: "10.1.0.9/32", pps: 900_000, shape: dataShape}, flood{to: "10.1.0.0/16", pps: 3e6, shape: dataShape, sampling: 4000},
				flood{to: victim, pps: 900_000, shape: dataShape})
			s.wantOne("10.0.1.7", attack.KindTCP)
		})
	}
}

func TestEngineFindsARoutersOwnBacklogLate(t *testing.T) {
	s := newSim(t, defaults)
	s.report(flood{to: victim, pps: 400_000, shape: synShape}, -11*time.Minute, time.Minute, 10*time.Minute)
	s.run(3 * time.Second)
	if got := s.wantOne("10.0.1.7", attack.KindSYN); !got.Late || got.Live {
		t.Errorf("late is %v and live is %v", got.Late, got.Live)
	}
}

func TestEngineFollowsRules(t *testing.T) {
	policy := given20k
	policy.Rules = []Rule{
		{Within: netip.MustParsePrefix("10.0.2.0/24"), Host: Thresholds{Overall: Threshold{PPS: 500_000}, Classes: map[string]Threshold{"icmp": {PPS: 1000}}}},
		{Within: netip.MustParsePrefix("10.0.3.0/24"), Ignore: true},
	}
	s := newSim(t, policy)
	s.run(10*time.Second, flood{to: "10.0.2.1/32", pps: 400_000, shape: synShape}, flood{to: "10.0.3.1/32", pps: 9e6, shape: synShape},
		flood{to: "11.0.0.1/32", pps: 9e6, shape: synShape})
	s.wantNone()
	s.run(5*time.Second, flood{to: "10.0.2.2/32", pps: 3000, shape: schemas.Flow{Proto: protoICMP, PacketSize: 84}})
	s.wantOne("10.0.2.2", attack.KindICMP)

	s.SetPlan(NewPlan(Policy{Networks: protected[1:]}))
	if s.run(step); s.found[0].EndReason != attack.EndUnprotected {
		t.Errorf("got %s", summary(s.found[0]))
	}
}

func TestEngineLearnsABusyHost(t *testing.T) {
	busy := flood{to: victim, pps: 900_000, shape: dataShape, sampling: 16384}
	t.Run("that is busy from the first", func(t *testing.T) {
		s := newSim(t, defaults)
		s.run(5*time.Minute, busy)
		memory := s.Memory()
		s.restart(defaults)
		s.Recall(memory)
		s.run(time.Minute)
		s.run(time.Minute, busy)
		s.wantNone()
		s.run(5*time.Second, busy, flood{to: victim, pps: 60_000, shape: synShape, sampling: 1000})
		s.near("the peak", s.wantOne("10.0.1.7", attack.KindSYN).PeakPPS, 60_000, 12_000)
	})
	t.Run("that grows", func(t *testing.T) {
		s, f := newSim(t, defaults), busy
		s.warmUp()
		for f.pps, f.sampling = 100_000, 65536; f.pps < busy.pps; f.pps *= 1.2 {
			s.run(15*time.Minute, f)
		}
		s.wantNone()
		f.pps *= 5
		s.run(10*time.Second, f)
		s.wantOne("10.0.1.7", attack.KindTCP)
	})
	t.Run("above a given number, only after an hour", func(t *testing.T) {
		s, f := newSim(t, given20k), busy
		f.pps = 100_000
		s.run(75*time.Minute, f)
		if got := s.wantOne("10.0.1.7", attack.KindTCP); got.EndReason != attack.EndNormal {
			t.Errorf("got %s", summary(got))
		}
	})
}

func TestEngineResumesAnAttack(t *testing.T) {
	for _, to := range []string{victim, "10.0.5.0/24"} {
		s, f := newSim(t, defaults), flood{to: to, pps: 400_000, shape: synShape, flows: 50}
		s.run(20*time.Second, f)
		s.at = s.at.Add(5 * time.Second)
		s.restart(defaults)
		s.Resume(s.found[0])
		s.run(20*time.Second, f)
		s.run(30 * time.Second)
		got := s.wantOne(attack.Target{Prefix: netip.MustParsePrefix(to)}.String(), attack.KindSYN)
		if events(got) != "start end " || got.Graph.PPS[22] >= 0 {
			t.Errorf("got %s, and the graph %v", summary(got), got.Graph.PPS)
		}
		s.near("the length", got.End.Sub(got.Start).Seconds(), 45, 2)
	}
}

func TestEngineMarksWhatItFindsLate(t *testing.T) {
	s, f := newSim(t, defaults), flood{to: victim, pps: 400_000, shape: synShape}
	s.FreshAfter(s.at.Add(10 * time.Second))
	s.run(10*time.Second, f)
	if got := s.wantOne("10.0.1.7", attack.KindSYN); !got.Late || got.Live {
		t.Errorf("in the backlog, late is %v and live is %v", got.Late, got.Live)
	}
	s.run(5*time.Second, flood{to: victim, pps: 1000, shape: dataShape})
	if s.found[0].Live {
		t.Error("normal traffic made it live")
	}
	if s.run(3*time.Second, f); !s.found[0].Late || !s.found[0].Live {
		t.Errorf("once it is seen in real time, late is %v and live is %v", s.found[0].Late, s.found[0].Live)
	}
}

func TestEngineMemoryIsBoundedUnderAFloodOnMillions(t *testing.T) {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	before := heap()
	// The prefix thresholds are out of reach, so that no attack on the network relieves the tracking.
	s := newSim(t, Policy{Networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Host: given20k.Host, Prefix: Thresholds{Overall: Threshold{1e14, 1e17}}})
	everyone := flood{to: "10.0.0.0/8", pps: 2e8, shape: synShape, flows: 5000}
	s.run(20*time.Second, everyone)
	if took := s.run(5*time.Second, everyone, flood{to: victim, pps: 2e6, shape: ntpShape}); took < 0 || took > 2*time.Second {
		t.Errorf("one strong attack among them took %v", took)
	}
	if used, limit := heap()-before, 5000.0*float64(s.conf.Series); used > limit {
		t.Errorf("the engine holds %.0f bytes, want at most %.0f", used, limit)
	}
	runtime.KeepAlive(s)
}

func TestPlanProtectsWhatItsNetworksCoverTogether(t *testing.T) {
	var networks []netip.Prefix
	for _, text := range []string{"10.0.1.0/24", "10.0.0.0/24", "10.0.2.0/23", "10.0.2.8/29", "10.0.5.0/24"} {
		networks = append(networks, netip.MustParsePrefix(text))
	}
	plan := NewPlan(Policy{Networks: networks})
	for text, want := range map[string]bool{
		"10.0.0.0/22": true, "10.0.3.9/32": true, "10.0.5.0/25": true, "10.0.0.0/21": false, "10.0.4.0/24": false, "9.0.0.0/8": false, "::/0": false,
	} {
		if got := plan.Protects(netip.MustParsePrefix(text)); got != want {
			t.Errorf("Protects(%s) = %v", text, got)
		}
	}
}
