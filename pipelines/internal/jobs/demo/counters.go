package demo

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/snmpgen"
	"github.com/weirflow/weir/schemas"
)

const (
	// statedRate is the rate that the core router gives, though it samples at SamplingRate.
	statedRate      = SamplingRate / 4
	counterInterval = 10 * time.Second
	ethernetType    = 6
)

// addCoreRouter puts a router in the middle of the link between Amsterdam and Frankfurt. Its rate
// is wrong, for the counters to find. Both its ports are internal, so no total of the network has its flows.
func (n *Network) addCoreRouter() {
	if len(n.Routers) < len(sites) { // there is no address for it
		return
	}
	r := &Router{Name: "core1.dus", Region: "dusseldorf", Addr: netip.AddrFrom4([4]byte{127, 0, 0, 21})}
	for i, end := range n.core {
		l := *end
		l.Router, l.Protocol, l.Index, l.Name = r, schemas.IPFIX, uint32(901+i), []string{"et-0/0/1", "et-0/0/2"}[i]
		r.Links = append(r.Links, &l)
	}
	n.coreRouter = r
}

// exporters lists the routers, and the core router, which has no BGP.
func (n *Network) exporters() []*Router {
	if n.coreRouter == nil {
		return n.Routers
	}
	return append(slices.Clip(n.Routers), n.coreRouter)
}

// atCoreRouter returns that router's records of the flows that Amsterdam's exchanges with it.
func (n *Network) atCoreRouter(flows []schemas.Flow) (records []schemas.Flow) {
	for _, f := range flows {
		if end := n.core[0].Index; n.coreRouter == nil || f.InIf != end && f.OutIf != end {
			continue
		}
		r := n.coreRouter
		in, out := r.Links[0], r.Links[1]
		if f.InIf == n.core[0].Index {
			in, out = out, in
		}
		f.Exporter, f.Sender, f.SamplingRate, f.ExporterInfo = r.Addr, r.Addr, statedRate, r.described()
		f.InIf, f.OutIf, f.InInterface, f.OutInterface = in.Index, out.Index, in.described(), out.described()
		records = append(records, f)
	}
	return records
}

func (r *Router) described() *schemas.ExporterInfo {
	role := "edge"
	if !slices.ContainsFunc(r.Links, func(l *Link) bool { return l.Connectivity != Core }) {
		role = Core
	}
	return &schemas.ExporterInfo{Name: r.Name, Group: "europe", Role: role, Region: r.Region, Tenant: "example"}
}

// counterSettings has Weir poll the routers that send no sFlow, at a port that is free.
func (n *Network) counterSettings() ([]string, error) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	n.snmpPort = netip.MustParseAddrPort(conn.LocalAddr().String()).Port()
	var targets []object
	for _, r := range n.exporters() {
		if r.isPolled() {
			targets = append(targets, object{"subnet": r.Addr, "port": n.snmpPort, "community": "demo"})
		}
	}
	sets := []string{setting("enrich.snmp.targets", targets), "enrich.snmp.counter_interval=" + counterInterval.String(), "enrich.gnmi.targets=[]"}
	if n.coreRouter != nil {
		sets = append(sets, setting("rib.aliases", []object{{"exporter": n.coreRouter.Addr, "router": n.Routers[0].Addr}}))
	}
	return sets, conn.Close()
}

func (r *Router) isPolled() bool { return r.Links[0].Protocol != schemas.SFlow5 }

// portCounts is what has really crossed each port, in and out, by its index, which no other router has.
type portCounts map[uint32][2]schemas.Counts

// add counts the packets behind a record, unless an ingress record has them too.
func (c portCounts) add(f *schemas.Flow, octets, packets uint64) {
	for d, index := range []uint32{f.InIf, f.OutIf} {
		if port := c[index]; f.Direction != schemas.Egress {
			port[d].Octets, port[d].Packets = port[d].Octets+octets, port[d].Packets+packets
			c[index] = port
		}
	}
}

// agents are a simulation's SNMP and sFlow agents.
type agents struct {
	mu      sync.Mutex
	counts  portCounts
	conns   []net.PacketConn
	serving sync.WaitGroup
	core    *exporter // nil unless the simulation has the core router
}

// startAgents serves the connected routers' counters. The core router goes with Amsterdam's.
func (s *simulation) startAgents(ctx context.Context, collector string) error {
	s.agents.counts = portCounts{}
	routers := slices.Collect(maps.Keys(s.sessions))
	if r := s.coreRouter; r != nil && s.sessions[s.Routers[0]] != nil {
		conn, err := (&net.Dialer{LocalAddr: &net.UDPAddr{IP: r.Addr.AsSlice()}}).DialContext(ctx, "udp", collector)
		if err != nil {
			return err
		}
		routers, s.agents.core = append(routers, r), &exporter{conn: conn, encoder: flowgen.NewEncoder(schemas.IPFIX)}
		s.agents.core.encoder.SamplingRate = statedRate
	}
	for _, r := range routers {
		if r.isPolled() && s.snmpPort != 0 {
			conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(r.Addr, s.snmpPort)))
			if err != nil {
				return err
			}
			s.agents.conns = append(s.agents.conns, conn)
			// If it fails, so do the polls, and the status says so.
			s.agents.serving.Go(func() { _ = snmpgen.Serve(conn, r.Name, func() []schemas.CounterReading { return s.agents.read(r) }) })
		}
	}
	return nil
}

func (a *agents) close() {
	for _, conn := range a.conns {
		conn.Close()
	}
	if a.serving.Wait(); a.core != nil {
		a.core.conn.Close()
	}
}

func (a *agents) read(r *Router) (readings []schemas.CounterReading) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range r.Links {
		c := a.counts[l.Index]
		readings = append(readings, schemas.CounterReading{Name: l.Name, CounterValues: schemas.CounterValues{
			Index: l.Index, Type: ethernetType, Speed: l.Speed, In: c[0], Out: c[1],
		}})
	}
	return readings
}

// count adds records that are about to be exported to the ports' counters.
func (a *agents) count(protocol schemas.FlowType, flows []schemas.Flow) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, f := range flows {
		if protocol == schemas.SFlow5 { // a sample is one frame
			a.counts.add(&f, f.Bytes*4*SamplingRate, 4*SamplingRate)
		} else {
			f.SetIPBytes(f.Bytes)
			a.counts.add(&f, f.FrameBytes*SamplingRate, f.Packets*SamplingRate)
		}
	}
}

// exportCounters counts the flows that wait to be exported, and sends what follows
// from them: the core router's flows, and sFlow's counter samples if they are due.
func (s *simulation) exportCounters(now time.Time, due bool) error {
	for protocol, e := range s.exporters {
		s.agents.count(protocol, e.flows)
	}
	if e := s.agents.core; e != nil {
		e.flows = s.atCoreRouter(s.exporters[s.core[0].Protocol].flows)
		s.agents.count(schemas.IPFIX, e.flows)
		if err := e.send(now, due); err != nil {
			return err
		}
	}
	for r := range s.sessions {
		if e := s.exporters[schemas.SFlow5]; due && !r.isPolled() {
			if err := e.write(e.encoder.Counters(now, s.agents.read(r))); err != nil {
				return err
			}
		}
	}
	return nil
}
