package rib

import (
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/schemas"
)

// VRPs is validated ROA payloads over time, from up to 64 sources. It must be
// comparable, and never change.
type VRPs interface {
	// Start returns when the first set came into force.
	Start() schemas.Timestamp
	// InForce returns a bit for each source that has a set in force at a time.
	InForce(at schemas.Timestamp) (sources uint64)
	// Validate returns valid, not found or invalid, and the time of the last
	// change, past or to come, of any VRP that covers the prefix. Origin 0 matches none.
	Validate(sources uint64, prefix netip.Prefix, origin uint32, at schemas.Timestamp) (state schemas.RPKIState, since schemas.Timestamp)
	// ChangedSince returns a test that holds at least for each prefix whose covering
	// VRPs differ from those of an earlier value, or nil if none do.
	ChangedSince(earlier any) func(netip.Prefix) bool
}

// SetVRPs makes readers set each flow's SrcRPKI and DstRPKI, as of its Time. Nil ends that.
func (r *RIB) SetVRPs(v VRPs) { r.origins.Set(v) }

// validate gives the flows of the batch their RPKI states.
func (rd *Reader) validate(st *state, flows []schemas.Flow) {
	b, checker, next := &rd.batch, &rd.origins, 0
	for i := range flows {
		f := &flows[i]
		if i == 0 || f.Time != flows[i-1].Time || f.Imported != flows[i-1].Imported {
			at := either(f.Time, shard.Forever)
			if f.Imported {
				at = checker.NotBeforeStart(at, rpki.ImportLead)
			}
			checker.SetTime(at)
		}
		if f.DstAddr.IsValid() {
			f.DstRPKI = rd.stateOf(st, next, &b.Lookups[next%search.Size].Hit)
			next++
		}
		if f.SrcAddr.IsValid() {
			f.SrcRPKI = rd.stateOf(st, next, &b.Lookups[next%search.Size].Hit)
			next++
		}
	}
}

func (rd *Reader) stateOf(st *state, i int, h *search.Hit) schemas.RPKIState {
	if h.View == nil {
		return 0
	}
	state := rd.origins.State(i, h)
	if state == schemas.RPKIInvalid && rd.isCovered(st, i) {
		return schemas.RPKIInvalidCovered
	}
	return state
}

// isCovered reports whether any router has a route that a lookup's flow could take,
// and that is not invalid.
func (rd *Reader) isCovered(st *state, i int) (covered bool) {
	b := &rd.batch
	x := explainer{Lookup: &b.Lookups[i]}
	if st.HasVRFs {
		x.scope, _ = b.Scope(i)
	}
	look := func(v *shard.View) {
		b.Each(i, v, func(h search.Hit) bool {
			covered = !v.Superseded(h.Route, x.Time) && (!st.HasVRFs || x.whyOutside(h) == "") && rd.origins.StateOfOther(i, &h) != schemas.RPKIInvalid
			return !covered
		})
	}
	look(x.Hit.View) // the likeliest, and in the cache
	for _, v := range st.Views {
		if !covered && v != x.Hit.View {
			look(v)
		}
	}
	return covered
}
