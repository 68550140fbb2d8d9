package detection

import (
	"math"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

const (
	maxExporters = 20_000
	maxPorts     = 100_000
	anyPort      = math.MaxUint32

	describeInterval = 10   // seconds between asking for a port's boundary
	forgetPortsAfter = 3600 // seconds of silence
)

// exporter is a router, as far as counting needs it.
type exporter struct {
	id        schemas.ExporterID
	firstSeen int64 // in Unix seconds
	lastSeen  int64
	portless  bool
	ports     map[uint64]*port
	recent    [16]*port // by the low bits of their keys
	// By direction: the lanes for all ports together, and for the internal ones.
	whole, internal [2]*lane
}

// port is the records of one exporter, direction and input interface.
type port struct {
	key       uint64
	exporter  *exporter
	inIf      uint32
	egress    int   // 0 or 1
	own, lane *lane // it counts in lane, which it may share with others
	described int64
	lastSeen  int64
	// What the exporter's own records say, to describe the port by.
	reportedExporter  *schemas.ExporterInfo
	reportedInterface *schemas.Interface
}

// lane is traffic in which no packet is twice.
type lane struct {
	id       uint32
	exporter *exporter // nil for the edge: all ports that are known to be external, at ingress
	inIf     uint32
	egress   int
	internal bool
	coarse   *lane // the whole exporter's, or itself
}

func portKey(inIf uint32, egress int) uint64 { return uint64(inIf)<<1 | uint64(egress) }

func (e *Engine) newLane(x *exporter, inIf uint32, egress int) *lane {
	e.lanes++
	l := &lane{id: e.lanes, exporter: x, inIf: inIf, egress: egress}
	if l.coarse = l; x != nil && x.whole[egress] != nil {
		l.coarse = x.whole[egress]
	}
	return l
}

// exporterOf returns nil if there are too many.
func (e *Engine) exporterOf(site string, addr netip.Addr) *exporter {
	id := schemas.ExporterID{Site: site, Addr: addr}
	x := e.exporters[id]
	if x == nil && len(e.exporters) < maxExporters {
		x = &exporter{id: id, firstSeen: e.now, lastSeen: e.now, ports: map[uint64]*port{}}
		for egress := range 2 {
			x.whole[egress] = e.newLane(x, anyPort, egress)
			x.internal[egress] = e.newLane(x, anyPort, egress)
			x.internal[egress].internal, x.internal[egress].coarse = true, x.internal[egress]
		}
		e.exporters[id] = x
	}
	return x
}

func (e *Engine) portOf(x *exporter, f *schemas.Flow) *port {
	egress := 0
	if f.Direction == schemas.Egress {
		egress = 1
	}
	key := portKey(f.InIf, egress)
	slot := &x.recent[key%uint64(len(x.recent))]
	p := *slot
	if p == nil || p.key != key {
		if p = x.ports[key]; p == nil && e.ports >= maxPorts {
			key = portKey(anyPort, egress)
			p = x.ports[key]
		}
		if p == nil {
			p = &port{key: key, exporter: x, inIf: uint32(key >> 1), egress: egress}
			p.own, x.ports[key] = e.newLane(x, p.inIf, egress), p
			e.ports++
		}
		*slot = p
	}
	if p.lastSeen = e.now; p.lane == nil || e.now-p.described >= describeInterval {
		p.reportedExporter, p.reportedInterface = f.ExporterInfo, f.InInterface
		e.assignLane(p)
	}
	return p
}

// flow returns what the port's records have in common.
func (p *port) flow() schemas.Flow {
	return schemas.Flow{
		Site: p.exporter.id.Site, Exporter: p.exporter.id.Addr, Sender: p.exporter.id.Addr, InIf: p.inIf,
		ExporterInfo: p.reportedExporter, InInterface: p.reportedInterface,
	}
}

func (e *Engine) assignLane(p *port) {
	e.described = append(e.described[:0], p.flow())
	e.conf.Describe(e.described)
	p.described, p.lane = e.now, p.own
	switch in := e.described[0].InInterface; {
	case in == nil:
	case in.Boundary == "internal":
		p.lane = p.exporter.internal[p.egress]
	case in.Boundary == "external" && p.egress == 0:
		p.lane = e.edge
	}
}

func (e *Engine) forgetPorts() {
	for id, x := range e.exporters {
		for key, p := range x.ports {
			if e.now-p.lastSeen > forgetPortsAfter {
				delete(x.ports, key)
				clear(x.recent[:])
				e.ports--
			}
		}
		if e.now-x.lastSeen > 24*forgetPortsAfter {
			delete(e.exporters, id)
		}
	}
}

// seenTwice reports whether two lanes can hold the same packets, by how routers
// sample and by the boundaries. Where that does not tell, it is not known.
func seenTwice(a, b *lane, now int64) (twice, known bool) {
	if a.egress > b.egress {
		a, b = b, a
	}
	switch {
	case a.exporter == b.exporter && a.egress == b.egress:
		return false, true
	case a.exporter == b.exporter && a.internal != b.internal && b.inIf != 0:
		return false, true // they came in by different ports
	case a.internal || b.internal:
		return true, true
	case a.exporter == b.exporter:
		return a.inIf == b.inIf || b.inIf == 0 || a.inIf == anyPort || b.inIf == anyPort, true
	case a.exporter == nil && b.egress == 1:
		for _, p := range b.exporter.ports {
			if p.lane == a && now-p.lastSeen < span && (p.inIf == b.inIf || b.inIf == 0 || b.inIf == anyPort) {
				return true, true
			}
		}
	}
	return false, false
}
