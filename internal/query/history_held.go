package query

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/listset"
)

// heldRoute is an announcement, and the time in which its router held it.
type heldRoute struct {
	*Change
	prefix      netip.Prefix
	origin      uint32 // 0 for our own
	endsInSet   bool
	from, until time.Time // until is zero if it stands
	rejected    bool      // it is from before policy, and the router reports what it accepted of that peer
	lastHeard   time.Time // its router; zero if the routes are from a file
}

func (r *heldRoute) heldAt(t time.Time) bool {
	// A router that has been gone for long has left its last routes behind.
	return !r.from.After(t) && (r.until.IsZero() || r.until.After(t)) && (r.lastHeard.IsZero() || t.Sub(r.lastHeard) < firstTableTime)
}

// heldSQL selects, for each route that ever met a condition, its last change before a time and all since.
const heldSQL = `SELECT toUnixTimestamp64Micro(time) AS At, peer_as, as_path, origin_as, ends_in_set,
  [toString(site), toString(router), toString(peer_addr), toString(peer_rd), toString(peer_link), toString(action), toString(rib), toString(family),
    toString(rd), prefix, toString(path_id), toString(next_hop)]
FROM %s
ORDER BY At DESC, kafka_offset DESC, position DESC
LIMIT 1 BY prefix, site, router, peer_addr, peer_rd, peer_link, rib, family, rd, path_id, if(prefix = '', toString(action), ''),
  if(At < toInt64(%s) * 1000000, [], [toUInt64(At), kafka_offset, toUInt64(position)])`

// readHeldRoutes returns the announcements that were held in a period, of the routes
// that have met a condition. Some need not meet it themselves.
func (j *job) readHeldRoutes(ctx context.Context, condition string, p Period) ([]heldRoute, error) {
	const key = "prefix, site, router, peer_addr, rib"
	// A session that opened just before the end may resend a route after it.
	known := j.during(Period{0, p.To + int64(firstTableTime.Seconds())}) + " AND NOT startsWith(toString(rib), 'adj-out')"
	matching := fromAllRoutes(key, known+" AND action = 'announce' AND "+condition)
	rows := fromAllRoutes("time, kafka_offset, position, action, peer_as, peer_rd, peer_link, family, rd, path_id, next_hop, as_path, origin_as, ends_in_set, "+key,
		fmt.Sprintf("%s AND (prefix = '' OR (%s) IN (SELECT DISTINCT %[2]s FROM %s))", known, key, matching))
	j.Tables = listset.Add(j.Tables, "routes")
	h := &history{routers: map[routerID]*router{}}
	var routes []heldRoute
	var row Change
	var route heldRoute
	var microseconds int64
	var t []string
	accepted := map[sessionID]bool{}
	err := j.lookUp(ctx, fmt.Sprintf(heldSQL, rows, j.number(p.From)), func() {
		c := row
		c.Time, c.Site, c.Router, c.Peer = time.UnixMicro(microseconds).UTC(), t[0], address(t[1]), address(t[2])
		c.session, c.route = sessionID{routerID{c.Site, c.Router}, c.Peer, t[3], t[4]}, strings.Join(t[6:11], " ")
		c.Action, c.RIB, c.family, c.RD, c.Prefix, c.NextHop = t[5], t[6], t[7], t[3]+t[8], t[9], address(t[11])
		h.changes = append(h.changes, &c)
		if prefix, err := netip.ParsePrefix(c.Prefix); err == nil {
			accepted[c.session] = accepted[c.session] || c.RIB == "adj-in-post"
			if route.Change, route.prefix = &c, prefix; c.Action == "announce" {
				routes = append(routes, route)
			}
		}
	}, &microseconds, &row.PeerAS, &row.ASPath, &route.origin, &route.endsInSet, &t)
	if err == nil {
		err = j.readRouters(ctx, h, p.To+int64(firstTableTime.Seconds()))
	}
	if err != nil {
		return nil, err
	}
	slices.Reverse(h.changes)
	h.addImpliedWithdrawals(unix(j.now))
	h.link()
	sessions, err := j.readSessionTimes(ctx, p)
	for i := range routes {
		r := &routes[i]
		r.from, r.until, r.rejected = r.Time, r.ended, r.RIB == "adj-in-pre" && accepted[r.session]
		r.backdate(h.router(r.session.routerID), sessions[r.session.routerID])
	}
	return slices.DeleteFunc(routes, func(r heldRoute) bool {
		return !r.until.IsZero() && r.until.Unix() < p.From || r.from.Unix() > p.To
	}), err
}

// sessionTimes is when a BMP session opened, first paused, and was last heard.
type sessionTimes struct{ opened, paused, heard time.Time }

// backdate lets a route of a session's first table hold from when the router was last
// heard before. A router has its routes before it can send them.
func (r *heldRoute) backdate(of *router, sessions []sessionTimes) {
	if len(sessions) == 0 { // as for an MRT file
		r.from = time.Time{}
		return
	}
	var before time.Time
	for _, s := range sessions {
		end := s.paused
		if i := slices.IndexFunc(of.sessions, func(b *bmpSession) bool { return b.opened.Equal(s.opened) }); i >= 0 {
			if complete, ok := of.sessions[i].complete[r.table()]; ok && complete.Sub(s.opened) < firstTableTime {
				end = complete
			}
		}
		if !r.Time.Before(s.opened) && !r.Time.After(end) && before.Before(r.from) {
			r.from = before
		}
		before, r.lastHeard = s.heard, s.heard
	}
}

const (
	// tablePause is the silence that ends a first table that has no End-of-RIB.
	tablePause = 2 * time.Second
	// maxFirstTables is how many sessions' pauses are looked for.
	maxFirstTables = 100
)

// readSessionTimes returns each router's sessions, oldest first. Those that opened long before a period have no pause.
func (j *job) readSessionTimes(ctx context.Context, p Period) (map[routerID][]sessionTimes, error) {
	all := map[routerID][]sessionTimes{}
	var site, addr string
	var opened, heard int64
	var windows []string
	longest := int64(firstTableTime.Seconds())
	err := j.lookUp(ctx, "SELECT toString(site), toString(router), toUnixTimestamp64Micro(opened), toUnixTimestamp64Micro(max(time)) FROM bmp_sessions GROUP BY site, router, opened ORDER BY opened", func() {
		id, s := routerID{site, address(addr)}, sessionTimes{opened: time.UnixMicro(opened), heard: time.UnixMicro(heard)}
		if all[id] = append(all[id], s); s.opened.Unix() >= p.From-longest && s.opened.Unix() < p.To+longest && len(windows) < maxFirstTables {
			windows = append(windows, j.during(Period{s.opened.Unix(), s.opened.Unix() + longest}))
		}
	}, &site, &addr, &opened, &heard)
	if err != nil || len(windows) == 0 {
		return all, err
	}
	var moments []int64 // the last of each quarter of a second that had an announcement
	err = j.lookUp(ctx, "SELECT toString(site), toString(router), arraySort(groupArray(Last)) FROM (SELECT site, router, max(toUnixTimestamp64Micro(time)) AS Last FROM routes "+
		"WHERE action = 'announce' AND ("+strings.Join(windows, " OR ")+") GROUP BY site, router, intDiv(toUnixTimestamp64Milli(time), 250)) GROUP BY site, router", func() {
		sessions := all[routerID{site, address(addr)}]
		for i := range sessions {
			s := &sessions[i]
			first, _ := slices.BinarySearch(moments, s.opened.UnixMicro())
			for _, microseconds := range moments[first:] {
				t := time.UnixMicro(microseconds)
				if t.Sub(s.opened) > firstTableTime || !s.paused.IsZero() && t.Sub(s.paused) > tablePause {
					break
				}
				s.paused = t
			}
		}
	}, &site, &addr, &moments)
	return all, err
}
