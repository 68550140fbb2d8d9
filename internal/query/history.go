package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/listset"
)

const (
	// firstTableTime is the longest that a router is taken to need for a table.
	firstTableTime = 15 * time.Minute
	// settleTime is the default of rib.settle: where no End-of-RIB comes, the
	// routes of an earlier BMP session last this long into the next.
	settleTime = 5 * time.Minute
)

type routerID struct{ site, addr string }

// sessionID names a router's BGP peer.
type sessionID struct {
	routerID
	peer, rd, link string
}

// tableID names what one End-of-RIB ends.
type tableID struct{ peer, rd, rib, family string }

func (c *Change) table() tableID { return tableID{c.session.peer, c.session.rd, c.RIB, c.family} }

// bmpSession is one connection of a router.
type bmpSession struct {
	opened   time.Time
	tookOver bool // it sent its tables long before
	complete map[tableID]time.Time
}

type router struct {
	name      string
	addresses []string      // its own in its Peer Ups
	sessions  []*bmpSession // oldest first
}

// history is what happened to some prefixes, and to the peers that announced them.
type history struct {
	changes []*Change // oldest first
	routers map[routerID]*router
	own     map[[3]string][]routerID // by an exporter's site, address and name
}

func (h *history) router(id routerID) *router {
	if h.routers[id] == nil {
		h.routers[id] = &router{}
	}
	return h.routers[id]
}

// readHistory reads all that happened before a time, since earlier changes say what a later one changed.
func (j *job) readHistory(ctx context.Context, prefixes []string, to int64) (*history, error) {
	h := &history{routers: map[routerID]*router{}, own: map[[3]string][]routerID{}}
	// A session that opened just before that time may resend a route after it.
	if err := j.readChanges(ctx, h, prefixes, to+int64(firstTableTime.Seconds())); err != nil {
		return nil, err
	}
	if err := j.readRouters(ctx, h, to); err != nil {
		return nil, err
	}
	h.addImpliedWithdrawals(unix(j.now))
	h.link()
	h.changes = only(h.changes, func(c *Change) bool { return c.Implied || c.Time.Unix() < to })
	return h, nil
}

// changesSQL has DISTINCT because a carried change is in both tables for a while.
const changesSQL = `WITH History AS (
  SELECT %[4]s FROM routes WHERE %[1]s
  UNION ALL
  SELECT %[4]s FROM routes_carried WHERE %[1]s
)
SELECT DISTINCT toUnixTimestamp64Micro(time) AS At, toInt64(kafka_offset) AS Offset, toInt64(position) AS Position, peer_as, as_path,
  [toString(site), toString(router), toString(peer_addr), toString(peer_rd), toString(peer_link), toString(action), toString(rib), toString(family),
    toString(rd), prefix, toString(path_id), toString(next_hop), toString(table_name)],
  [%[2]s]
FROM History
WHERE prefix != '' OR action IN ('peer_up', 'peer_down')
  AND (site, router, peer_addr, peer_rd) IN (SELECT site, router, peer_addr, peer_rd FROM History WHERE prefix != '')
ORDER BY At DESC, Offset DESC, Position DESC LIMIT %[3]d BY prefix, site, router, peer_addr, peer_rd, rd`

const changeColumns = "time, kafka_offset, position, site, router, action, peer_addr, peer_as, peer_rd, peer_link, rib, family, rd, prefix, path_id, " +
	"next_hop, as_path, table_name, local_pref, med, origin, communities, large_communities, route_targets, label"

func (j *job) readChanges(ctx context.Context, h *history, prefixes []string, to int64) error {
	var attributes []string
	for _, a := range otherAttributes {
		attributes = append(attributes, a.sql)
	}
	where := j.during(Period{0, to}) + " AND NOT startsWith(toString(rib), 'adj-out') AND prefix IN " + j.params.List("String", listset.Add(prefixes, ""))
	sql := fmt.Sprintf(changesSQL, where, strings.Join(attributes, ", "), 2*changesKept, changeColumns)
	j.Tables = listset.Add(j.Tables, "routes")
	var row Change
	var microseconds, order int64
	var t []string
	err := j.run(ctx, sql, func() {
		c := row
		c.Time, c.Site, c.Router, c.Peer = time.UnixMicro(microseconds).UTC(), t[0], address(t[1]), address(t[2])
		c.session = sessionID{routerID{c.Site, c.Router}, c.Peer, t[3], t[4]}
		c.Action, c.RIB, c.family, c.RD, c.Prefix, c.NextHop, c.VRF = t[5], t[6], t[7], t[3], t[9], address(t[11]), t[12]
		if c.route = strings.Join(t[6:11], " "); c.RD == "" {
			c.RD = t[8]
		}
		h.changes = append(h.changes, &c)
	}, &microseconds, &order, &order, &row.PeerAS, &row.ASPath, &t, &row.attributes)
	slices.Reverse(h.changes)
	return err
}

// sessionsSQL has a row for each BMP session, with its End-of-RIBs.
const sessionsSQL = `SELECT toString(site), toString(router), toUnixTimestamp64Micro(opened), toString(max(name)), toBool(max(event = 'took_over')),
  groupArrayIf([toString(peer_addr), toString(peer_rd), toString(rib), toString(family)], event = 'end_of_rib'),
  groupArrayIf(toUnixTimestamp64Micro(time), event = 'end_of_rib')
FROM bmp_sessions WHERE toUnixTimestamp64Second(opened) < %s GROUP BY site, router, opened ORDER BY opened`

func (j *job) readRouters(ctx context.Context, h *history, to int64) error {
	var site, addr, name string
	var opened int64
	var tookOver bool
	var tables [][]string
	var times []int64
	err := j.lookUp(ctx, fmt.Sprintf(sessionsSQL, j.number(to)), func() {
		s := &bmpSession{time.UnixMicro(opened).UTC(), tookOver, map[tableID]time.Time{}}
		for i, t := range tables {
			s.complete[tableID{address(t[0]), t[1], t[2], t[3]}] = time.UnixMicro(times[i]).UTC()
		}
		r := h.router(routerID{site, address(addr)})
		if r.sessions = append(r.sessions, s); name != "" {
			r.name = name
		}
	}, &site, &addr, &opened, &name, &tookOver, &tables, &times)
	if err != nil {
		return err
	}
	var own string
	return j.lookUp(ctx, "SELECT DISTINCT toString(site), toString(router), toString(arrayJoin([local_addr, local_bgp_id])) FROM "+
		fromAllRoutes("site, router, local_addr, local_bgp_id", "prefix = '' AND action = 'peer_up'"), func() {
		r := h.router(routerID{site, address(addr)})
		r.addresses = append(r.addresses, address(own))
	}, &site, &addr, &own)
}

type routeID struct {
	sessionID
	route string
}

// addImpliedWithdrawals ends each route that its router's next BMP session did
// not send again. The history has no row for that.
func (h *history) addImpliedWithdrawals(now time.Time) {
	next, down := map[routeID]time.Time{}, map[sessionID]time.Time{} // of each route's and peer's following change
	var implied []*Change
	for _, c := range slices.Backward(h.changes) {
		id := routeID{c.session, c.route}
		switch c.Action {
		case "peer_down":
			down[c.session] = c.Time
		case "announce":
			end := h.router(c.session.routerID).expiry(c)
			outlasts := func(t time.Time) bool { return t.IsZero() || t.After(end) }
			if !end.IsZero() && end.Before(now) && outlasts(next[id]) && outlasts(down[c.session]) {
				gone := *c
				gone.Time, gone.Action, gone.Implied, gone.ASPath, gone.NextHop = end, "withdraw", true, nil, ""
				implied = append(implied, &gone)
			}
		}
		next[id] = c.Time
	}
	h.changes = append(h.changes, implied...)
	slices.SortStableFunc(h.changes, func(a, b *Change) int { return a.Time.Compare(b.Time) })
}

// expiry returns when an announcement stops serving unless it is repeated, or
// zero if it is of the router's latest session.
func (r *router) expiry(c *Change) time.Time {
	for i, s := range r.sessions {
		if !s.opened.After(c.Time) || s.tookOver {
			continue
		}
		if end, complete := s.complete[c.table()]; complete {
			return end
		}
		if end := s.opened.Add(settleTime); i+1 == len(r.sessions) || r.sessions[i+1].opened.After(end) {
			return end
		}
	}
	return time.Time{}
}

// inFirstTable reports whether a route came in its router's first BMP session,
// before its table was complete. It is then new to Weir, not to the router.
func (r *router) inFirstTable(c *Change) bool {
	if len(r.sessions) == 0 {
		return false
	}
	end, complete := r.sessions[0].complete[c.table()]
	return c.Time.Before(r.sessions[0].opened.Add(firstTableTime)) && (!complete || !c.Time.After(end))
}

// link works out what each change ended and altered, and puts it in words.
func (h *history) link() {
	inForce, vrfs, sent := map[sessionID]map[string]*Change{}, map[sessionID]string{}, map[routeID]bool{}
	for _, c := range h.changes {
		if inForce[c.session] == nil {
			inForce[c.session] = map[string]*Change{}
		}
		routes, r, id := inForce[c.session], h.router(c.session.routerID), routeID{c.session, c.route}
		switch old := routes[c.route]; {
		case c.Action == "peer_up" && c.RD != "":
			vrfs[c.session] = strings.TrimSuffix(strings.TrimSuffix(c.VRF, ".inet.0"), ".inet6.0")
		case c.Action == "peer_down":
			c.ends = slices.Collect(maps.Values(routes))
			clear(routes)
		case old != nil:
			c.ends = []*Change{old}
			delete(routes, c.route)
		}
		if c.Action == "announce" {
			if c.Replaces = len(c.ends) > 0; c.Replaces {
				c.Differences = c.differencesFrom(c.ends[0])
			}
			routes[c.route], c.early, sent[id] = c, !sent[id] && r.inFirstTable(c), true
		}
		c.VRF, c.RouterName = vrfs[c.session], r.name
		c.Summary = c.summary()
	}
	for _, c := range slices.Backward(h.changes) {
		for _, old := range c.ends {
			if old.ended = c.Time; c.Replaces && c.sameWay(old) {
				old.ended = c.ended
			}
		}
	}
}

// fromAllRoutes selects from the whole route history.
func fromAllRoutes(columns, where string) string {
	return fmt.Sprintf("(SELECT %[1]s FROM routes WHERE %[2]s UNION ALL SELECT %[1]s FROM routes_carried WHERE %[2]s)", columns, where)
}
