package flowgen

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// service is a kind of traffic, and its share of the flows in percent.
type service struct {
	share      int
	proto      uint8
	port       uint16
	packetSize int // from the server
}

var services = []service{
	{52, 6, 443, 1380}, {24, 17, 443, 1250}, {9, 6, 80, 1300}, {6, 17, 53, 140}, {2, 6, 22, 300},
	{2, 17, 4500, 900}, {2, 17, 3478, 700}, {1, 6, 25, 600}, {1, 17, 123, 90}, {1, 1, 0, 98},
}

// Mix makes up flows between hosts in given prefixes.
type Mix struct {
	rng    *rand.Rand
	all    []netip.Prefix
	v4, v6 []netip.Prefix
}

// NewMix returns a Mix whose flows depend only on its arguments. The earlier a
// prefix is listed, the more traffic it has.
func NewMix(seed uint64, prefixes []netip.Prefix) *Mix {
	m := &Mix{rng: rand.New(rand.NewPCG(seed, 0)), all: prefixes}
	for _, p := range prefixes {
		if p.Addr().Is4() {
			m.v4 = append(m.v4, p)
		} else {
			m.v6 = append(m.v6, p)
		}
	}
	return m
}

// Flows returns n flows that ended just before now, sampled 1 in 1000. They
// name no route.
func (m *Mix) Flows(now time.Time, n int) []schemas.Flow {
	flows := make([]schemas.Flow, n)
	for i := range flows {
		server, family := m.pick(m.all), m.v6
		if server.Addr().Is4() {
			family = m.v4
		}
		f := m.Between(now, server, m.pick(family), m.rng.IntN(3) > 0)
		f.InIf, f.OutIf, f.SamplingRate = 1+m.rng.Uint32N(8), 9+m.rng.Uint32N(8), 1000
		flows[i] = f
	}
	return flows
}

// pick follows Zipf's law: the n-th prefix has 1/n of the first one's traffic.
func (m *Mix) pick(prefixes []netip.Prefix) netip.Prefix {
	n := int(math.Pow(float64(len(prefixes)+1), m.rng.Float64()))
	return prefixes[min(n, len(prefixes))-1]
}

// Between returns one flow from a server to its client or, unless download is
// set, the other way. The prefixes are of one family.
func (m *Mix) Between(now time.Time, servers, clients netip.Prefix, download bool) schemas.Flow {
	s, roll := services[0], m.rng.IntN(100)
	for _, s = range services {
		if roll -= s.share; roll < 0 {
			break
		}
	}
	f := schemas.Flow{
		SrcAddr: m.host(servers), DstAddr: m.host(clients), SrcPort: s.port, DstPort: uint16(32768 + m.rng.IntN(28000)),
		Proto: s.proto, Direction: schemas.Ingress, ForwardingStatus: 64, TTL: uint8(48 + m.rng.IntN(16)),
	}
	size := s.packetSize - m.rng.IntN(s.packetSize/8)
	if !download {
		f.SrcAddr, f.DstAddr, f.SrcPort, f.DstPort = f.DstAddr, f.SrcAddr, f.DstPort, f.SrcPort
		size = max(size/5, 80)
	}
	switch f.Proto {
	case 6:
		f.TCPFlags = [...]uint16{0x10, 0x10, 0x18, 0x1b}[m.rng.IntN(4)]
	case 1:
		if f.SrcPort, f.DstPort = 0, 0; f.SrcAddr.Is6() {
			f.Proto = 58
		}
	}
	// Most sampled flows have one packet, and a few have hundreds.
	f.Packets = uint64(min(math.Pow(1-m.rng.Float64(), -1/1.3), 500))
	f.Bytes = f.Packets * uint64(size)
	f.SetIPBytes(f.Bytes)
	f.FlowEnd = schemas.At(now.Add(-time.Duration(m.rng.IntN(1000)) * time.Millisecond).Truncate(time.Millisecond))
	f.FlowStart = f.FlowEnd.Add(-time.Duration(min(f.Packets-1, 60)) * time.Second)
	return f
}

// host returns an address in p. Like real hosts, they cluster: only the last
// 12 bits vary.
func (m *Mix) host(p netip.Prefix) netip.Addr {
	b := p.Masked().Addr().As16()
	free := min(p.Addr().BitLen()-p.Bits(), 12)
	be.PutUint16(b[14:], be.Uint16(b[14:])|uint16(m.rng.IntN(1<<free)))
	return netip.AddrFrom16(b).Unmap()
}
