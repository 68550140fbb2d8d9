package netgen

import (
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Addr is the address of the host behind an edge port.
func (p *Port) Addr() netip.Addr { return netip.AddrFrom4([4]byte{10, byte(p.AS - 64500), 0, 1}) }

// Flows returns what the routers export, as enrichment leaves it.
func (n *Network) Flows() (flows []schemas.Flow) {
	for i, s := range n.Sightings() {
		r := s.In.Router
		for _, span := range []struct {
			phase    int
			from, to time.Time
		}{{0, n.Start, n.OutageFrom}, {0, n.OutageTo, r.ChangeAt}, {1, r.ChangeAt, n.End.Add(time.Hour)}} {
			// Each of a router's caches times its flows out at moments of its own.
			offset := time.Duration(i*7919) * time.Millisecond
			if s.In.Ingress[span.phase] {
				flows = n.export(flows, s.record(schemas.Ingress), s, span.from, span.to, offset)
			}
			if s.Out.Egress[span.phase] && s.Forwarded {
				flows = n.export(flows, s.record(schemas.Egress), s, span.from, span.to, offset+13*time.Second)
			}
		}
	}
	return flows
}

func (s Sighting) record(direction schemas.Direction) schemas.Flow {
	r := s.In.Router
	f := schemas.Flow{
		Site: "default", Exporter: r.Addr, ExporterInfo: &schemas.ExporterInfo{Name: r.Name}, Type: r.Protocol, Direction: direction,
		InIf: s.In.Index, InInterface: &s.In.Interface, OutIf: s.Out.Index, OutInterface: &s.Out.Interface,
		EType: 0x0800, Proto: 17, SrcAddr: s.From.Addr(), DstAddr: s.To.Addr(), SrcAS: s.From.AS, DstAS: s.To.AS,
		DstPrefix: netip.PrefixFrom(s.To.Addr(), 16).Masked(), DstAttributes: &schemas.Attributes{ASPath: []uint32{174, s.To.AS}},
		SamplingRate: 1, ForwardingStatus: 64,
	}
	if !s.Forwarded {
		f.ForwardingStatus = 130
	}
	if direction == schemas.Egress && r.NoInputIf {
		f.InIf, f.InInterface = 0, nil
	}
	return f
}

// export appends a sampler's records of a sighting for some time.
func (n *Network) export(flows []schemas.Flow, f schemas.Flow, s Sighting, from, to time.Time, offset time.Duration) []schemas.Flow {
	timeout := s.In.Router.Timeout
	for from.Before(to) {
		until := from.Add(offset).Truncate(timeout).Add(timeout - offset).Truncate(10 * time.Millisecond)
		if !until.After(from) {
			until = until.Add(timeout)
		}
		if f.Type == schemas.SFlow5 {
			until = from.Add(sampleInterval)
		}
		if until.After(to) {
			until = to
		}
		if until.After(n.End) {
			break
		}
		packets := s.PacketsPerSecond * uint64(until.Sub(from).Milliseconds()) / 1000
		if f.Type == schemas.SFlow5 {
			f.Time, f.Packets, f.SamplingRate, f.Bytes = schemas.At(from.Add(sampleInterval/2)), 1, uint32(packets), PacketSize+schemas.EthernetHeader+schemas.EthernetFCS
			f.FlowStart, f.FlowEnd = f.Time, f.Time
		} else {
			f.Time, f.FlowStart, f.FlowEnd, f.Packets, f.Bytes = schemas.At(until), schemas.At(from), schemas.At(until), packets, packets*PacketSize
		}
		f.SetIPBytes(f.Packets * PacketSize)
		flows, from = append(flows, f), until
	}
	return flows
}
