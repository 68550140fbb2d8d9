package tracker

import (
	"bytes"
	"encoding/json"
	"net/netip"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

// savedRouter is the head of a router's state. The RIB's own bytes follow it,
// after a line end.
type savedRouter struct {
	Site      string          `json:"site"`
	Addr      netip.Addr      `json:"address"`
	Session   Session         `json:"session"`
	Positions []position      `json:"positions"`
	Parser    json.RawMessage `json:"parser"`
	Dumps     dumps           `json:"dumps,omitempty"`
	Routeless bool            `json:"routeless,omitzero"`
}

// Save appends the router's state to out.
func (r *Router) Save(out *bytes.Buffer) error {
	parser, err := r.parser.MarshalBinary()
	if err != nil {
		return err
	}
	if err := json.NewEncoder(out).Encode(savedRouter{r.RouterID.Site, r.RouterID.Addr, r.Session, r.positions, parser, r.dumps, r.routeless.Load()}); err != nil {
		return err
	}
	routes, _ := r.routes.(*rib.Router)
	return routes.Checkpoint(out)
}

// Load takes in what Save wrote, and returns the router.
func (t *Tracker) Load(state []byte) (loaded *Router, err error) {
	head, table, _ := bytes.Cut(state, []byte{'\n'})
	var saved savedRouter
	if err := json.Unmarshal(head, &saved); err != nil {
		return nil, err
	}
	t.with(schemas.RouterID{Site: saved.Site, Addr: saved.Addr}, !saved.Routeless, func(r *Router) {
		loaded, err = r, r.parser.UnmarshalBinary(saved.Parser)
		if routes, ok := r.routes.(*rib.Router); ok && err == nil {
			err = routes.Restore(bytes.NewBuffer(table))
			// A live router is then asked to resend, as after a gap in the log.
			saved.Session.Incomplete = saved.Session.Incomplete || routes.Outdated() && r.RouterID.Source() == schemas.SourceLive
		}
		r.Session, r.positions, r.dumps = saved.Session, saved.Positions, saved.Dumps
		r.routeless.Store(saved.Routeless)
		r.changed = true
		r.Publish()
	})
	return loaded, err
}
