package rib_test

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

const forever = schemas.Timestamp(math.MaxInt64)

// model is the obvious RIB: every route ever announced, with when it held.
type model struct {
	routes []*modelRoute
	ends   map[schemas.RouterID]schemas.Timestamp // of closed sessions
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
	m.edit(router, u.Time, func(r *modelRoute) {
		sameTable := r.RIB == u.RIB && r.Family == u.Family
		named := slices.ContainsFunc(u.Routes, func(n schemas.NLRI) bool {
			return n.Prefix == r.Prefix && n.RD == r.RD && n.PathID == r.PathID
		})
		if r.Peer == u.Peer && (u.Action == schemas.PeerDown || sameTable && (named || u.Action == schemas.EndOfRIB && r.stale)) {
			r.until = u.Time
		}
	})
	if u.Action == schemas.Announce && u.RIB != schemas.AdjOutPost {
		for _, n := range u.Routes {
			m.routes = append(m.routes, &modelRoute{u, n, router, cmp.Or(m.ends[router], forever), false})
		}
	}
}

func (m *model) opened(router schemas.RouterID, t schemas.Timestamp, staleTime time.Duration) {
	delete(m.ends, router)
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

// choose follows docs/rib.md, for flows with no label. The second route is the
// own router's default, if that yielded.
func (m *model) choose(own schemas.RouterID, t schemas.Timestamp, addr netip.Addr, vrf schemas.RD, hop netip.Addr) (best, yielded *modelRoute) {
	all := routes(m.routes).where(func(r *modelRoute) bool {
		return r.Time <= t && t < r.until && r.Prefix.Contains(addr) && r.vrf() == vrf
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
		f.SrcPrefix, f.SrcAS = r.Prefix, origin(r)
	}
	if r, yielded := m.choose(own, f.Time, f.DstAddr, f.InRD, f.NextHop); r != nil {
		f.DstPrefix, f.DstAS, f.DstAttributes = r.Prefix, origin(r), r.Attributes
		f.NextHop = cmp.Or(f.NextHop, cmp.Or(yielded, r).NextHop)
		if f.RouteSource = schemas.RouteOtherRouter; r.router == own {
			f.RouteSource = schemas.RouteRouter
		}
	}
	return f
}
