package lookingglass

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/history"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// change is a row of the routes table.
type change struct {
	router schemas.RouterID
	schemas.RouteUpdate
}

type routeID struct {
	router schemas.RouterID
	peer   schemas.PeerKey
	rib    schemas.RIBKind
	family schemas.Family
	route  schemas.NLRI
}

// snapshot is the routes to one address, as they were at one time.
type snapshot struct {
	config   *config.RIB
	rib      *rib.RIB
	at       schemas.Timestamp
	imported bool // it is for a flow from a file
	names    map[schemas.RouterID]string
	ended    map[schemas.RouterID]schemas.Timestamp     // when the router's latest session was last heard, if it is over
	vrfs     map[schemas.RouterID]map[schemas.RD]string // those that have peers or a Loc-RIB, with their names
	since    map[routeID]time.Time
	vrps     *rpki.Table       // nil if none are in force
	vrpsAt   schemas.Timestamp // the moment whose set counts
}

func newSnapshot(c *config.RIB, at schemas.Timestamp, imported bool) *snapshot {
	return &snapshot{
		config: c, rib: tracker.NewRIB(c), at: at, imported: imported, since: map[routeID]time.Time{},
		names: map[schemas.RouterID]string{}, ended: map[schemas.RouterID]schemas.Timestamp{}, vrfs: map[schemas.RouterID]map[schemas.RD]string{},
	}
}

// silence is how long a session may be unheard before it counts as over.
func (s *snapshot) silence() time.Duration { return max(s.config.SessionTimeout, 2*history.Heartbeat) }

// serves reports whether a router's routes could apply to flows at the snapshot's time.
func (s *snapshot) serves(id schemas.RouterID) bool {
	_, known := s.names[id]
	end, ended := s.ended[id]
	return known && (!ended || end.Add(s.config.Grace+s.silence()) >= s.at) && (s.imported || id.Source() != schemas.SourceCapture)
}

// step is something that happened to a router. Of those at one time, a
// session's opening comes first and its end last.
type step struct {
	time   schemas.Timestamp
	order  int
	router schemas.RouterID
	do     func(*rib.Router) error
}

func (s *snapshot) replay(sessions []pastSession, changes []change) error {
	var steps []step
	for i, session := range sessions {
		replaced := i+1 < len(sessions) && sessions[i+1].router == session.router
		steps = append(steps, s.sessionSteps(session, func(t schemas.Timestamp) bool { return !replaced || t < sessions[i+1].opened })...)
	}
	filter := tracker.NewFilter(s.config)
	for _, c := range changes {
		if _, known := s.names[c.router]; !known && c.router.Source().HasSessions() {
			continue // its last session ended before the history starts
		}
		s.noteVRF(c)
		for _, route := range c.Routes {
			s.since[routeID{c.router, c.Peer.Key(), c.RIB, c.Family, route}] = c.Time.Time()
		}
		if c.Action == schemas.PeerUp {
			// Only a peer's last Peer Up is read. Routes from before it need the
			// router's own AS too, which tells eBGP from iBGP.
			first := c.RouteUpdate
			first.Time = tracker.Beginning
			steps = append(steps, step{first.Time, 1, c.router, func(r *rib.Router) error { return r.Apply(&first) }})
		}
		if len(c.Routes) == 0 || filter.Keep(c.router, &c.RouteUpdate) {
			steps = append(steps, step{c.Time, 1, c.router, func(r *rib.Router) error { return r.Apply(&c.RouteUpdate) }})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.time, b.time), a.order-b.order) })
	for _, step := range steps {
		r, err := s.rib.Router(step.router)
		if err == nil {
			err = step.do(r)
		}
		if err != nil {
			return err
		}
		r.Publish()
	}
	return nil
}

// sessionSteps returns a session's opening, End-of-RIB markers and end. The function current
// reports whether it was still the router's latest session at a time.
func (s *snapshot) sessionSteps(session pastSession, current func(schemas.Timestamp) bool) []step {
	s.names[session.router] = cmp.Or(session.name, s.names[session.router])
	name := s.names[session.router]
	steps := []step{{session.opened, 0, session.router, func(r *rib.Router) error {
		if session.tookOver {
			r.TookOver(session.opened)
		} else {
			r.Opened(session.opened)
		}
		r.SetName(name)
		return nil
	}}}
	for _, u := range session.complete {
		steps = append(steps, step{u.Time, 2, session.router, func(r *rib.Router) error { return r.Apply(&u) }})
	}
	end := session.lastSeen
	if !session.closed {
		end = end.Add(s.silence())
	}
	delete(s.ended, session.router)
	if current(end) && end <= s.at {
		s.ended[session.router] = session.lastSeen
		steps = append(steps, step{end, 3, session.router, func(r *rib.Router) error {
			r.Closed(end, s.config.Grace)
			return nil
		}})
	}
	return steps
}
