package query

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Change is a row of the routes table.
type Change struct {
	Time    time.Time `json:"time"`
	Router  string    `json:"router"`
	Action  string    `json:"action" doc:"announce, withdraw, peer_up or peer_down."`
	Peer    string    `json:"peer"`
	PeerAS  uint32    `json:"peer_as"`
	RIB     string    `json:"rib"`
	Prefix  string    `json:"prefix" doc:"Empty for a change of a whole session."`
	NextHop string    `json:"next_hop"`
	ASPath  []uint32  `json:"as_path"`
	Summary string    `json:"summary" doc:"The change in a sentence."`

	sender  string // tells routers apart
	session string // tells the router's peers apart
	route   string // tells the session's routes apart
	early   bool   // it came while the router was sending its very first table
}

// Changes is route changes, the newest first.
type Changes struct {
	Answer
	Changes []Change `json:"changes"`
}

// changesKept is the most changes read for one prefix.
const changesKept = 500

// Changes answers with what happened to the prefixes that cover an address, and
// to the sessions that have announced one of them.
func (e *Engine) Changes(ctx context.Context, addr netip.Addr, p Period, now time.Time) (*Changes, error) {
	var covering []string
	for bits := range addr.BitLen() + 1 {
		covering = append(covering, netip.PrefixFrom(addr, bits).Masked().String())
	}
	j := e.begin(p, now)
	changes, err := j.changes(ctx, covering, p)
	if len(changes) >= changesKept {
		changes = changes[:changesKept]
		j.note("Only the newest %d changes are shown. Choose a shorter range to see others.", changesKept)
	}
	return &Changes{j.Answer, changes}, err
}

// firstTableTime is the longest that a router is taken to need for its first table.
const firstTableTime = 15 * time.Minute

// flagInitialTable flags the changes that came in a router's first BMP session, before
// their peer's table was complete. Such a route is new to Weir, not to the router.
func (j *job) flagInitialTable(ctx context.Context, changes []Change) error {
	opened, complete := map[string]time.Time{}, map[string]time.Time{}
	var sender, session string
	var from, until int64
	err := j.lookUp(ctx, `SELECT toString((site, router)), toString((site, router, peer_addr, peer_rd)),
  toUnixTimestamp64Micro(min(opened)), toUnixTimestamp64Micro(maxIf(time, event = 'end_of_rib'))
FROM bmp_sessions WHERE (site, router, opened) IN (SELECT site, router, min(opened) FROM bmp_sessions GROUP BY site, router)
GROUP BY site, router, peer_addr, peer_rd`, func() {
		if opened[sender] = time.UnixMicro(from); until > 0 {
			complete[session] = time.UnixMicro(until)
		}
	}, &sender, &session, &from, &until)
	for i, c := range changes {
		end, known := complete[c.session]
		changes[i].early = c.Time.Before(opened[c.sender].Add(firstTableTime)) && (!known || !c.Time.After(end))
	}
	return err
}

// changes reads the changes to some prefixes and their sessions, the newest first.
func (j *job) changes(ctx context.Context, prefixes []string, p Period) ([]Change, error) {
	sql := fmt.Sprintf(`SELECT toUnixTimestamp64Micro(time), toString(router), toString(action), toString(peer_addr), peer_as,
  toString(rib), prefix, toString(next_hop), as_path,
  toString((site, router)), toString((site, router, peer_addr, peer_rd)), toString((rib, rd, prefix, path_id))
FROM routes
WHERE %s AND NOT startsWith(toString(rib), 'adj-out') AND (prefix IN %s
  OR prefix = '' AND action IN ('peer_up', 'peer_down')
    AND (site, router, peer_addr, peer_rd) IN (SELECT site, router, peer_addr, peer_rd FROM routes WHERE prefix IN %[2]s))
ORDER BY time DESC, kafka_offset DESC, position DESC LIMIT %[3]d BY prefix`, j.during(p), j.params.List("String", prefixes), changesKept)
	j.Tables = appendNew(j.Tables, "routes")
	var changes []Change
	var c Change
	var microseconds int64
	err := j.run(ctx, sql, func() {
		c.Time, c.ASPath = time.UnixMicro(microseconds).UTC(), slices.Clone(c.ASPath)
		c.Router, c.Peer, c.NextHop = address(c.Router), address(c.Peer), address(c.NextHop)
		c.Summary = c.summary()
		changes = append(changes, c)
	}, &microseconds, &c.Router, &c.Action, &c.Peer, &c.PeerAS, &c.RIB, &c.Prefix, &c.NextHop, &c.ASPath, &c.sender, &c.session, &c.route)
	return changes, err
}

func (c Change) summary() string {
	peer := fmt.Sprintf("AS%d (%s)", c.PeerAS, c.Peer)
	if c.Peer == "" {
		peer = "The Loc-RIB"
	}
	what := map[string]string{
		"announce":  fmt.Sprintf("announced %s with path %s", c.Prefix, PathText(c.ASPath)),
		"withdraw":  "withdrew " + c.Prefix,
		"peer_up":   "came up",
		"peer_down": "went down",
	}[c.Action]
	return peer + " " + what + " on " + c.Router
}

// PathText writes an AS path as routers do.
func PathText(path []uint32) string { return strings.Trim(fmt.Sprint(path), "[]") }
