package demo

import (
	"cmp"
	"math"
	"net/netip"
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
	signed         map[netip.Prefix]schemas.RPKIState
}

func newPastTraffic(h *history) *pastTraffic {
	p := &pastTraffic{history: h, live: newTraffic(h.Network), given: map[account]float64{}, signed: h.signedPrefixes()}
	const samples = 50_000
	for range samples {
		f, _, hops := p.live.next(h.end)
		if hops[0].in.Protocol == schemas.SFlow5 {
			f.Bytes = f.Bytes / f.Packets * 4 // it samples one packet, at a rate that much higher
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
	all, remotes := p.bytesPerSecond*length.Seconds()*p.relativeLoad(t), slices.Clone(p.steady)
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
		bytes := all * (1 - vpnShare) * swell * r.Weight / p.live.remotes.total / float64(len(links))
		pool := &p.live.customers6
		if r.Prefix.Addr().Is4() {
			pool = &p.live.customers4
		}
		for _, l := range links {
			sent, received := bytes*OutboundShare, bytes*(1-OutboundShare)
			from, to := p.customer(pool, l, true, sent), p.customer(pool, l, false, received)
			flows = p.appendFlow(flows, t, length, from, r, p.path(l, from, true), sent)
			flows = p.appendFlow(flows, t, length, r, to, p.path(l, to, false), received)
		}
	}
	for v := range p.VPNs {
		for from := range 2 {
			src, dst := &p.VPNs[v][from], &p.VPNs[v][1-from]
			flows = p.appendFlow(flows, t, length, src, dst, []hop{{src.Links[0], dst.Links[0]}}, all*vpnShare/float64(2*len(p.VPNs)))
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

// appendFlow appends the records of a flow that ends with some time from t, as enrichment would leave them.
func (p *pastTraffic) appendFlow(flows []schemas.Flow, t time.Time, length time.Duration, src, dst *Remote, hops []hop, bytes float64) []schemas.Flow {
	flow := p.live.mix.Between(t, src.Prefix, dst.Prefix, true)
	if p.live.rng.IntN(16) == 0 { // the client's side of a connection has few of the bytes
		flow = p.live.mix.Between(t, dst.Prefix, src.Prefix, false)
	}
	src = p.spoof(&flow, src)
	flow.SrcRPKI, flow.DstRPKI = cmp.Or(p.signed[src.Prefix], schemas.RPKINotFound), cmp.Or(p.signed[dst.Prefix], schemas.RPKINotFound)
	size := flow.Bytes / flow.Packets
	flow.Bytes = uint64(bytes / SamplingRate)
	flow.Packets, flow.SamplingRate, flow.SamplingSource = max(1, flow.Bytes/size), SamplingRate, schemas.SamplingOptions
	flow.SetIPBytes(flow.Bytes)
	flow.Time, flow.Site = schemas.At(t.Add(length-time.Millisecond)), p.site
	flow.SrcPrefix, flow.SrcAS, flow.SrcPlace = src.Prefix, src.AS, &schemas.Place{Country: src.Country, City: src.City}
	flow.DstPrefix, flow.DstAS, flow.DstPlace = dst.Prefix, dst.AS, &schemas.Place{Country: dst.Country, City: dst.City}
	if flow.EType = 0x86dd; flow.DstAddr.Is4() {
		flow.EType = 0x0800
	}
	if c := src.Links[0].Connectivity; c == Customer || c == VPN {
		flow.SrcNetwork = p.network(src)
	}
	if c := dst.Links[0].Connectivity; c == Customer || c == VPN {
		flow.DstNetwork = p.network(dst)
	}
	for f, h := range sightings(flow, hops) {
		in, out := h.in, h.out
		f.Type, f.Exporter, f.Sender = in.Protocol, in.Router.Addr, in.Router.Addr
		if f.FlowStart, f.FlowEnd = schemas.At(t), f.Time; in.Protocol == hasLongTimeout {
			f.FlowStart = f.FlowStart.Add(time.Minute - longTimeout)
		}
		if in.Protocol == schemas.SFlow5 {
			f.Bytes = f.FrameBytes
		}
		f.ExporterInfo = in.Router.described()
		f.InInterface, f.OutInterface = in.described(), out.described()
		if route := p.routes[out][dst.Prefix]; route != nil {
			f.NextHop, f.DstAttributes, f.RouteSource = route.NextHop, route.Attributes, schemas.RouteRouter
			f.DstPeerAS = route.Attributes.PeerAS()
		}
		if route := p.routes[in][src.Prefix]; route != nil {
			f.SrcAttributes = route.Attributes
		}
		flows = append(flows, f)
	}
	return flows
}

func (l *Link) described() *schemas.Interface {
	return &schemas.Interface{
		Name: l.Name, Description: l.Description(), Speed: l.Speed, Boundary: l.boundary(), Connectivity: l.Connectivity, Provider: l.Provider,
	}
}
