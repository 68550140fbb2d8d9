package demo

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	floodDomain  = 99 // an exporting process of its own, so that its sequence numbers are too
	floodStream  = 2  // an import's
	floodSources = 60 // prefixes

	pastFloodAgo   = 3*time.Hour + 10*time.Minute
	liveFloodAfter = 20 * time.Second
	liveFloodEvery = 20 * time.Minute
)

// flood is an attack from the Internet, over transit.
type flood struct {
	victims netip.Prefix
	shape   schemas.Flow
	pps     float64
	length  time.Duration
}

var (
	// Carpet bombing of the university.
	pastFlood = flood{netip.MustParsePrefix("192.0.2.0/24"), schemas.Flow{Proto: 6, TCPFlags: 0x02, DstPort: 443, Bytes: 60}, 500_000, 4 * time.Minute}
	// NTP amplification against one of the hosting customer's servers.
	liveFlood = flood{netip.MustParsePrefix("198.51.100.80/32"), schemas.Flow{Proto: 17, SrcPort: 123, Bytes: 468}, 400_000, 5 * time.Minute}
)

// Protected returns the customers' prefixes.
func (n *Network) Protected() (prefixes []netip.Prefix) {
	for _, c := range n.Customers {
		prefixes = append(prefixes, c.Prefix)
	}
	return prefixes
}

// AttackSettings protects the customers.
func (n *Network) AttackSettings() []string {
	return []string{setting("detect.networks", n.Protected())}
}

// Traffic yields what the routers export from a time on, tick by tick and without
// end, as a decoder would give it. It has no attack, and over a day it ebbs and swells
// around the live rate as the history does. The flows are valid until the next tick.
func (n *Network) Traffic(from time.Time) iter.Seq2[time.Time, []schemas.Flow] {
	return func(yield func(time.Time, []schemas.Flow) bool) {
		live, day := newTraffic(n), pastTraffic{history: &history{end: time.Unix(13*3600, 0)}} // an hour at the mean
		var flows []schemas.Flow
		for now := from; yield(now, flows); {
			now, flows = now.Add(tick), flows[:0]
			for range int(day.relativeLoad(now) * FlowsPerSecond * tick.Seconds()) {
				flow, to, hops := live.next(now)
				for f, h := range sightings(flow, hops) {
					f = exported(f, to, h)
					f.Time, f.Type, f.Exporter, f.SamplingRate = schemas.At(now), h.in.Protocol, h.in.Router.Addr, samplingOf(h.in.Protocol)
					if f.Type == schemas.SFlow5 {
						f.Packets, f.FlowStart, f.FlowEnd = 1, f.Time, f.Time
					}
					f.SetIPBytes(f.Bytes)
					flows = append(flows, f)
				}
			}
		}
	}
}

func samplingOf(protocol schemas.FlowType) uint32 {
	if protocol == schemas.SFlow5 {
		return 4 * SamplingRate
	}
	return SamplingRate
}

// attacker turns floods into the datagrams of some routers.
type attacker struct {
	*Network
	routers  []*Router
	rng      *rand.Rand
	sources  weighted
	encoders map[*Link]*flowgen.Encoder // by each router's transit link
}

func (n *Network) newAttacker(routers []*Router) *attacker {
	a := &attacker{Network: n, routers: routers, rng: rand.New(rand.NewPCG(seed, 1)), encoders: map[*Link]*flowgen.Encoder{}}
	for _, r := range slices.Backward(n.Remotes) {
		if r.Prefix.Addr().Is4() && r.Links[0].Connectivity == Transit && len(a.sources.items) < floodSources {
			r.Weight = 1 / float64(2+len(a.sources.items))
			a.sources.add(r)
		}
	}
	for _, l := range n.transits {
		if slices.Contains(routers, l.Router) {
			e := flowgen.NewEncoder(l.Protocol)
			e.Domain, e.Agent, a.encoders[l] = floodDomain, l.Router.Addr, e
		}
	}
	return a
}

// datagrams yields a second of a flood, with the router that sends each datagram.
func (a *attacker) datagrams(f flood, now time.Time, elapsed time.Duration) iter.Seq2[*Router, []byte] {
	customer := &a.Customers[slices.IndexFunc(a.Customers, func(c Remote) bool { return c.Prefix.Overlaps(f.victims) })]
	// It dies down over its last minute.
	pps, flows := f.pps*min((f.length-elapsed).Minutes()+0.3, 1), map[schemas.FlowType][]schemas.Flow{}
	for entry := range a.encoders {
		rate := samplingOf(entry.Protocol)
		for range int(pps/float64(len(a.encoders))/float64(rate) + a.rng.Float64()) {
			source, flow := a.sources.pick(a.rng), f.shape
			flow.SrcAddr, flow.DstAddr, flow.SrcAS, flow.DstAS = a.addrIn(source.Prefix), a.addrIn(f.victims), source.AS, customer.AS
			flow.Packets, flow.SamplingRate, flow.ForwardingStatus, flow.TTL = 1, rate, 64, 52
			flow.FlowStart, flow.FlowEnd = schemas.At(now), schemas.At(now)
			for _, port := range []*uint16{&flow.SrcPort, &flow.DstPort} {
				if *port == 0 {
					*port = uint16(1024 + a.rng.IntN(64000))
				}
			}
			for seen, h := range sightings(flow, a.path(entry, customer, false)) {
				flows[h.in.Protocol] = append(flows[h.in.Protocol], exported(seen, customer.Prefix, h))
			}
		}
	}
	return func(yield func(*Router, []byte) bool) {
		for l, e := range a.encoders {
			for _, d := range append(e.Templates(now), e.Encode(now, flows[l.Protocol])...) {
				if !yield(l.Router, d) {
					return
				}
			}
		}
	}
}

func (a *attacker) addrIn(p netip.Prefix) netip.Addr {
	b := p.Addr().As4()
	b[3] |= byte(a.rng.IntN(1 << min(32-p.Bits(), 8)))
	return netip.AddrFrom4(b)
}

// StartAttacks returns the stage that floods customers through some routers: once
// in the past, which it hands to Kafka as an import would, and then live, again and again.
func (n *Network) StartAttacks(routers ...*Router) stage.Starter {
	return func(_ context.Context, env *stage.Env) (stage.Runner, error) {
		return stage.RunFunc(func(ctx context.Context) error {
			err := n.newAttacker(routers).importPast(ctx, env)
			live := n.newAttacker(routers)
			for wait := liveFloodAfter; err == nil && retry.Sleep(ctx, wait); wait = liveFloodEvery - liveFlood.length {
				err = live.send(ctx, env.Config.Collect.FlowListen[0])
			}
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("simulating an attack: %w", err)
		}), nil
	}
}

func (a *attacker) importPast(ctx context.Context, env *stage.Env) error {
	client, err := env.Kafka.NewClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	var records []*kgo.Record
	start := time.Now().Add(-pastFloodAgo).Truncate(time.Second)
	for elapsed := time.Duration(0); elapsed < pastFlood.length; elapsed += time.Second {
		for r, payload := range a.datagrams(pastFlood, start.Add(elapsed), elapsed) {
			d := schemas.Datagram{
				Time: schemas.At(start.Add(elapsed)), Site: env.Config.Site, Source: netip.AddrPortFrom(r.Addr, 0),
				Payload: payload, Stream: floodStream, Sequence: uint64(len(records) + 1),
			}
			records = append(records, &kgo.Record{Topic: schemas.TopicFlows, Key: schemas.AppendKey(nil, d.Site, r.Addr), Value: d.AppendRecord(nil)})
		}
	}
	return kafka.Produce(ctx, client, records...)
}

func (a *attacker) send(ctx context.Context, collector string) error {
	conns := map[*Router]net.Conn{}
	for _, r := range a.routers {
		conn, err := (&net.Dialer{LocalAddr: &net.UDPAddr{IP: r.Addr.AsSlice()}}).DialContext(ctx, "udp", collector)
		if err != nil {
			return err
		}
		defer conn.Close()
		conns[r] = conn
	}
	for elapsed := time.Duration(0); elapsed < liveFlood.length && retry.Sleep(ctx, time.Second); elapsed += time.Second {
		for r, d := range a.datagrams(liveFlood, time.Now(), elapsed) {
			if _, err := conns[r].Write(d); err != nil {
				return err
			}
		}
	}
	return nil
}
