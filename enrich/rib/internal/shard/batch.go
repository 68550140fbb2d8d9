package shard

import (
	"sync/atomic"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/internal/prefetch"
)

// These are the steps from prefixes to their routes, for many at once. Each
// starts loading what the next will read.

const lineWords = 16 // in a cache line

// Locate sets at to where each prefix's head lies.
func (v *View) Locate(refs []index.Ref, at []uint32) {
	at = at[:len(refs)]
	for i, ref := range refs {
		at[i] = v.place(ref.ID())
	}
	prefetch.Each(v.heads, at, 0)
}

// Heads replaces each place that Locate gave with the head there.
func (v *View) Heads(at []uint32) {
	heads := v.heads
	for i, place := range at {
		at[i] = atomic.LoadUint32(&heads[place])
	}
	prefetch.Each(v.versions, at, 0)
	if v.Routes > v.Prefixes+v.Prefixes/2 { // many versions reach into a second line
		prefetch.Each(v.versions, at, min(versionHeader+2*v.Routes/max(v.Prefixes, 1)-1, lineWords))
	}
}

// SingleRoutes is Pick in the global table for the prefixes that have one plain route
// and leave nothing to choose. The others get the zero Route.
func (v *View) SingleRoutes(heads []uint32, m Moment, routes []Route) {
	words, routes := v.versions[:m.limit], routes[:len(heads)]
	for i, head := range heads {
		routes[i] = Route{}
		if at := int(head); at+versionHeader+2 <= len(words) {
			list := (*[versionHeader + 2]uint32)(words[at:])
			if list[versionShape] != 1<<shapeBits {
				continue
			}
			way := &v.vias[list[versionHeader]]
			if t := &v.tables[way.table]; way.vrf == 0 && m.time < t.until && len(t.superseded) == 0 {
				routes[i].via, routes[i].attrs = list[versionHeader], list[versionHeader+1]
			}
		}
	}
}

// PrefetchAttributes starts loading the header of each route's attributes. It
// overwrites scratch.
func (v *View) PrefetchAttributes(routes []Route, scratch []uint32) {
	scratch = scratch[:len(routes)]
	for i := range routes {
		scratch[i] = routes[i].attrs
	}
	prefetch.Each(v.attrs, scratch, 0)
	prefetch.Each(v.attrs, scratch, attrHeader-1)
}
