package demo

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/schemas"
)

// OutboundShare is the share of the traffic that customers send.
const OutboundShare = 0.45

// traffic draws flows from a Network's weights.
type traffic struct {
	rng                    *rand.Rand
	mix                    *flowgen.Mix
	remotes                weighted
	customers4, customers6 weighted
}

func newTraffic(n *Network) *traffic {
	t := &traffic{rng: rand.New(rand.NewPCG(seed, 0)), mix: flowgen.NewMix(seed, nil)}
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

// next returns a flow, and the link on which it enters.
func (t *traffic) next(now time.Time) (schemas.Flow, *Link) {
	remote, customers := t.remotes.pick(t.rng), &t.customers6
	if remote.Prefix.Addr().Is4() {
		customers = &t.customers4
	}
	customer := customers.pick(t.rng)
	in := remote.Links[t.rng.IntN(len(remote.Links))]
	out := customer.Links[slices.IndexFunc(customer.Links, func(l *Link) bool { return l.Protocol == in.Protocol })]
	src, dst := remote, customer
	if t.rng.Float64() < OutboundShare {
		src, dst, in, out = dst, src, out, in
	}
	f := t.mix.Between(now, src.Prefix, dst.Prefix, true)
	if t.rng.IntN(4) == 0 { // the client's side of a connection
		f = t.mix.Between(now, dst.Prefix, src.Prefix, false)
	}
	f.InIf, f.OutIf, f.NextHop = in.Index, out.Index, out.NextHop(dst.Prefix)
	if in.Protocol == schemas.SFlow5 {
		f.Bytes /= f.Packets
		f.SrcMAC, f.DstMAC = 0x020000000000+schemas.MAC(in.Index), 0x020000000001
		f.SrcVLAN, f.DstVLAN = uint16(in.Index), uint16(out.Index)
	}
	return f, in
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
