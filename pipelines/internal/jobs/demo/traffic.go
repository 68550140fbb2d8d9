package demo

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/schemas"
)

// OutboundShare is the share of the traffic that customers send.
const OutboundShare = 0.45

// vpnShare is the share of the traffic that stays within the VPNs.
const vpnShare = 0.02

// traffic draws flows from a Network's weights.
type traffic struct {
	*Network
	rng                    *rand.Rand
	mix                    *flowgen.Mix
	remotes                weighted
	customers4, customers6 weighted
}

func newTraffic(n *Network) *traffic {
	t := &traffic{Network: n, rng: rand.New(rand.NewPCG(seed, 0)), mix: flowgen.NewMix(seed, nil)}
	for _, r := range n.Remotes {
		t.remotes.add(r)
	}
	for _, c := range n.Customers {
		if c.Prefix.Addr().Is4() {
			t.customers4.add(c)
		} else {
			t.customers6.add(c)
		}
	}
	return t
}

// next returns a flow to a prefix, and the hops that it takes.
func (t *traffic) next(now time.Time) (f schemas.Flow, to netip.Prefix, hops []hop) {
	remote, customers := t.remotes.pick(t.rng), &t.customers6
	if remote.Prefix.Addr().Is4() {
		customers = &t.customers4
	}
	src, dst, outbound := remote, customers.pick(t.rng), t.rng.Float64() < OutboundShare
	hops = t.path(remote.Links[t.rng.IntN(len(remote.Links))], dst, outbound)
	if outbound {
		src, dst = dst, src
	}
	if t.rng.Float64() < vpnShare {
		vpn, from := &t.VPNs[t.rng.IntN(len(t.VPNs))], t.rng.IntN(2)
		src, dst = &vpn[from], &vpn[1-from]
		hops = []hop{{src.Links[0], dst.Links[0]}}
	}
	f = t.mix.Between(now, src.Prefix, dst.Prefix, true)
	if t.rng.IntN(4) == 0 { // the client's side of a connection
		f = t.mix.Between(now, dst.Prefix, src.Prefix, false)
	}
	t.spoof(&f, src)
	return f, dst.Prefix, hops
}

// exported is a sighting as its router's protocol has it.
func exported(f schemas.Flow, to netip.Prefix, h hop) schemas.Flow {
	f.NextHop = h.out.NextHop(to)
	if h.in.Protocol == hasLongTimeout && f.Packets > 1 {
		f.FlowStart = f.FlowEnd.Add(-longTimeout)
	}
	if h.in.Protocol == schemas.SFlow5 {
		f.Bytes /= f.Packets
		f.SrcMAC, f.DstMAC = 0x020000000000+schemas.MAC(h.in.Index), 0x020000000001
		f.SrcVLAN, f.DstVLAN = uint16(h.in.Index), uint16(h.out.Index)
	}
	return f
}

type weighted struct {
	items []Remote
	sums  []float64 // of the weights up to and including each item
	total float64
}

func (w *weighted) add(r Remote) {
	w.total += r.Weight
	w.items, w.sums = append(w.items, r), append(w.sums, w.total)
}

func (w *weighted) pick(rng *rand.Rand) *Remote {
	i, _ := slices.BinarySearch(w.sums, rng.Float64()*w.total)
	return &w.items[i]
}
