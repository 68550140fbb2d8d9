package mrt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// Yield finds out whether a file is of any use. It parses batches only until
// it meets a route.
type Yield struct {
	routes, events bool
	skipped        error    // the first cause
	contents       []string // what the records hold instead of routes
}

// Add looks at the file's next batch.
func (y *Yield) Add(batch []byte) {
	if y.routes {
		return
	}
	skipped := Parse(0, batch, func(u *schemas.RouteUpdate, _ bool) {
		y.routes = y.routes || len(u.Routes) > 0
		y.events = y.events || u.Action == schemas.PeerDown || u.Action == schemas.PeerUp
	})
	y.skipped = cmp.Or(y.skipped, cmp.Or(skipped...))
	for len(batch) > 0 { // Batches has checked the headers
		h, _ := parseHeader(batch)
		if text := h.contents(); text != "" && !slices.Contains(y.contents, text) {
			y.contents = append(y.contents, text)
		}
		batch = batch[h.length:]
	}
}

// Err says why the file gave no route, unless it gave one or holds nothing but
// the comings and goings of peers.
func (y *Yield) Err() error {
	switch {
	case y.routes || y.events && y.skipped == nil && len(y.contents) == 0:
		return nil
	case y.skipped != nil:
		return fmt.Errorf("the MRT file gives no routes: %w", y.skipped)
	case len(y.contents) > 0:
		return fmt.Errorf("the MRT file gives no routes: it holds only %s", strings.Join(y.contents, ", and "))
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
