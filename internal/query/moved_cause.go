package query

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/schemas"
)

// explain finds each move's cause.
func (j *job) explain(ctx context.Context, moves []Move, q MovedQuestion) error {
	if len(moves) == 0 {
		return nil
	}
	var prefixes []string
	for _, m := range moves {
		prefixes = listset.Add(listset.Add(prefixes, m.Old.Prefix), m.New.Prefix)
	}
	h, err := j.readHistory(ctx, prefixes, q.After.To)
	if err != nil {
		return err
	}
	for i := range moves {
		moves[i].Cause = h.cause(moves[i], unix(q.Before.From), unix(q.After.From))
	}
	return nil
}

// cause picks the change since a time that best explains a move.
//
// A change is a suspect if it ended the old way's route or brought the new
// way's, unless that was undone before the later period began. Failing that, a
// change to another attribute of either route is. A router's very first table
// brings nothing. Of the suspects, the last before traffic was seen on the new
// way wins, or else the first after.
func (h *history) cause(m Move, since, later time.Time) *Change {
	h = &history{only(h.changes, func(c *Change) bool { return c.Prefix == "" || c.Prefix == m.Old.Prefix || c.Prefix == m.New.Prefix }), h.routers, h.own}
	old := h.routesOf(m.Old, m.VRF, m.Old)
	fresh := slices.Concat(h.routesOf(m.New, m.VRF, m.New), h.routesOf(m.New, m.VRF, m.Old))
	isOld := func(c *Change) bool { return slices.Contains(old, c) }
	var direct, indirect []*Change
	for _, c := range only(h.changes, func(c *Change) bool { return !c.Time.Before(since) }) {
		restored := func(a *Change) bool { return a.Time.After(c.Time) && a.Time.Before(later) && a.session == c.session }
		switch {
		case slices.ContainsFunc(c.ends, isOld) && !isOld(c):
			if !slices.ContainsFunc(old, restored) {
				direct = append(direct, c)
			}
		case slices.Contains(fresh, c) && !slices.ContainsFunc(c.ends, c.sameWay):
			if !c.early && (c.ended.IsZero() || !c.ended.Before(later)) {
				direct = append(direct, c)
			}
		case c.Action == "withdraw" && len(c.ends) == 0 && len(old) == 0 && c.Prefix == m.Old.Prefix &&
			len(m.Old.ASPath) > 0 && c.PeerAS == m.Old.ASPath[0] && h.mayServe(c, m.Old):
			direct = append(direct, c) // its announcement is older than the history
		case len(c.Differences) > 0 && (isOld(c) || slices.Contains(fresh, c)):
			indirect = append(indirect, c)
		}
	}
	if len(direct) == 0 {
		direct = indirect
	}
	var best *Change
	for _, c := range direct {
		if best == nil || c.Time.Before(m.seen) {
			best = c
		}
	}
	return best
}

// routesOf returns the announcements of a way's route on the router of an
// exporter. Where several routes have its prefix and path, the VRF and the next
// hop tell them apart.
func (h *history) routesOf(w Way, vrf string, exporter Way) []*Change {
	routes := only(h.changes, func(c *Change) bool {
		return c.Action == "announce" && c.Prefix == w.Prefix && slices.Equal(c.ASPath, w.ASPath) && h.mayServe(c, exporter)
	})
	routes = narrow(routes, func(c *Change) bool { return (c.RD == "") == (vrf == "") })
	routes = narrow(routes, func(c *Change) bool { return c.VRF == vrf || c.VRF == "" })
	return narrow(routes, func(c *Change) bool { return c.NextHop == w.NextHop })
}

// mayServe reports whether a change is on an exporter's own router. Any router
// will do if the flows took another's route, or the history shows none of its own.
func (h *history) mayServe(c *Change, exporter Way) bool {
	key := [...]string{exporter.Site, exporter.Address, exporter.Exporter}
	own, known := h.own[key]
	if !known {
		for id, r := range h.routers {
			if strings.TrimSuffix(id.site, schemas.ImportSuffix) == exporter.Site &&
				(id.addr == exporter.Address || slices.Contains(r.addresses, exporter.Address) || sameHost(r.name, exporter.Exporter)) {
				own = append(own, id)
			}
		}
		h.own[key] = own
	}
	return len(own) == 0 || exporter.source == borrowedRoute || slices.Contains(own, c.session.routerID)
}

// sameHost reports whether two host names are equal, or one is the other with a domain.
func sameHost(a, b string) bool {
	if _, err := netip.ParseAddr(b); err == nil || a == "" {
		return false
	}
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}
