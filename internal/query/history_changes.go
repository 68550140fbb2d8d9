package query

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Change is a row of the routes table, or a withdrawal that a router's silence implies.
type Change struct {
	Time        time.Time    `json:"time"`
	Site        string       `json:"site"`
	Router      string       `json:"router"`
	RouterName  string       `json:"router_name"`
	Action      string       `json:"action" doc:"announce, withdraw, peer_up or peer_down."`
	Implied     bool         `json:"implied" doc:"True for a route that the router did not send again after BMP reconnected."`
	Peer        string       `json:"peer"`
	PeerAS      uint32       `json:"peer_as"`
	RIB         string       `json:"rib"`
	RD          string       `json:"rd" doc:"The peer's distinguisher, or else the route's. Empty in the global table."`
	VRF         string       `json:"vrf" doc:"The name of the peer's VRF, if the router gives it."`
	Prefix      string       `json:"prefix" doc:"Empty for a change of a whole session."`
	NextHop     string       `json:"next_hop"`
	ASPath      []uint32     `json:"as_path"`
	Replaces    bool         `json:"replaces" doc:"True for an announcement of a route that was in force."`
	Differences []Difference `json:"differences" doc:"What such an announcement changed."`
	Summary     string       `json:"summary" doc:"The change in a sentence."`

	session    sessionID
	family     string
	route      string    // tells the session's routes apart
	attributes []string  // the values of otherAttributes
	ends       []*Change // the announcements that it ends
	ended      time.Time // for an announcement, when its way ended; zero if it stands
	early      bool      // it came while the router was sending its very first table
}

// Difference is an attribute that an announcement changed.
type Difference struct {
	Attribute string `json:"attribute"`
	Old       string `json:"old"`
	New       string `json:"new"`
}

// otherAttributes are a route's attributes besides its path and next hop.
var otherAttributes = []struct{ name, sql string }{
	{"local preference", "toString(local_pref)"},
	{"MED", "toString(med)"},
	{"origin", "['IGP', 'EGP', 'incomplete'][origin + 1]"},
	{"communities", "arrayStringConcat(arraySort(communities), ' ')"},
	{"large communities", "arrayStringConcat(arraySort(large_communities), ' ')"},
	{"route targets", "arrayStringConcat(arraySort(route_targets), ' ')"},
	{"label", "toString(label)"},
}

// Changes is route changes, the newest first.
type Changes struct {
	Answer
	Changes []Change `json:"changes"`
}

// changesKept is the most changes in an answer.
const changesKept = 500

// Changes answers with what happened to the prefixes that cover an address, and
// to the sessions that have announced one of them.
func (e *Engine) Changes(ctx context.Context, addr netip.Addr, p Period, now time.Time) (*Changes, error) {
	j := e.begin(p, now)
	h, err := j.readHistory(ctx, coveringPrefixes(netip.PrefixFrom(addr, addr.BitLen())), p.To)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for _, c := range slices.Backward(h.changes) {
		if t := c.Time.Unix(); t >= p.From && t < p.To {
			changes = append(changes, *c)
		}
	}
	if len(changes) > changesKept {
		changes = changes[:changesKept]
		j.note("Only the newest %d changes are shown. Choose a shorter range to see others.", changesKept)
	}
	return &Changes{j.Answer, changes}, nil
}

// coveringPrefixes lists a prefix and all that hold it, as the routes table writes them.
func coveringPrefixes(p netip.Prefix) (all []string) {
	for bits := range p.Bits() + 1 {
		all = append(all, netip.PrefixFrom(p.Addr(), bits).Masked().String())
	}
	return all
}

// sameWay reports whether two announcements send traffic alike.
func (c *Change) sameWay(other *Change) bool {
	return c.NextHop == other.NextHop && slices.Equal(c.ASPath, other.ASPath)
}

func (c *Change) differencesFrom(old *Change) (found []Difference) {
	compare := func(attribute, old, now string) {
		if old != now {
			found = append(found, Difference{attribute, old, now})
		}
	}
	compare("AS path", PathText(old.ASPath), PathText(c.ASPath))
	compare("next hop", old.NextHop, c.NextHop)
	for i, value := range c.attributes {
		compare(otherAttributes[i].name, old.attributes[i], value)
	}
	return found
}

// changed puts an announcement's differences in words.
func (c *Change) changed() string {
	var parts []string
	for _, d := range c.Differences {
		parts = append(parts, fmt.Sprintf("%s from %s to %s", d.Attribute, cmp.Or(d.Old, "none"), cmp.Or(d.New, "none")))
	}
	return strings.Join(parts, ", ")
}

func (c *Change) summary() string {
	peer, where := fmt.Sprintf("AS%d (%s)", c.PeerAS, c.Peer), " on "+c.Router
	if c.Peer == "" {
		peer = "The Loc-RIB"
	}
	if table := cmp.Or(c.VRF, c.RD); table != "" {
		where += " in " + table
	}
	switch {
	case c.Implied:
		return peer + " lost " + c.Prefix + where + " while BMP was disconnected"
	case len(c.Differences) > 0:
		return peer + " changed " + c.Prefix + where + ": " + c.changed()
	}
	return peer + " " + map[string]string{
		"announce":  fmt.Sprintf("announced %s with path %s", c.Prefix, PathText(c.ASPath)),
		"withdraw":  "withdrew " + c.Prefix,
		"peer_up":   "came up",
		"peer_down": "went down",
	}[c.Action] + where
}

// PathText writes an AS path as routers do.
func PathText(path []uint32) string { return strings.Trim(fmt.Sprint(path), "[]") }

// Table returns the answer as rows.
func (changes *Changes) Table() *Table {
	t := &Table{Columns: strings.Fields("time router action peer peer_as rib prefix next_hop as_path site rd vrf implied changed"), Notes: changes.Notes}
	for _, c := range changes.Changes {
		t.add(c.Time, c.Router, c.Action, c.Peer, c.PeerAS, c.RIB, c.Prefix, c.NextHop, PathText(c.ASPath), c.Site, c.RD, c.VRF, c.Implied, c.changed())
	}
	return t
}
