package lookingglass

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/schemas"
)

// probeAddr returns an address that only one probe has a route to.
func (r *tableReader) probeAddr(place int) netip.Addr {
	b := [16]byte{0: 0xfd}
	if binary.BigEndian.PutUint32(b[12:], uint32(place+1)); r.probes[place].Routes[0].Prefix.Addr().Is4() {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return netip.AddrFrom16(b)
}

// describeSources replays the probes together with the routers' sessions and peers. Each source is then
// described by what has become of its probe.
func (r *tableReader) describeSources() error {
	// A source is probed even if none of its routes is needed, since it shows which views its
	// router sends and which link its next hop is on.
	for _, s := range r.sources {
		if last := len(s.breaks); s.places[last] == 0 && s.NextHop.IsValid() && (last == 0 || s.breaks[last-1].compare(position{time: s.Time}) <= 0) {
			r.probes = append(r.probes, probe{s, s.Time})
		}
	}
	changes := slices.Concat(r.peerEvents, r.views)
	for i, p := range r.probes {
		c, addr := p.change, r.probeAddr(i)
		c.Time, c.Routes = p.time, []schemas.NLRI{{Prefix: netip.PrefixFrom(addr, addr.BitLen()), RD: p.Routes[0].RD}}
		changes = append(changes, c)
	}
	m := &matcher{tableReader: r, snapshot: newSnapshot(r.Config, schemas.At(r.At), true), speakers: map[schemas.RouterID]int{}}
	if err := m.replay(r.sessions, changes); err != nil {
		return err
	}
	// Routers from imported captures count only if some exporter has no live router.
	m.imported = slices.ContainsFunc(r.Exporters, func(e *whatif.Exporter) bool {
		live, kind := m.rib.Match(m.query(e).Exporter, e.Name)
		end, ended := m.ended[live]
		return kind == rib.NoMatch || ended && end.Add(m.config.Grace) < m.at
	})
	r.routes.Matcher = m
	for _, c := range r.peerEvents {
		if c.Action == schemas.PeerUp {
			m.notePeer(c)
		}
	}
	for i := range r.probes {
		r.routes.Sources = append(r.routes.Sources, m.describe(i))
	}
	return nil
}

// matcher is a whatif.Matcher that asks the RIB of probes.
type matcher struct {
	*tableReader
	*snapshot
	speakers map[schemas.RouterID]int
}

func (m *matcher) speaker(id schemas.RouterID) (int, *whatif.Speaker) {
	i, seen := m.speakers[id]
	if !seen {
		i, m.speakers[id] = len(m.speakers), len(m.speakers)
		m.routes.Speakers = append(m.routes.Speakers, whatif.Speaker{ID: id, Name: m.names[id], Addresses: []netip.Addr{id.Addr}})
	}
	return i, &m.routes.Speakers[i]
}

func (m *matcher) notePeer(up change) {
	if !m.serves(up.router) {
		return
	}
	_, s := m.speaker(up.router)
	if up.Peer.Type == schemas.LocRIBPeer {
		s.Addresses = append(s.Addresses, up.Peer.BGPID)
	} else if up.LocalAS == up.Peer.AS {
		s.IBGP = true
	}
	// A session with a local-as of its own does not have the router's.
	if up.Peer.RD == 0 && (s.AS == 0 || up.LocalAS == up.Peer.AS) {
		s.AS = cmp.Or(up.LocalAS, s.AS)
	}
	for _, addr := range []netip.Addr{up.LocalAddr, up.LocalBGPID} {
		if up.Peer.RD == 0 && !addr.IsLinkLocalUnicast() && !slices.Contains(s.Addresses, addr) {
			s.Addresses = append(s.Addresses, addr)
		}
	}
}

// describe returns a probe's source.
func (m *matcher) describe(place int) whatif.Source {
	p := m.probes[place]
	e := m.rib.Explain(rib.Query{Addr: m.probeAddr(place), Time: m.at, Imported: m.imported})
	if len(e.Candidates) == 0 || e.Candidates[0].Rejected {
		return whatif.Source{}
	}
	s := whatif.Source{
		Peer: p.Peer, LocalAddr: p.up.LocalAddr, RIB: p.RIB, IPv6: p.Routes[0].Prefix.Addr().Is6(), RD: tableOf(e.Candidates[0]).Canonical(),
		NextHop: p.NextHop, NeighbourAS: p.Attributes.PeerAS(), AddPath: p.addPath, Usable: true,
	}
	var speaker *whatif.Speaker
	s.Speaker, speaker = m.speaker(p.router)
	switch localAS := cmp.Or(p.up.LocalAS, speaker.AS); {
	case p.Peer.Type == schemas.LocRIBPeer || p.RIB == schemas.LocRIB || !p.router.Source().HasSessions():
	case len(p.ConfederationPath) > 0 || p.Peer.AS == localAS:
		s.Session = whatif.IBGP
	case localAS != 0 || p.Peer.AS == s.NeighbourAS:
		s.Session, s.NoLocalPref = whatif.EBGP, p.noLocalPref
	}
	return s
}

func (m *matcher) query(e *whatif.Exporter) rib.Query {
	id := schemas.ExporterID{Site: strings.TrimSuffix(e.Site, schemas.ImportSuffix), Addr: e.Addr}
	return rib.Query{Exporter: id, Name: e.Name, Time: m.at, Imported: m.imported}
}

func (m *matcher) Speaker(e *whatif.Exporter) (int, bool) {
	found := m.rib.Explain(m.query(e))
	i, known := m.speakers[found.Router]
	return i, known && found.Match != rib.NoMatch
}

// inVRF returns the query for a flow in a VRF, and false if that has only a number that the settings do not explain.
func (m *matcher) inVRF(e *whatif.Exporter, v schemas.VRF) (rib.Query, bool) {
	q := m.query(e)
	q.RD, q.VRF = v.RD, v.Name
	for _, entry := range m.config.VRFs {
		if !v.IsNamed() && entry.ID != 0 && entry.ID == v.ID && appliesTo(entry, e.Addr) {
			q.RD = entry.Distinguisher()
			return q, true
		}
	}
	return q, v.IsNamed() || v.IsGlobal()
}

func (m *matcher) Table(e *whatif.Exporter, v schemas.VRF) (schemas.RD, bool) {
	q, known := m.inVRF(e, v)
	q.Addr = netip.IPv4Unspecified()
	rd := m.rib.Explain(q).RD
	for _, entry := range m.config.VRFs {
		if entry.Name == v.Name && appliesTo(entry, e.Addr) {
			return rd.Canonical(), known // the settings may say that it is the global table
		}
	}
	return rd.Canonical(), known && (rd != 0 || schemas.IsGlobalVRF(v.Name))
}

func (m *matcher) Imports(e *whatif.Exporter, v schemas.VRF, source int) bool {
	q, _ := m.inVRF(e, v)
	q.Addr = m.probeAddr(source)
	found := m.rib.Explain(q).Candidates
	return len(found) > 0 && found[0].Usable
}
