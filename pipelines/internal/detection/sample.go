package detection

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

const (
	reservoirSize = 256
	sampleFade    = 10.0 // seconds in which a sample's weight falls to 1/e
)

// sample is a flow that stands for some packets.
type sample struct {
	local, remote    [16]byte
	port             *port
	packets          float32
	srcAS            uint32
	start            uint32 // in Unix seconds
	srcPort, dstPort uint16
	size             uint16
	proto, tcpFlags  uint8
	icmpType         uint8
	fragment         schemas.Fragment
	class            class
	outbound         bool
}

func (s *sample) addr() netip.Addr { return netip.AddrFrom16(s.local).Unmap() }

func (r *record) sample() sample {
	f := r.flow
	local, remote := f.DstAddr, f.SrcAddr
	if r.outbound {
		local, remote = remote, local
	}
	return sample{
		local: local.As16(), remote: remote.As16(), port: r.port, packets: float32(r.volume.pps), srcAS: f.SrcAS, start: uint32(r.in.first),
		srcPort: f.SrcPort, dstPort: f.DstPort, size: f.PacketSize, proto: f.Proto, tcpFlags: uint8(f.TCPFlags),
		icmpType: f.ICMPType, fragment: f.Fragment, class: r.class, outbound: r.outbound,
	}
}

// reservoir is a priority sample of a target's recent flows: it keeps those whose
// weight, over a random fraction, is highest. New flows weigh more as time goes on,
// which is the same as old ones fading.
type reservoir struct {
	kept  []keptSample
	floor float64 // the highest priority that was turned away
	at    int64   // the second whose flows have their plain weight
}

type keptSample struct {
	sample
	priority, weight float64
}

func (r *reservoir) fade(now int64) {
	if now == r.at {
		return
	}
	factor := max(math.Exp(float64(r.at-now)/sampleFade), 1e-9)
	r.at, r.floor = now, r.floor*factor
	for i := range r.kept {
		k := &r.kept[i]
		k.priority, k.weight, k.packets = k.priority*factor, k.weight*factor, k.packets*float32(factor)
	}
}

func (r *reservoir) offer(rec *record, weight, random float64, now int64) {
	if r.fade(now); weight > r.floor*random {
		r.keep(keptSample{rec.sample(), weight / random, weight})
	}
}

// keep drops a quarter at a time, so that most calls only append.
func (r *reservoir) keep(k keptSample) {
	if len(r.kept) == reservoirSize {
		slices.SortFunc(r.kept, func(a, b keptSample) int { return cmp.Compare(b.priority, a.priority) })
		r.floor, r.kept = max(r.floor, r.kept[reservoirSize*3/4].priority), r.kept[:reservoirSize*3/4]
	}
	if k.priority > r.floor {
		r.kept = append(r.kept, k)
	}
}

// take moves the samples within a prefix here from another reservoir.
func (r *reservoir) take(from *reservoir, within func(netip.Addr) bool, now int64) {
	r.fade(now)
	from.fade(now)
	from.kept = slices.DeleteFunc(from.kept, func(k keptSample) bool {
		if !within(k.addr()) {
			return false
		}
		if scale := from.floor / k.weight; scale > 1 {
			k.weight, k.packets = from.floor, k.packets*float32(scale)
		}
		r.keep(k)
		return true
	})
}

// samples returns those that pass, each with the packets that it stands for.
func (r *reservoir) samples(pass func(*sample) bool) (list []sample) {
	for _, k := range r.kept {
		if k.packets > 0 && pass(&k.sample) {
			k.packets *= float32(max(r.floor/k.weight, 1))
			list = append(list, k.sample)
		}
	}
	return list
}
