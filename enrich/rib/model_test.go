package rib_test

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

const forever = schemas.Timestamp(math.MaxInt64)

// model is the obvious RIB: every route ever announced, with when it held. A
// route with no prefix stands for a view that the router has named.
type model struct {
	routes []*modelRoute
	sent   routes // a view and family in which a session has sent routes
	up     map[modelPeer]bool
	ends   map[schemas.RouterID]schemas.Timestamp // of closed sessions
}

type modelPeer struct {
	router schemas.RouterID
	schemas.Peer
}

type modelRoute struct {
	schemas.RouteUpdate
	schemas.NLRI
	router schemas.RouterID
	until  schemas.Timestamp
	stale  bool
}

func (r *modelRoute) vrf() schemas.RD { return cmp.Or(r.Peer.RD, r.RD) }

// edit changes each route of a router that holds at a time.
func (m *model) edit(router schemas.RouterID, t schemas.Timestamp, f func(*modelRoute)) {
	for _, r := range m.routes {
		if r.router == router && r.until > t {
			f(r)
		}
	}
}

func (m *model) apply(router schemas.RouterID, u schemas.RouteUpdate) {
	var leftBehind routes
	m.edit(router, u.Time, func(r *modelRoute) {
		if r.Peer == u.Peer && u.Action == schemas.PeerDown && r.RIB != schemas.AdjInPre && !r.stale {
			view := schemas.RouteUpdate{Time: u.Time, Peer: u.Peer, RIB: r.RIB}
			leftBehind = append(leftBehind, &modelRoute{RouteUpdate: view, router: router, until: min(cmp.Or(m.ends[router], forever), u.Time.Add(staleTime))})
		}
		sameTable := r.RIB == u.RIB && r.Family == u.Family
		named := slices.ContainsFunc(u.Routes, func(n schemas.NLRI) bool {
			return n.Prefix == r.Prefix && n.RD == r.RD && n.PathID == r.PathID
		})
		if r.Peer == u.Peer && (u.Action == schemas.PeerDown || sameTable && (named || u.Action == schemas.EndOfRIB && r.stale)) {
			r.until = u.Time
		}
	})
	m.routes = append(m.routes, leftBehind...)
	peer := modelPeer{router, u.Peer}
	m.up[peer] = u.Action != schemas.PeerDown && (m.up[peer] || u.Action == schemas.Announce && u.RIB != schemas.AdjOutPost)
	if u.Action != schemas.PeerDown && (u.RIB == schemas.AdjInPost || u.RIB == schemas.LocRIB) {
		if u.Action != schemas.EndOfRIB {
			m.sent = append(m.sent, &modelRoute{RouteUpdate: u, router: router, until: forever})
		}
		if view := (&modelRoute{RouteUpdate: u, router: router, until: cmp.Or(m.ends[router], forever)}); m.up[peer] {
			if m.routes = append(m.routes, view); u.Action != schemas.Announce {
				view.Family = 0
			}
		}
	}
	if u.Action == schemas.Announce && u.RIB != schemas.AdjOutPost {
		for _, n := range u.Routes {
			m.routes = append(m.routes, &modelRoute{u, n, router, cmp.Or(m.ends[router], forever), false})
		}
	}
}

func (m *model) opened(router schemas.RouterID, t schemas.Timestamp) {
	delete(m.ends, router)
	maps.DeleteFunc(m.up, func(p modelPeer, _ bool) bool { return p.router == router })
	for _, r := range m.sent {
		if r.router == router {
			r.until = min(r.until, t)
		}
	}
	m.edit(router, t, func(r *modelRoute) { r.stale, r.until = true, t.Add(staleTime) })
}

func (m *model) closed(router schemas.RouterID, t schemas.Timestamp, grace time.Duration) {
	m.ends[router] = min(cmp.Or(m.ends[router], forever), t.Add(grace))
	m.edit(router, t, func(r *modelRoute) { r.until = min(r.until, m.ends[router]) })
}

type routes []*modelRoute

func (rs routes) where(keep func(*modelRoute) bool) routes {
	return slices.DeleteFunc(slices.Clone(rs), func(r *modelRoute) bool { return !keep(r) })
}

// least keeps the routes with the lowest score.
func (rs routes) least(score func(*modelRoute) int) routes {
	low := math.MaxInt
	for _, r := range rs {
		low = min(low, score(r))
	}
	return rs.where(func(r *modelRoute) bool { return score(r) == low })
}

func (rs routes) prefer(good func(*modelRoute) bool) routes {
	if kept := rs.where(good); len(kept) > 0 {
		return kept
	}
	return rs
}

// shows reports whether a router had such a view at a time.
func (rs routes) shows(router schemas.RouterID, t schemas.Timestamp, kind schemas.RIBKind, fits func(*modelRoute) bool) bool {
	return slices.ContainsFunc(rs, func(v *modelRoute) bool {
		return v.Time <= t && t < v.until && v.RIB == kind && v.router == router && fits(v)
	})
}

// superseded reports whether the router told what it made of a pre-policy route.
func (m *model) superseded(r *modelRoute, t schemas.Timestamp) bool {
	all, inFamily := routes(m.routes), func(v *modelRoute) bool { return v.Family == r.Family }
	by := func(kind schemas.RIBKind, covers func(*modelRoute) bool) bool {
		return all.shows(r.router, t, kind, covers) && (m.sent.shows(r.router, t, kind, inFamily) || all.shows(r.router, t, kind, inFamily))
	}
	return by(schemas.AdjInPost, func(v *modelRoute) bool { return v.Peer == r.Peer }) ||
		by(schemas.LocRIB, func(v *modelRoute) bool { return v.Peer.RD == r.Peer.RD })
}

// choose follows docs/internals/rib.md, for flows with no label and routes with no targets.
// The second route is the
// own router's default, if that yielded.
func (m *model) choose(own schemas.RouterID, t schemas.Timestamp, addr netip.Addr, vrf schemas.RD, hop netip.Addr) (best, yielded *modelRoute) {
	locRIB := vrf != 0 && addr.Is4() && routes(m.routes).shows(own, t, schemas.LocRIB, func(v *modelRoute) bool {
		return v.Peer.RD == vrf && v.Family == schemas.IPv4Unicast
	})
	all := routes(m.routes).where(func(r *modelRoute) bool {
		return r.Time <= t && t < r.until && r.Prefix.Contains(addr) && r.vrf() == vrf &&
			(r.RIB != schemas.AdjInPre || !locRIB && !m.superseded(r, t))
	})
	best = all.where(func(r *modelRoute) bool { return r.router == own }).best(hop)
	other := all.where(func(r *modelRoute) bool { return r.router != own }).best(hop)
	if best == nil || best.Prefix.Bits() == 0 && other != nil && other.Prefix.Bits() > 0 {
		return other, best
	}
	return best, nil
}

func (rs routes) best(hop netip.Addr) *modelRoute {
	if len(rs) == 0 {
		return nil
	}
	views := []schemas.RIBKind{schemas.LocRIB, schemas.AdjInPost, schemas.AdjInPre}
	rs = rs.least(func(r *modelRoute) int { return -r.Prefix.Bits() }).
		prefer(func(r *modelRoute) bool { return r.NextHop == hop }).
		least(func(r *modelRoute) int { return slices.Index(views, r.RIB) }).
		least(func(r *modelRoute) int { return -int(r.Attributes.LocalPref) }).
		least(func(r *modelRoute) int { return int(r.Attributes.PathLength) }).
		least(func(r *modelRoute) int { return int(r.Attributes.Origin) }).
		prefer(func(r *modelRoute) bool { return r.router.Addr.IsValid() })
	first := slices.MinFunc(rs, func(a, b *modelRoute) int { return a.router.Addr.Compare(b.router.Addr) })
	tied := rs.where(func(r *modelRoute) bool { return r.router == first.router })
	rs = tied.where(func(r *modelRoute) bool {
		return !slices.ContainsFunc(tied, func(o *modelRoute) bool {
			return o.Attributes.ASPath[0] == r.Attributes.ASPath[0] && o.Attributes.MED < r.Attributes.MED
		})
	})
	return slices.MinFunc(rs, func(a, b *modelRoute) int {
		return cmp.Or(a.Peer.BGPID.Compare(b.Peer.BGPID), cmp.Compare(a.Family, b.Family), cmp.Compare(a.RD, b.RD), cmp.Compare(a.PathID, b.PathID))
	})
}

func (m *model) enrich(f schemas.Flow) schemas.Flow {
	own := schemas.RouterID{Site: f.Site, Addr: f.Exporter}
	origin := func(r *modelRoute) uint32 { return r.Attributes.ASPath[len(r.Attributes.ASPath)-1] }
	if r, _ := m.choose(own, f.Time, f.SrcAddr, f.InRD, netip.Addr{}); r != nil {
		f.SrcPrefix, f.SrcAS, f.SrcAttributes = r.Prefix, origin(r), r.Attributes
	}
	if r, yielded := m.choose(own, f.Time, f.DstAddr, f.InRD, f.NextHop); r != nil {
		f.DstPrefix, f.DstAS, f.DstAttributes = r.Prefix, origin(r), r.Attributes
		f.DstPeerAS = r.Attributes.ASPath[0]
		f.NextHop = cmp.Or(f.NextHop, cmp.Or(yielded, r).NextHop)
		if f.RouteSource = schemas.RouteOtherRouter; r.router == own {
			f.RouteSource = schemas.RouteRouter
		}
	}
	return f
}
