package detection

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

const (
	topShares     = 10
	signatureSize = 128
)

// sizeLimits are the largest packets of each range of sizes.
var sizeLimits = []uint16{64, 128, 256, 512, 1024, 1280, 1500, math.MaxUint16}

// describe says what an attack consists of. The signature is of its latest traffic,
// and the rest is of its peak.
func (e *Engine) describe(in *incident, p *profile) {
	r := &in.record
	samples := in.target.samples.samples(p.counted(in.classes))
	if len(samples) > 0 {
		r.Signature = e.signature(samples)
	}
	if r.Kind != "" && (len(samples) == 0 || !in.current.exceeds(in.peak.times(0.7))) {
		return
	}
	r.Kind, r.Vector = classes[e.mainClass(in, p)].kind, ""
	if r.Kind == attack.KindAmplification {
		if vectors := top(samples, func(_ int, s *sample) (string, bool) { return reflector(s.srcPort, s.size), s.class == amplification }); len(vectors) > 0 {
			r.Vector = vectors[0].key
		}
	}
	flows := e.flowsOf(samples)
	r.Links, r.SourceASes, r.PacketSizes = []attack.Link{}, []attack.ASShare{}, []attack.SizeShare{}
	for _, s := range top(samples, func(i int, _ *sample) (attack.Link, bool) { return linkOf(&flows[i]), true }) {
		s.key.Share = s.share
		r.Links = append(r.Links, s.key)
	}
	for _, s := range top(samples, func(i int, _ *sample) (uint32, bool) { return flows[i].SrcAS, true }) {
		r.SourceASes = append(r.SourceASes, attack.ASShare{AS: s.key, Name: e.conf.ASName(s.key), Share: s.share})
	}
	r.SourcePorts = topPorts(samples, func(s *sample) uint16 { return s.srcPort })
	r.TargetPorts = topPorts(samples, func(s *sample) uint16 { return s.dstPort })
	for _, s := range top(samples, func(_ int, s *sample) (int, bool) {
		i, _ := slices.BinarySearch(sizeLimits, s.size)
		return i, true
	}) {
		size := attack.SizeShare{To: sizeLimits[s.key], Share: s.share}
		if s.key > 0 {
			size.From = sizeLimits[s.key-1] + 1
		}
		r.PacketSizes = append(r.PacketSizes, size)
	}
}

// mainClass is the one that lies furthest above its usual rate.
func (e *Engine) mainClass(in *incident, p *profile) class {
	var loads [total]float64
	main := other
	for c := range total {
		if in.classes.has(c) {
			loads[c] = max(rise(in.target, p, c, e.index(in.first)).load(in.threshold.inverse()), 1e-9)
		}
	}
	if loads[amplification] > loads[fragments]/8 { // large answers come in fragments
		loads[amplification] += loads[fragments]
	}
	for c := range total {
		if loads[c] > loads[main] {
			main = c
		}
	}
	return main
}

// flowsOf returns samples as enrichment describes them.
func (e *Engine) flowsOf(samples []sample) []schemas.Flow {
	e.described = e.described[:0]
	for i := range samples {
		s := &samples[i]
		f := s.port.flow()
		f.Time, f.SrcAS, f.Imported = e.clock, s.srcAS, e.conf.Imported
		if f.SrcAddr, f.DstAddr = netip.AddrFrom16(s.remote).Unmap(), s.addr(); s.outbound {
			f.SrcAddr, f.DstAddr = f.DstAddr, f.SrcAddr
		}
		e.described = append(e.described, f)
	}
	e.conf.Describe(e.described)
	return e.described
}

func linkOf(f *schemas.Flow) attack.Link {
	l := attack.Link{Site: f.Site, Exporter: f.Exporter, InIf: f.InIf}
	if f.ExporterInfo != nil {
		l.ExporterName = f.ExporterInfo.Name
	}
	if f.InInterface != nil {
		l.InIfName, l.Provider = f.InInterface.Name, f.InInterface.Provider
	}
	return l
}

// signature draws evenly spaced packets from samples, so that a heavy one may be drawn often.
func (e *Engine) signature(samples []sample) (list []attack.Sample) {
	var all, passed float64
	for i := range samples {
		all += float64(samples[i].packets)
	}
	var drawn []sample
	var shares []float64
	for _, s := range samples {
		share := float64(s.packets) / all
		if len(samples) > signatureSize {
			passed, share = passed+share, (math.Round((passed+share)*signatureSize)-math.Round(passed*signatureSize))/signatureSize
		}
		if share > 0 {
			drawn, shares = append(drawn, s), append(shares, share)
		}
	}
	for i, f := range e.flowsOf(drawn) {
		s := &drawn[i]
		if s.outbound { // the target's end stays whole
			f.SrcAddr = s.addr()
		} else {
			f.DstAddr = s.addr()
		}
		list = append(list, attack.Sample{
			Src: f.SrcAddr, Dst: f.DstAddr, Proto: s.proto, SrcPort: s.srcPort, DstPort: s.dstPort, TCPFlags: s.tcpFlags,
			ICMPType: s.icmpType, Fragment: s.fragment.String(), Size: s.size, Share: shares[i],
		})
	}
	return list
}

type keyShare[K comparable] struct {
	key   K
	share float64
}

// top returns the keys with the most packets, each with its share of all samples.
func top[K comparable](samples []sample, keyOf func(int, *sample) (K, bool)) (list []keyShare[K]) {
	places, all := map[K]int{}, 0.0
	for i := range samples {
		all += float64(samples[i].packets)
		key, ok := keyOf(i, &samples[i])
		if !ok {
			continue
		}
		if _, known := places[key]; !known {
			places[key], list = len(list), append(list, keyShare[K]{key: key})
		}
		list[places[key]].share += float64(samples[i].packets)
	}
	slices.SortStableFunc(list, func(a, b keyShare[K]) int { return cmp.Compare(b.share, a.share) })
	list = list[:min(len(list), topShares)]
	for i := range list {
		list[i].share = math.Round(1000*list[i].share/all) / 1000
	}
	return list
}

// topPorts leaves out ports that only chance has put on top.
func topPorts(samples []sample, portOf func(*sample) uint16) []attack.PortShare {
	ports := []attack.PortShare{}
	for _, s := range top(samples, func(_ int, s *sample) (uint16, bool) {
		return portOf(s), (s.proto == protoTCP || s.proto == protoUDP) && s.fragment != schemas.LaterFragment
	}) {
		if s.share >= 0.02 {
			ports = append(ports, attack.PortShare{Port: s.key, Share: s.share})
		}
	}
	return ports
}
