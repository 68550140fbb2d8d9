package tracker

import (
	"cmp"
	"slices"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// Filter chooses the routes to keep, and how much of each.
type Filter struct {
	kinds              [schemas.LocRIB + 1]bool
	rds                map[schemas.RD]bool // empty keeps all
	paths, communities bool
}

// NewFilter returns the filter that the settings describe.
func NewFilter(c *config.RIB) Filter {
	f := Filter{rds: map[schemas.RD]bool{}, paths: c.KeepASPaths, communities: c.KeepCommunities}
	for kind := range schemas.LocRIB + 1 {
		f.kinds[kind] = len(c.Kinds) == 0 || slices.Contains(c.Kinds, kind.String())
	}
	for _, rd := range c.RDs {
		f.rds[rd.Canonical()] = true
	}
	return f
}

// Keep removes the unwanted routes from u, and reports whether any of it is left. An MRT file
// has only one view, so rib.kinds does not apply to it.
func (f *Filter) Keep(id schemas.RouterID, u *schemas.RouteUpdate) bool {
	if u.Action == schemas.PeerUp || u.Action == schemas.PeerDown {
		return true // they concern every view, and tie exporters to the router
	}
	if !f.kinds[u.RIB] && id.Source().HasSessions() {
		return false
	}
	if len(f.rds) == 0 || u.Action == schemas.EndOfRIB {
		return true
	}
	u.Routes = slices.DeleteFunc(u.Routes, func(route schemas.NLRI) bool {
		return !f.rds[cmp.Or(route.RD, u.Peer.RD).Canonical()]
	})
	return len(u.Routes) > 0
}

// trimAttributes removes the attributes that the settings do not keep in memory. The origin AS and the
// length of the AS path stay, so the choice of route and its AS number are unchanged.
func (f *Filter) trimAttributes(u *schemas.RouteUpdate) {
	if u.Attributes == nil || f.paths && f.communities {
		return
	}
	a := *u.Attributes
	if !f.paths && len(a.ASPath) > 1 {
		if a.ASPath = nil; u.Attributes.OriginAS() != 0 {
			a.ASPath = []uint32{u.Attributes.OriginAS()}
		}
	}
	if !f.communities {
		a.Communities, a.LargeCommunities = nil, nil
	}
	u.Attributes = &a
}

func addPathOf(c *config.RIB, id schemas.RouterID) ingest.AddPath {
	modes := map[string]ingest.AddPath{"always": ingest.AddPathAlways, "never": ingest.AddPathNever}
	for _, entry := range c.AddPath {
		if !entry.Subnet.IsValid() || entry.Subnet.Contains(id.Addr) {
			return modes[entry.Mode]
		}
	}
	return ingest.AddPathAuto
}
