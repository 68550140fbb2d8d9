package rib

import (
	"slices"
	"time"

	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// withoutCaptures returns what live flows may see, or nil if that is all.
func (st *state) withoutCaptures() *state {
	captured := func(v *shard.View) bool { return v.ID.Source() == schemas.SourceCapture }
	if !slices.ContainsFunc(st.Views, captured) {
		return nil
	}
	return newState(slices.DeleteFunc(slices.Clone(st.Views), captured), st.Index, st.epoch, st.Imports)
}

// serving returns the routers that serve an imported or a live flow.
func (st *state) serving(imported bool) *state {
	if imported || st.live == nil {
		return st
	}
	return st.live
}

// dropLiveRoute reports whether an imported flow is over a day older than the routes' history.
// Today's routes would then misstate it, so it keeps what its exporter said.
func (st *state) dropLiveRoute(l *search.Lookup) bool {
	if st.history.Sub(l.Time) <= 24*time.Hour {
		return false
	}
	if v := l.Hit.View; v != nil && v.ID.Source() == schemas.SourceLive {
		l.Hit.View = nil
	}
	return true
}

// nextRun returns the first flows that the same routers serve, and those routers.
func (st *state) nextRun(flows []schemas.Flow) (*state, []schemas.Flow) {
	if st.live == nil {
		return st, flows
	}
	n := 1
	for n < min(len(flows), search.Size) && flows[n].Imported == flows[0].Imported {
		n++
	}
	return st.serving(flows[0].Imported), flows[:n]
}
