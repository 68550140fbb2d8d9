//go:build suite && linux

package whatif

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

// This file makes what two routers send. Each fate has a power of two of its own.

const (
	ownAS = 64496
	// unit is the rate that the loads are multiples of, in bit/s.
	unit = 80_000
	// The router's ports that lead to no upstream.
	customerPort, corePort = 5, 9

	ports = `enrich.exporters=[
{subnet: 127.0.0.2, name: edge1, interfaces: [
  {index: 1, name: a, boundary: external, connectivity: transit, provider: alpha, speed: 100},
  {index: 2, name: b, boundary: external, connectivity: transit, provider: beta, speed: 12},
  {index: 3, name: c, boundary: external, connectivity: transit, provider: gamma, speed: 100},
  {index: 5, name: customer, boundary: external, connectivity: customer, provider: acme},
  {index: 9, name: core1, boundary: internal}]},
{subnet: 127.0.0.3, name: edge2, interfaces: [
  {index: 1, name: d, boundary: external, connectivity: transit, provider: delta, speed: 100},
  {index: 9, name: core2, boundary: internal}]}]`
	vrps = `{"roas": [{"prefix": "30.3.0.0/16", "maxLength": 16, "asn": 3}, {"prefix": "30.7.0.0/16", "maxLength": 16, "asn": "AS0"},
{"prefix": "41.0.0.0/24", "maxLength": 24, "asn": 999}]}`
)

// neighbour is the other end of a router's port. A router is the last byte of its address.
type neighbour struct {
	router, port byte
	as           uint32
}

var (
	alpha, beta, gamma, acme = neighbour{2, 1, 100}, neighbour{2, 2, 200}, neighbour{2, 3, 300}, neighbour{2, customerPort, 400}
	delta, core1, core2      = neighbour{3, 1, 500}, neighbour{2, corePort, ownAS}, neighbour{3, corePort, ownAS}
)

func loopback(router byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, router}) }

func (n neighbour) hop(ipv6 bool) netip.Addr {
	switch {
	case n.port == corePort:
		return loopback(5 - n.router)
	case ipv6:
		return netip.AddrFrom16([16]byte{0x2a, 0, 0xff, n.router, 15: n.port})
	}
	return netip.AddrFrom4([4]byte{20, n.router, n.port, 2})
}

type route struct {
	from     neighbour
	prefix   string
	path     []uint32 // after the neighbour's own AS
	rejected bool
}

var routes = []route{
	{alpha, "30.1.0.0/16", []uint32{1}, false}, {beta, "30.1.0.0/16", []uint32{9, 1}, false}, {gamma, "30.1.0.0/16", []uint32{9, 8, 1}, false},
	{alpha, "30.2.0.0/16", []uint32{2}, false}, {beta, "30.2.0.0/16", []uint32{2}, true}, {gamma, "30.2.0.0/16", []uint32{9, 2}, false},
	{alpha, "30.3.1.0/24", []uint32{3}, false}, {gamma, "30.3.0.0/16", []uint32{3}, false},
	{alpha, "30.4.0.0/16", []uint32{4}, false}, {beta, "30.4.0.0/16", []uint32{9, 4}, false}, {gamma, "30.4.0.0/16", []uint32{9, 4}, false},
	{alpha, "30.5.0.0/16", []uint32{5}, false}, {delta, "30.5.0.0/16", []uint32{9, 5}, false}, {core2, "30.5.0.0/16", []uint32{100, 5}, false},
	{alpha, "2a00:30::/32", []uint32{6}, false}, {beta, "2a00:30::/32", []uint32{9, 6}, false},
	{alpha, "30.7.0.0/16", []uint32{7}, false}, {core2, "30.7.0.0/16", []uint32{100, 7}, false},
	{beta, "30.20.0.0/16", nil, false}, {gamma, "30.30.0.0/16", nil, false},
	{delta, "30.50.0.0/16", nil, false}, {core1, "30.50.0.0/16", []uint32{500}, false}, {gamma, "30.50.0.0/16", []uint32{9, 500}, false},
	{acme, "40.0.0.0/16", nil, false}, {acme, "41.0.0.0/24", nil, false}, {acme, "2a00:40::/32", nil, false},
}

func (r route) update(rib schemas.RIBKind) *schemas.RouteUpdate {
	prefix, path := netip.MustParsePrefix(r.prefix), r.path
	if r.from.as != ownAS {
		path = append([]uint32{r.from.as}, path...)
	}
	u := &schemas.RouteUpdate{
		Action: schemas.Announce, Peer: r.from.peer(), RIB: rib, Family: schemas.IPv4Unicast, NextHop: r.from.hop(prefix.Addr().Is6()),
		Routes: []schemas.NLRI{{Prefix: prefix}}, Attributes: &schemas.Attributes{ASPath: path, LocalPref: 100},
	}
	if prefix.Addr().Is6() {
		u.Family = schemas.IPv6Unicast
	}
	return u
}

func (n neighbour) peer() schemas.Peer {
	return schemas.Peer{Addr: n.hop(false), BGPID: n.hop(false), AS: n.as}
}

// tables returns each router's BMP.
func tables() map[byte][]byte {
	streams := map[byte][]byte{2: routegen.AppendInitiation(nil, "edge1"), 3: routegen.AppendInitiation(nil, "edge2")}
	for _, n := range []neighbour{alpha, beta, gamma, acme, delta, core1, core2} {
		add := func(u *schemas.RouteUpdate) { streams[n.router] = routegen.AppendBMP(streams[n.router], u) }
		add(&schemas.RouteUpdate{
			Action: schemas.PeerUp, Peer: n.peer(), RIB: schemas.AdjInPre,
			LocalAddr: netip.AddrFrom4([4]byte{20, n.router, n.port, 1}), LocalAS: ownAS, LocalBGPID: loopback(n.router),
		})
		for _, rib := range []schemas.RIBKind{schemas.AdjInPre, schemas.AdjInPost} {
			for _, r := range routes {
				if r.from == n && (!r.rejected || rib == schemas.AdjInPre) {
					add(r.update(rib))
				}
			}
			for _, family := range []schemas.Family{schemas.IPv4Unicast, schemas.IPv6Unicast} {
				add(&schemas.RouteUpdate{Action: schemas.EndOfRIB, Peer: n.peer(), RIB: rib, Family: family})
			}
		}
	}
	return streams
}

// dump returns the accepted eBGP routes of both routers as a TABLE_DUMP_V2 file.
func dump(at time.Time) (file []byte) {
	be, peers := binary.BigEndian, []neighbour{alpha, beta, gamma, acme, delta}
	add := func(subtype byte, body []byte) {
		file = slices.Concat(be.AppendUint32(append(be.AppendUint32(file, uint32(at.Unix())), 0, 13, 0, subtype), uint32(len(body))), body)
	}
	index := []byte{127, 0, 0, 2, 0, 0, 0, byte(len(peers))}
	for _, n := range peers {
		index = be.AppendUint32(slices.Concat(index, []byte{2}, n.hop(false).AsSlice(), n.hop(false).AsSlice()), n.as)
	}
	add(1, index)
	for _, r := range routes {
		u, peer := r.update(schemas.AdjInPost), slices.Index(peers, r.from)
		if r.rejected || peer < 0 {
			continue
		}
		path, prefix := u.Attributes.ASPath, u.Routes[0].Prefix
		attributes := []byte{0x40, 1, 1, 0, 0x40, 2, byte(2 + 4*len(path)), 2, byte(len(path))}
		for _, as := range path {
			attributes = be.AppendUint32(attributes, as)
		}
		subtype, hop := byte(2), []byte{0x40, 3, 4}
		if prefix.Addr().Is6() {
			subtype, hop = 4, []byte{0x80, 14, 17, 16}
		}
		attributes = slices.Concat(attributes, hop, u.NextHop.AsSlice())
		add(subtype, slices.Concat([]byte{0, 0, 0, 0, byte(prefix.Bits())}, prefix.Addr().AsSlice()[:prefix.Bits()/8],
			[]byte{0, 1, 0, byte(peer), 0, 0, 0, 0, 0, byte(len(attributes))}, attributes))
	}
	return file
}

const period = 10 * time.Second

// traffic returns each router's flows of the period that ends at a time. What leaves for alpha is multiplied by a surge.
func traffic(end time.Time, surge uint64) map[byte][]schemas.Flow {
	flows := map[byte][]schemas.Flow{}
	add := func(in, out neighbour, src, dst string, units uint64) {
		f := schemas.Flow{
			SrcAddr: netip.MustParseAddr(src), DstAddr: netip.MustParseAddr(dst), NextHop: out.hop(strings.Contains(dst, ":")), Proto: 17,
			InIf: uint32(in.port), OutIf: uint32(out.port), SamplingRate: 1, FlowStart: schemas.At(end.Add(-period)), FlowEnd: schemas.At(end),
			Bytes: units * unit / 8 * uint64(period.Seconds()),
		}
		f.Packets = f.Bytes / 1000
		flows[in.router] = append(flows[in.router], f)
	}
	for dst, units := range map[string]uint64{"30.1.0.1": 1, "30.2.0.1": 2, "30.3.1.1": 4, "30.4.0.1": 8, "30.5.0.1": 16, "30.7.0.1": 64} {
		add(acme, alpha, "40.0.0.1", dst, units*surge)
	}
	add(acme, alpha, "2a00:40::1", "2a00:30::1", 32*surge)
	add(acme, beta, "30.30.0.9", "30.20.0.1", 128) // spoofed
	add(acme, gamma, "40.0.0.1", "30.30.0.1", 256)
	add(acme, core1, "40.0.0.1", "30.50.0.1", 512)
	add(core2, delta, "40.0.0.1", "30.50.0.1", 512)
	add(gamma, acme, "30.30.0.1", "40.0.0.1", 1024)
	return flows
}

// capture returns ten minutes from a start, whose fifth has a surge of three times.
func capture(start time.Time, withBMP bool) []byte {
	var packets []pcapgen.Packet
	for router, stream := range tables() {
		if withBMP {
			packets = append(packets, pcapgen.Packet{Time: start, Data: pcapgen.TCP(netip.AddrPortFrom(loopback(router), 40000), 0, pcapgen.ACK, stream)})
		}
	}
	encoders := map[byte]*flowgen.Encoder{2: flowgen.NewEncoder(schemas.IPFIX), 3: flowgen.NewEncoder(schemas.IPFIX)}
	for since := time.Duration(0); since < 10*time.Minute; since += period {
		end, surge := start.Add(since+period), uint64(1)
		if since/time.Minute == 4 {
			surge = 3
		}
		for router, flows := range traffic(end, surge) {
			for _, d := range encoders[router].Encode(end, flows) {
				packets = append(packets, pcapgen.Packet{Time: end, Data: pcapgen.UDP(netip.AddrPortFrom(loopback(router), 40000), d)})
			}
		}
	}
	return pcapgen.File(packets...)
}
