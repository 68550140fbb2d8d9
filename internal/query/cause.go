package query

import (
	"slices"
	"time"
)

// cause picks from a history of changes, oldest first, the one since a time
// that best explains a move.
//
// A change is a suspect if it took the old way's path away or brought the new
// way's. Failing that, a repeated announcement of either path is: it changed an
// attribute that the table does not hold, such as the local preference. The
// table that a router sends again over a new BMP session is no such repeat, and
// its very first table brings nothing. Of the suspects, the last before traffic
// was seen on the new way wins, or else the first after.
func cause(m Move, history []Change, since time.Time) *Change {
	held, sent := routeHistory{}, map[string]map[string]bool{} // sent: the routes since a session came up
	var direct, indirect []*Change
	for i := range history {
		c := &history[i]
		if c.Prefix != "" && c.Prefix != m.Old.Prefix && c.Prefix != m.New.Prefix {
			continue
		}
		lost, gained := held.apply(c)
		if c.Action == "peer_up" || sent[c.session] == nil {
			sent[c.session] = map[string]bool{}
		}
		repeat := sent[c.session][c.route]
		sent[c.session][c.route] = true
		switch {
		case c.Time.Before(since), c.early && c.Action == "announce" && !repeat && len(lost) == 0:
		case slices.ContainsFunc(lost, m.Old.uses) || slices.ContainsFunc(gained, m.New.uses):
			direct = append(direct, c)
		case c.Action == "withdraw" && len(lost) == 0 && len(m.Old.ASPath) > 0 && c.PeerAS == m.Old.ASPath[0]:
			direct = append(direct, c) // its announcement is older than the history
		case c.Action == "announce" && repeat && (m.Old.uses(c) || m.New.uses(c)):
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

// uses reports whether an announcement is of the way's route.
func (w Way) uses(c *Change) bool { return c.Prefix == w.Prefix && slices.Equal(c.ASPath, w.ASPath) }

// routeHistory holds the announcements in force, by session and route.
type routeHistory map[string]map[string]*Change

// apply returns the announcements that a change ends, and the one that it starts.
// A repeat of the same path and next hop does neither.
func (h routeHistory) apply(c *Change) (lost, gained []*Change) {
	if h[c.session] == nil {
		h[c.session] = map[string]*Change{}
	}
	routes := h[c.session]
	if c.Action == "peer_down" {
		for _, route := range routes {
			lost = append(lost, route)
		}
		clear(routes)
		return lost, nil
	}
	old := routes[c.route]
	if old != nil {
		if c.Action == "announce" && slices.Equal(old.ASPath, c.ASPath) && old.NextHop == c.NextHop {
			return nil, nil
		}
		lost = append(lost, old)
		delete(routes, c.route)
	}
	if c.Action == "announce" {
		routes[c.route], gained = c, append(gained, c)
	}
	return lost, gained
}
