package rib

import (
	"strings"

	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// MatchKind says what tied an exporter to a router.
type MatchKind string

// The ways to match, in the order in which they are tried.
const (
	MatchAlias  MatchKind = "alias"
	MatchSource MatchKind = "bmp_source"
	MatchPeerUp MatchKind = "peer_up"
	MatchName   MatchKind = "sys_name"
	NoMatch     MatchKind = ""
)

// Match returns the router whose routes are an exporter's own, and how it was
// found. The name is the exporter's, or empty. Imported captures play no part.
func (r *RIB) Match(e schemas.ExporterID, name string) (schemas.RouterID, MatchKind) {
	st := r.state.Load().serving(false)
	if i, kind := r.match(st, e, name); kind != NoMatch {
		return st.Views[i].ID, kind
	}
	return schemas.RouterID{}, NoMatch
}

// match returns the router's place in st.Views, or -1. Where st has routers of
// imported captures, they come first.
func (r *RIB) match(st *state, e schemas.ExporterID, name string) (int, MatchKind) {
	if st.live != nil {
		if i, kind := r.matchIn(st, e, name, schemas.ImportSuffix); kind != NoMatch {
			return i, kind
		}
	}
	return r.matchIn(st, e, name, "")
}

// matchIn looks in the exporter's site with a suffix. Only an alias reaches
// across sites, because sites may use the same private addresses.
func (r *RIB) matchIn(st *state, e schemas.ExporterID, name, suffix string) (int, MatchKind) {
	e.Addr = e.Addr.Unmap()
	alias, ok := r.config.Aliases[e]
	if !ok {
		alias, ok = r.config.Aliases[schemas.ExporterID{Addr: e.Addr}]
	}
	if alias.Site == "" {
		alias.Site = e.Site
	}
	alias.Site, e.Site = alias.Site+suffix, e.Site+suffix
	if i, found := st.find(alias); ok && found {
		return i, MatchAlias
	}
	if i, found := st.find(schemas.RouterID(e)); found && e.Addr.IsValid() {
		return i, MatchSource
	}
	if i := st.inSite(e.Site, func(v *shard.View) bool { return v.HasAddress(e.Addr) }); i >= 0 {
		return i, MatchPeerUp
	}
	if name == "" {
		return -1, NoMatch
	}
	for _, same := range [...]func(a, b string) bool{strings.EqualFold, sameHost} {
		if i := st.inSite(e.Site, func(v *shard.View) bool { return same(v.Name, name) }); i >= 0 {
			return i, MatchName
		}
	}
	return -1, NoMatch
}

// inSite returns the first router of a site that fits, or -1. One with an open
// session comes first: the closed one may be its former address.
func (st *state) inSite(site string, fits func(*shard.View) bool) int {
	closed := -1
	for i, v := range st.Views {
		if v.ID.Site != site || v.ID.Source() == schemas.SourceMRT || !fits(v) {
			continue
		}
		if !v.Closed {
			return i
		}
		if closed < 0 {
			closed = i
		}
	}
	return closed
}

// sameHost reports whether one name is the other with a domain added.
func sameHost(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return a != "" && len(a) < len(b) && b[len(a)] == '.' && strings.EqualFold(a, b[:len(a)])
}
