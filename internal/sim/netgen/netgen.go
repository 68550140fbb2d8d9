// Package netgen makes up networks whose traffic is known by construction, and the
// flows that their routers export. Each demand has a steady rate, so every figure
// about it has one right value, whatever the range.
package netgen

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Network is routers joined in a tree, and the traffic between their edge ports.
type Network struct {
	Routers  []*Router
	Demands  []Demand
	EdgeOnly bool // internal links are not sampled

	Start, End           time.Time // of what was exported; flows that outlast End are not
	OutageFrom, OutageTo time.Time // nothing was collected in between
}

// Router is an exporter.
type Router struct {
	Name      string
	Addr      netip.Addr
	Protocol  schemas.FlowType
	Timeout   time.Duration // the active timeout
	Ports     []*Port
	ChangeAt  time.Time // when its ports' sampling changes
	NoInputIf bool      // its egress records name no input interface

	up, down *Port // the two ends of the link to its parent
}

// Port is an interface. Its provider is its own, so that it names the link.
type Port struct {
	schemas.Interface
	Router          *Router
	Index           uint32
	AS              uint32  // behind an edge port
	Ingress, Egress [2]bool // whether it is sampled, before and after the change
}

// Demand is steady traffic from one edge port to another.
type Demand struct {
	From, To         *Port
	Hops             []Hop // up to the router that drops it
	Dropped          bool  // at its last hop
	PacketsPerSecond uint64
}

// Hop is a way through a router.
type Hop struct{ In, Out *Port }

// PacketSize is the IP length of every packet.
const PacketSize = 1000

// Bits is the demand's rate at the IP layer.
func (d Demand) Bits() float64 { return float64(d.PacketsPerSecond * PacketSize * 8) }

// sampleInterval is the time between two of a demand's sFlow samples. Sampling changes only at its multiples.
const sampleInterval = 20 * time.Second

// New returns the network of a seed, with flows for some time up to an end.
func New(seed uint64, length time.Duration, end time.Time) *Network {
	rng := rand.New(rand.NewPCG(seed, 1))
	n := &Network{EdgeOnly: seed%4 == 3, Start: end.Add(-length).Truncate(time.Minute), End: end.Truncate(sampleInterval)}
	moment := func(from, to float64, unit time.Duration) time.Time {
		return n.Start.Add(time.Duration((from + (to-from)*rng.Float64()) * float64(length))).Truncate(unit)
	}
	n.OutageFrom, n.OutageTo = moment(0.1, 0.15, time.Minute), moment(0.25, 0.35, time.Minute)
	var edge []*Port
	for i := range 2 + rng.IntN(3) {
		r := &Router{
			Name: fmt.Sprint("r", i), Addr: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), ChangeAt: moment(0.45, 0.85, sampleInterval),
			Protocol: []schemas.FlowType{schemas.NetFlow9, schemas.IPFIX, schemas.SFlow5}[rng.IntN(3)],
			Timeout:  []time.Duration{45, 60, 120, 240}[rng.IntN(4)] * time.Second,
		}
		for _, connectivity := range []string{"customer", "transit", "pni"}[:2+rng.IntN(2)] {
			p := r.addPort("external", connectivity)
			p.AS = 64500 + uint32(len(edge))
			edge = append(edge, p)
		}
		if i > 0 {
			r.up, r.down = r.addPort("internal", "core"), n.Routers[rng.IntN(i)].addPort("internal", "core")
		}
		n.Routers = append(n.Routers, r)
	}
	n.addDemands(rng, edge)
	n.setSampling(rng, seed)
	return n
}

// SendUntil moves the network's end. Its outage and its changes of sampling stay where they are.
func (n *Network) SendUntil(end time.Time) { n.End = end.Truncate(sampleInterval) }

func (r *Router) addPort(boundary, connectivity string) *Port {
	index := uint32(len(r.Ports) + 1)
	p := &Port{Router: r, Index: index, Interface: schemas.Interface{
		Name: fmt.Sprint("et-", index), Speed: 1000, Boundary: boundary, Connectivity: connectivity, Provider: fmt.Sprint(r.Name, "-", connectivity, index),
	}}
	r.Ports = append(r.Ports, p)
	return p
}

// addDemands has every port send and receive, and adds some demands at random, of which some are dropped.
func (n *Network) addDemands(rng *rand.Rand, edge []*Port) {
	add := func(from, to *Port, dropped bool) {
		d := Demand{From: from, To: to, Hops: route(from, to), Dropped: dropped, PacketsPerSecond: 100 * (1 + rng.Uint64N(50))}
		if dropped {
			d.Hops = d.Hops[:1+rng.IntN(len(d.Hops))]
		}
		n.Demands = append(n.Demands, d)
	}
	for i, p := range edge {
		add(p, edge[(i+1)%len(edge)], false)
		if other := edge[rng.IntN(len(edge))]; other != p {
			add(p, other, !n.EdgeOnly && rng.IntN(4) == 0)
		}
	}
}

// route finds the way through the tree. A parent's address is lower than its children's.
func route(in, out *Port) []Hop {
	switch from, to := in.Router, out.Router; {
	case from == to:
		return []Hop{{in, out}}
	case to.Addr.Less(from.Addr):
		return append([]Hop{{in, from.up}}, route(from.down, out)...)
	default:
		return append(route(in, to.down), Hop{to.up, out})
	}
}

// setSampling samples all of a router's ports in one direction, and any of them in the other.
// An edge-only network samples its edge ports alike, and changes them all at once.
func (n *Network) setSampling(rng *rand.Rand, seed uint64) {
	for _, r := range n.Routers {
		r.NoInputIf = !n.EdgeOnly && rng.IntN(4) == 0
		for phase := range 2 {
			ingress, share := r.NoInputIf || rng.IntN(2) == 0, []float64{0, 0, 0.5, 1}[rng.IntN(4)]
			if n.EdgeOnly {
				plan := (int(seed/4) + phase) % 3 // ingress, egress, both
				r.ChangeAt, ingress, share = n.Routers[0].ChangeAt, plan != 1, float64(plan/2)
			} else if r.NoInputIf {
				share = 1
			}
			for _, p := range r.Ports {
				// Only ingress sampling sees what is dropped.
				drops := slices.ContainsFunc(n.Demands, func(d Demand) bool { return d.Dropped && d.Hops[len(d.Hops)-1].In == p })
				if also := rng.Float64() < share; !n.EdgeOnly || p.Boundary == "external" {
					p.Ingress[phase], p.Egress[phase] = ingress || also || drops, !ingress || also
				}
			}
		}
	}
}

// Sighting is a demand at one of its hops.
type Sighting struct {
	Demand
	Hop
	Entering  bool // the hop is its first
	Forwarded bool // it leaves by Hop.Out
}

// Sightings lists each demand at each router that it reaches.
func (n *Network) Sightings() (all []Sighting) {
	for _, d := range n.Demands {
		for i, hop := range d.Hops {
			all = append(all, Sighting{d, hop, i == 0, !d.Dropped || i < len(d.Hops)-1})
		}
	}
	return all
}

// Rates sums the bit/s of the sightings by their keys. An empty key leaves one out.
func (n *Network) Rates(key func(Sighting) string) map[string]float64 {
	rates := map[string]float64{}
	for _, s := range n.Sightings() {
		if k := key(s); k != "" {
			rates[k] += s.Bits()
		}
	}
	return rates
}
