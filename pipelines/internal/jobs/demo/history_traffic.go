package demo

import (
	"math"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	steadyASes = 10 // these have flows in every minute of the history
	tailDraws  = 5  // the others take turns, this many a minute
)

// pastTraffic makes the history's flows. To be quick it makes few, each standing
// for many live ones. Its rate and shares are those of the live traffic.
type pastTraffic struct {
	*history
	live           *traffic
	bytesPerSecond float64  // at the history's end
	steady         []Remote // one prefix has the weight of its whole AS
	tail           weighted
	given          map[account]float64 // bytes
}

func newPastTraffic(h *history) *pastTraffic {
	p := &pastTraffic{history: h, live: newTraffic(h.Network), given: map[account]float64{}}
	const samples = 50_000
	for range samples {
		f, in := p.live.next(h.end)
		if in.Protocol == schemas.SFlow5 {
			f.Bytes *= 4 // its sampling rate is that much higher
		}
		p.bytesPerSecond += float64(f.Bytes) * SamplingRate * FlowsPerSecond / samples
	}
	for _, r := range h.Remotes {
		_, moves := h.outages[r.AS]
		switch last := len(p.steady) - 1; {
		case last >= 0 && p.steady[last].AS == r.AS && !moves:
			p.steady[last].Weight += r.Weight
		case moves || len(p.tail.items) == 0 && countASes(p.steady) < steadyASes:
			p.steady = append(p.steady, r)
		default:
			p.tail.add(r)
		}
	}
	return p
}

func countASes(remotes []Remote) int {
	return len(slices.CompactFunc(slices.Clone(remotes), func(a, b Remote) bool { return a.AS == b.AS }))
}

// relativeLoad is the traffic at a time, against that at the history's end. It
// peaks in the evening.
func (p *pastTraffic) relativeLoad(at time.Time) float64 {
	level := func(t time.Time) float64 {
		return 1 + 0.45*math.Cos(2*math.Pi*(float64(t.Unix()%86400)/3600-19)/24)
	}
	return level(at) / level(p.end)
}

// minute returns the flows of the minute that starts at t.
func (p *pastTraffic) minute(t time.Time, offset int64) []schemas.Flow {
	length, rng := min(time.Minute, p.end.Sub(t)), p.live.rng
	remotes := slices.Clone(p.steady)
	for range tailDraws {
		r := *p.tail.pick(rng)
		r.Weight = p.tail.total / tailDraws
		remotes = append(remotes, r)
	}
	var flows []schemas.Flow
	for i := range remotes {
		r, links := &remotes[i], p.links(&remotes[i], t)
		// Each AS swells and ebbs a little, at its own pace.
		swell := 1 + 0.1*math.Sin(t.Sub(p.end).Minutes()/float64(9+r.AS%23)) + 0.025*rng.NormFloat64()
		bytes := p.bytesPerSecond * length.Seconds() * p.relativeLoad(t) * swell * r.Weight / p.live.remotes.total / float64(len(links))
		for _, l := range links {
			at := func() time.Time { return t.Add(time.Duration(rng.Int64N(int64(length)))) }
			flows = append(flows, p.flow(at(), r, l, true, bytes*OutboundShare), p.flow(at(), r, l, false, bytes*(1-OutboundShare)))
		}
	}
	for i := range flows {
		flows[i].KafkaOffset = offset
	}
	return flows
}

// account is a customer's traffic at one router, in one direction.
type account struct {
	customer *Remote
	protocol schemas.FlowType
	outbound bool
}

// customer picks the customer that is furthest behind its share. With so few
// flows, picking at random would look like traffic moving.
func (p *pastTraffic) customer(pool *weighted, link *Link, outbound bool, bytes float64) *Remote {
	var behind account
	for i := range pool.items {
		a := account{&pool.items[i], link.Protocol, outbound}
		if i == 0 || p.given[a]/a.customer.Weight < p.given[behind]/behind.customer.Weight {
			behind = a
		}
	}
	p.given[behind] += bytes
	return behind.customer
}

// flow makes a flow between a remote and a customer, as enrichment would leave it.
func (p *pastTraffic) flow(at time.Time, remote *Remote, link *Link, outbound bool, bytes float64) schemas.Flow {
	pool := &p.live.customers6
	if remote.Prefix.Addr().Is4() {
		pool = &p.live.customers4
	}
	customer := p.customer(pool, link, outbound, bytes)
	src, dst, in := remote, customer, link
	out := customer.Links[slices.IndexFunc(customer.Links, func(l *Link) bool { return l.Protocol == in.Protocol })]
	network := &schemas.Network{
		Name: p.ASNames[customer.AS], Role: customers[customer.AS-customerAS(0)].role, Site: customer.City, Tenant: p.ASNames[customer.AS],
	}
	if outbound {
		src, dst, in, out = dst, src, out, in
	}
	f := p.live.mix.Between(at, src.Prefix, dst.Prefix, true)
	if p.live.rng.IntN(16) == 0 { // the client's side of a connection has few of the bytes
		f = p.live.mix.Between(at, dst.Prefix, src.Prefix, false)
	}
	if f.DstNetwork = network; outbound {
		f.SrcNetwork, f.DstNetwork = network, nil
	}
	size := f.Bytes / f.Packets
	f.Bytes = uint64(bytes / SamplingRate)
	f.Packets, f.SamplingRate, f.SamplingSource = max(1, f.Bytes/size), SamplingRate, schemas.SamplingOptions
	f.SetIPBytes(f.Bytes)
	f.Time, f.Site, f.Type, f.Exporter, f.Sender = schemas.At(at), p.site, in.Protocol, in.Router.Addr, in.Router.Addr
	f.FlowStart, f.FlowEnd = f.Time.Add(-time.Minute), f.Time
	f.ExporterInfo = &schemas.ExporterInfo{Name: in.Router.Name, Group: "europe", Role: "edge", Region: in.Router.Region, Tenant: "example"}
	f.InIf, f.InInterface, f.OutIf, f.OutInterface = in.Index, in.described(), out.Index, out.described()
	f.SrcPrefix, f.SrcAS, f.SrcPlace = src.Prefix, src.AS, &schemas.Place{Country: src.Country, City: src.City}
	f.DstPrefix, f.DstAS, f.DstPlace = dst.Prefix, dst.AS, &schemas.Place{Country: dst.Country, City: dst.City}
	if f.EType = 0x86dd; f.DstAddr.Is4() {
		f.EType = 0x0800
	}
	if route := p.routes[out][dst.Prefix]; route != nil {
		f.NextHop, f.DstAttributes, f.RouteSource = route.NextHop, route.Attributes, schemas.RouteRouter
		f.DstPeerAS = route.Attributes.PeerAS()
	}
	if route := p.routes[in][src.Prefix]; route != nil {
		f.SrcAttributes = route.Attributes
	}
	return f
}

func (l *Link) described() *schemas.Interface {
	return &schemas.Interface{
		Name: l.Name, Description: l.Description(), Speed: l.Speed, Boundary: "external", Connectivity: l.Connectivity, Provider: l.Provider,
	}
}
