package store

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/schemas"
)

// flowsPerDatagram is about what a full datagram holds.
const flowsPerDatagram = 20

// mix makes the demo's flows, at the demo's rate, as a worker has them after enrichment.
type mix struct {
	rng                *rand.Rand
	hosts              *flowgen.Mix
	remotes, customers []*end // each as often as its weight
	exporters          map[*demo.Router]*schemas.ExporterInfo
	interfaces         map[*demo.Link]*schemas.Interface
	routes             map[route]*schemas.Attributes
	waiting            map[*demo.Router][]schemas.Flow
	now                time.Time
	offset             int64
	rate               int // flows a second
}

type end struct {
	demo.Remote
	place   *schemas.Place
	network *schemas.Network
}

type route struct {
	link   *demo.Link
	prefix netip.Prefix
}

func newMix(start time.Time) *mix {
	n := demo.NewNetwork()
	m := &mix{
		rng: rand.New(rand.NewPCG(1, 0)), hosts: flowgen.NewMix(1, nil), now: start, rate: demo.FlowsPerSecond,
		remotes: byWeight(n.Remotes, false), customers: byWeight(n.Customers, true),
		exporters: map[*demo.Router]*schemas.ExporterInfo{}, interfaces: map[*demo.Link]*schemas.Interface{},
		routes: map[route]*schemas.Attributes{}, waiting: map[*demo.Router][]schemas.Flow{},
	}
	for _, r := range n.Routers {
		m.exporters[r] = &schemas.ExporterInfo{Name: r.Name, Role: "edge", Region: r.Region}
		for _, l := range r.Links {
			m.interfaces[l] = &schemas.Interface{
				Name: l.Name, Description: l.Description(), Speed: l.Speed, Boundary: "external", Connectivity: l.Connectivity, Provider: l.Provider,
			}
			for u := range n.Updates(l) {
				for _, nlri := range u.Routes {
					m.routes[route{l, nlri.Prefix}] = u.Attributes
				}
			}
		}
	}
	return m
}

func byWeight(remotes []demo.Remote, own bool) (ends []*end) {
	places := map[schemas.Place]*schemas.Place{}
	for _, r := range remotes {
		place := schemas.Place{Country: r.Country, City: r.City}
		if places[place] == nil {
			places[place] = &place
		}
		e := &end{Remote: r, place: places[place]}
		if own {
			e.network = &schemas.Network{Name: r.Links[0].Provider, Role: "customer"}
		}
		ends = append(ends, slices.Repeat([]*end{e}, 1+int(r.Weight*50_000))...)
	}
	return ends
}

// flows returns the next n flows, or a few more, in whole datagrams.
func (m *mix) flows(n int) []schemas.Flow {
	flows := make([]schemas.Flow, 0, n+flowsPerDatagram)
	for len(flows) < n {
		m.now = m.now.Add(time.Second / time.Duration(m.rate))
		f, router := m.next()
		if m.waiting[router] = append(m.waiting[router], f); len(m.waiting[router]) == flowsPerDatagram {
			for _, f := range m.waiting[router] {
				f.Time, f.KafkaOffset = schemas.At(m.now), m.offset
				flows = append(flows, f)
			}
			m.waiting[router] = m.waiting[router][:0]
			m.offset++
		}
	}
	return flows
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (m *mix) next() (schemas.Flow, *demo.Router) {
	src, dst := pick(m.rng, m.remotes), pick(m.rng, m.customers)
	in := pick(m.rng, src.Links)
	atRouter := func(l *demo.Link) bool { return l.Router == in.Router }
	for dst.Prefix.Addr().Is4() != src.Prefix.Addr().Is4() || !slices.ContainsFunc(dst.Links, atRouter) {
		dst = pick(m.rng, m.customers)
	}
	out := dst.Links[slices.IndexFunc(dst.Links, atRouter)]
	if m.rng.Float64() < demo.OutboundShare {
		src, dst, in, out = dst, src, out, in
	}
	f := m.hosts.Between(m.now, src.Prefix, dst.Prefix, true)
	if m.rng.IntN(4) == 0 {
		f = m.hosts.Between(m.now, dst.Prefix, src.Prefix, false)
	}
	if f.EType = 0x86dd; f.SrcAddr.Is4() {
		f.EType = 0x0800
	}
	if f.Type = in.Protocol; f.Type == schemas.SFlow5 {
		f.Bytes, f.Packets, f.FlowStart = f.Bytes/f.Packets, 1, f.FlowEnd
		f.SrcMAC, f.DstMAC, f.SrcVLAN, f.DstVLAN = 0x020000000000+schemas.MAC(in.Index), 0x020000000001, uint16(in.Index), uint16(out.Index)
	}
	if f.SetIPBytes(f.Bytes); f.Type == schemas.SFlow5 {
		f.Bytes = f.FrameBytes
	}
	f.Site, f.Exporter, f.Sender, f.ExporterInfo = "default", in.Router.Addr, in.Router.Addr, m.exporters[in.Router]
	f.SamplingRate, f.SamplingSource = demo.SamplingRate, schemas.SamplingOptions
	f.InIf, f.OutIf, f.InInterface, f.OutInterface = in.Index, out.Index, m.interfaces[in], m.interfaces[out]
	f.SrcPrefix, f.SrcAS, f.SrcPlace, f.SrcNetwork = src.Prefix, src.AS, src.place, src.network
	f.DstPrefix, f.DstAS, f.DstPlace, f.DstNetwork = dst.Prefix, dst.AS, dst.place, dst.network
	f.NextHop, f.DstAttributes, f.RouteSource = out.NextHop(dst.Prefix), m.routes[route{out, dst.Prefix}], schemas.RouteRouter
	if f.SrcAttributes = m.routes[route{in, src.Prefix}]; f.DstAttributes != nil && len(f.DstAttributes.ASPath) > 0 {
		f.DstPeerAS = f.DstAttributes.ASPath[0]
	}
	return f, in.Router
}
