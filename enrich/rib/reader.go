package rib

import (
	"slices"

	"github.com/weirflow/weir/enrich/rib/internal/origin"
	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// maxMatches bounds a reader's cache of matched exporters.
const maxMatches = 1 << 16

// Reader looks routes up for one goroutine.
type Reader struct {
	// AnyAge gives an imported flow a live router's route however old it is.
	AnyAge bool

	rib   *RIB
	batch search.Batch
	attrs []schemas.Attributes // two for each flow of the last call

	origins origin.Checker

	matches map[exporterKey]int // places in state.Views, or -1
	epoch   uint64              // of the state that matches holds for
}

type exporterKey struct {
	schemas.ExporterID
	name     string
	captures bool // the state has the routers of imported captures
}

// NewReader returns a reader of the RIB.
func (r *RIB) NewReader() *Reader { return &Reader{rib: r, matches: map[exporterKey]int{}} }

// Enrich gives each flow the routes that held at its Time (zero means now). It
// reads Imported, Site, Exporter, ExporterInfo.Name, the VRFs, NextHop, MPLSLabels
// and the two addresses. Where it finds a route it sets SrcPrefix, SrcAS and
// SrcAttributes, or DstPrefix, DstAS, DstPeerAS, DstAttributes, RouteSource and a
// missing NextHop, and after SetVRPs both RPKI states. It also fills in a VRF's
// missing name or distinguisher, and changes nothing else. The attributes are
// valid until the next call.
//
// It returns how many flows were older than the history kept. Those get the
// oldest routes known.
func (rd *Reader) Enrich(flows []schemas.Flow) (tooOld int) {
	st := rd.rib.state.Load()
	if len(st.Views) == 0 {
		return 0
	}
	rd.follow(st)
	if 2*len(flows) < len(rd.attrs) {
		clear(rd.attrs[2*len(flows):]) // they would keep an old generation alive
	}
	rd.attrs = slices.Grow(rd.attrs[:0], 2*len(flows))[:2*len(flows)]
	for done := 0; done < len(flows); {
		st, run := st.nextRun(flows[done:])
		n := rd.addLookups(st, run)
		rd.batch.Run()
		hasVRPs := rd.origins.Start(&rd.rib.origins, &rd.batch, st.Index)
		tooOld += rd.copyResults(st, flows[done:done+n], rd.attrs[2*done:])
		if hasVRPs {
			rd.validate(st, flows[done:done+n])
		}
		done += n
	}
	rd.batch.Clear()
	return tooOld
}

// PrePolicy reports whether the routes of a flow's source and destination are
// known only from before the router's policy, and so may turn out to be rejected.
func (rd *Reader) PrePolicy(f *schemas.Flow) (src, dst bool) {
	st, flows, b := rd.rib.state.Load(), []schemas.Flow{*f}, &rd.batch
	if len(st.Views) == 0 {
		return false, false
	}
	rd.follow(st)
	st, _ = st.nextRun(flows)
	rd.addLookups(st, flows)
	b.Run()
	defer b.Clear()
	is := func(h search.Hit) bool { return h.View != nil && h.View.PrePolicy(h.Route) }
	return f.SrcAddr.IsValid() && is(b.Lookups[b.Len-1].Hit), f.DstAddr.IsValid() && is(b.Lookups[0].Hit)
}

// follow forgets the matches of another state.
func (rd *Reader) follow(st *state) {
	if rd.epoch != st.epoch {
		clear(rd.matches)
		rd.epoch = st.epoch
	}
}

// addLookups fills the batch, and returns how many flows it took.
func (rd *Reader) addLookups(st *state, flows []schemas.Flow) int {
	b := &rd.batch
	b.Start(&st.Routers)
	var last *schemas.Flow
	var own *shard.View
	anyID := len(rd.rib.vrfs.byID) > 0 // even one that looks global may be configured
	for i := range flows {
		if b.Len+2 > search.Size {
			return i
		}
		f := &flows[i]
		if last == nil || f.Exporter != last.Exporter || f.ExporterInfo != last.ExporterInfo || f.Site != last.Site {
			last, own = f, rd.own(st, f)
		}
		at := either(f.Time, shard.Forever)
		var src, dst table
		if anyID || f.MayNameVRF() {
			src, dst = rd.rib.vrfs.tables(f, vrfQuery{f.Exporter, own, at, f.DstAddr.Unmap().Is6()})
		}
		if f.DstAddr.IsValid() {
			l := b.Add(f.DstAddr)
			l.Time, l.Own, l.VRF, l.Table = at, own, dst.rd, dst.kind
			if f.NextHop.IsValid() {
				l.Hop = shard.Hop(f.NextHop)
			}
			if n := len(f.MPLSLabels); n > 0 {
				l.Label = f.MPLSLabels[n-1]
			}
		}
		if f.SrcAddr.IsValid() {
			l := b.Add(f.SrcAddr)
			l.Time, l.Own, l.VRF, l.Table, l.Source = at, own, src.rd, src.kind, f.DstAddr.IsValid()
		}
	}
	return len(flows)
}

func (rd *Reader) own(st *state, f *schemas.Flow) *shard.View {
	s := exporterKey{ExporterID: schemas.ExporterID{Site: f.Site, Addr: f.Exporter}, captures: st.live != nil}
	if f.ExporterInfo != nil {
		s.name = f.ExporterInfo.Name
	}
	i, ok := rd.matches[s]
	if !ok {
		if len(rd.matches) >= maxMatches {
			clear(rd.matches)
		}
		i, _ = rd.rib.match(st, s.ExporterID, s.name)
		rd.matches[s] = i
	}
	if i < 0 {
		return nil
	}
	return st.Views[i]
}

// copyResults copies the batch's results to its flows.
func (rd *Reader) copyResults(st *state, flows []schemas.Flow, attrs []schemas.Attributes) (tooOld int) {
	b, next := &rd.batch, 0
	for i := range flows {
		f, old := &flows[i], false
		if i%(origin.Group/2) == 0 {
			rd.origins.Prefetch(next)
		}
		if f.DstAddr.IsValid() {
			l := &b.Lookups[next]
			predates := f.Imported && !rd.AnyAge && st.dropLiveRoute(l)
			if l.Hit.View != nil {
				f.DstPrefix = b.PrefixOf(next, l.Hit.Bits)
				setDestination(f, l, &attrs[2*i])
			}
			old = st.tooOld(l) && !predates
			next++
		}
		if f.SrcAddr.IsValid() {
			l := &b.Lookups[next]
			predates := f.Imported && !rd.AnyAge && st.dropLiveRoute(l)
			if v := l.Hit.View; v != nil {
				f.SrcPrefix, f.SrcAS = b.PrefixOf(next, l.Hit.Bits), either(v.OriginAS(l.Hit.Route), f.SrcAS)
				f.SrcAttributes = &attrs[2*i+1]
				v.Unpack(l.Hit.Route, f.SrcAttributes)
			}
			old = old || st.tooOld(l) && !predates
			next++
		}
		if old {
			tooOld++
		}
	}
	return tooOld
}

func setDestination(f *schemas.Flow, l *search.Lookup, attrs *schemas.Attributes) {
	v, r := l.Hit.View, l.Hit.Route
	v.Unpack(r, attrs)
	f.DstAS, f.DstAttributes, f.RouteSource = either(v.OriginAS(r), f.DstAS), attrs, schemas.RouteRouter
	if f.DstPeerAS = attrs.PeerAS(); v != l.Own {
		f.RouteSource = schemas.RouteOtherRouter
	}
	switch hop := v.NextHop(r); {
	case l.Hop.IsValid():
	case l.DefaultHop.IsValid():
		f.NextHop = l.DefaultHop
	case hop.IsValid():
		f.NextHop = hop
	}
}

// tooOld reports whether released history might have given another answer.
func (st *state) tooOld(l *search.Lookup) bool {
	if l.Own != nil && l.Hit.View == l.Own {
		return l.Time < l.Own.History
	}
	return l.Time < st.history
}

// either is cmp.Or for two values, without the slice that shows in a profile.
func either[T ~uint32 | ~uint64 | ~int64](first, second T) T {
	if first != 0 {
		return first
	}
	return second
}
