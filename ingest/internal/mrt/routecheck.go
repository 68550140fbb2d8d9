package mrt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// RouteCheck finds out whether a file holds any route. It parses batches only until
// it meets a route.
type RouteCheck struct {
	routes, events bool
	skipped        error    // the first cause
	contents       []string // what the records hold instead of routes
}

// Add looks at the file's next batch.
func (c *RouteCheck) Add(batch []byte) {
	if c.routes {
		return
	}
	skipped := Parse(0, batch, func(u *schemas.RouteUpdate, _ bool) {
		c.routes = c.routes || len(u.Routes) > 0
		c.events = c.events || u.Action == schemas.PeerDown || u.Action == schemas.PeerUp
	})
	c.skipped = cmp.Or(c.skipped, cmp.Or(skipped...))
	for len(batch) > 0 { // Batches has checked the headers
		h, _ := parseHeader(batch)
		if text := h.contents(); text != "" && !slices.Contains(c.contents, text) {
			c.contents = append(c.contents, text)
		}
		batch = batch[h.length:]
	}
}

// Err says why the file gave no route, unless it gave one or holds nothing but
// changes of its peers' state.
func (c *RouteCheck) Err() error {
	switch {
	case c.routes || c.events && c.skipped == nil && len(c.contents) == 0:
		return nil
	case c.skipped != nil:
		return fmt.Errorf("the MRT file gives no routes: %w", c.skipped)
	case len(c.contents) > 0:
		return fmt.Errorf("the MRT file gives no routes: it holds only %s", strings.Join(c.contents, ", and "))
	}
	return errors.New("the MRT file gives no routes: it lists only peers, so the dumped table was empty")
}

// contents describes a record that parsed and gave no route.
func (h header) contents() string {
	switch s := h.subtype; {
	case h.kind == typeTableDumpV2 && (s == ribIPv4 || s == ribIPv6 || s == ribIPv4AddPath || s == ribIPv6AddPath):
		return "prefixes without entries"
	case h.kind == typeTableDumpV2 && s != peerIndexTable:
		return "tables of families that Weir does not read, such as multicast"
	case h.isDump() || s == stateChange || s == stateChangeAS4:
		return ""
	case s == message || s == messageAS4 || s == messageAddPath || s == messageAS4AddPath:
		return "BGP messages with no routes of a family that Weir reads"
	case s == snapshot:
		return "the names of other files (BGP4MP_SNAPSHOT)"
	}
	return "messages that the dumping router sent (BGP4MP_MESSAGE_LOCAL)"
}
