package overlay

import (
	"context"
	"strings"
	"sync"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// maxCached bounds each cache of routes and topics. A full one starts again.
const maxCached = 1 << 16

// route is a list of the links that one topic leaves by, each with the entries
// for that link's batches. An item fills one cache line.
type route struct {
	link  *link // nil in a route that leads nowhere
	path  *wire.Entry
	topic wire.Entry
	next  *route
	sole  *wire.Builder // the link's open batch, if the list has no other item
}

type pathKey struct {
	lane  int
	route string
}

// sender owns the queues of all links and the routes into them.
type sender struct {
	limit  int
	counts *counters
	room   notify.Signal // a full queue has shrunk, or the routes have changed

	mu      sync.Mutex
	closed  bool
	view    *routing.View
	links   map[string]*link
	latest  *route            // spares a run of one topic the lookup
	topics  map[string]*route // to a topic's subscribers
	directs map[string]*route // to named nodes
	paths   map[pathKey]*wire.Entry
}

// Publish sends a message to every node that subscribes to its topic. It
// copies the payload, and returns before the message has left.
//
// It waits only while all the links that the message takes are full. If some
// have room, the message is dropped for the others, so that a slow node delays
// nobody else. Use a channel where nothing may be lost.
func (n *Node) Publish(ctx context.Context, topic string, payload []byte) error {
	s := &n.out
	s.mu.Lock()
	r := s.latest
	if r == nil || r.topic.Text != topic {
		r = s.topics[topic]
		s.latest = r
	}
	// Mostly there is one link, whose open batch has room and whose writer is awake.
	if r != nil && r.sole != nil && r.sole.Extend(r.path, &r.topic, payload) {
		s.mu.Unlock()
		return nil
	}
	for {
		room, err := s.publish(topic, payload)
		s.mu.Unlock()
		if room == nil {
			return err
		}
		if err := n.sleep(ctx, room); err != nil {
			return err
		}
		s.mu.Lock()
	}
}

// publish queues a message, or returns what to wait for. The caller holds the lock.
func (s *sender) publish(topic string, payload []byte) (room <-chan struct{}, err error) {
	if len(payload) > MaxPayload {
		return nil, tooLarge(payload, MaxPayload)
	}
	r := s.topics[topic]
	if r == nil {
		if r, err = s.routeTopic(topic); err != nil {
			return nil, err
		}
	}
	if s.put(r, laneBulk, nil, payload) {
		return nil, nil
	}
	return s.room.Next(), nil
}

func (s *sender) routeTopic(topic string) (*route, error) {
	if s.closed {
		return nil, ErrClosed
	}
	if err := checkName(topic); err != nil {
		return nil, err
	}
	r := s.route(topic, laneBulk, s.view.Subscribers(topic))
	s.topics[topic] = r
	return r, nil
}

func (s *sender) route(topic string, lane int, receivers []string) *route {
	if len(s.topics)+len(s.directs) >= maxCached {
		s.forget()
	}
	var r *route
	for _, tree := range s.view.Trees(receivers) {
		key := pathKey{lane, wire.Route{Trail: []string{s.view.Self}, Tree: tree}.Encode()}
		if s.paths[key] == nil {
			s.paths[key] = &wire.Entry{Text: key.route}
		}
		r = &route{link: s.links[tree.ID], path: s.paths[key], topic: wire.Entry{Text: topic}, next: r}
	}
	if r == nil {
		return &route{topic: wire.Entry{Text: topic}}
	}
	if r.link != nil && r.next == nil {
		r.sole = &r.link.lanes[lane].open
	}
	return r
}

// put adds a message to the open batch of each link of a route. It returns
// false, and has done nothing, if all of them are full.
func (s *sender) put(r *route, which int, head, payload []byte) bool {
	links, full, size := 0, 0, len(head)+len(payload)
	for t := r; t != nil && t.link != nil; t = t.next {
		links++
		lane := &t.link.lanes[which]
		if lane.bytes >= s.limit {
			full++
			continue
		}
		if !lane.open.Fits(size) {
			lane.push(lane.open.Seal(laneTypes[which]))
		}
		space := lane.open.Add(t.path, &t.topic, size)
		if head != nil {
			space = space[copy(space, head):]
		}
		copy(space, payload)
		t.link.wakeWriter()
	}
	if full > 0 && full < links {
		s.counts.queueFull.Add(uint64(full))
	}
	return full == 0 || full < links
}

// direct sends a message to named nodes. It never waits: its callers resend.
func (s *sender) direct(to []string, topic string, lane int, head, payload []byte) {
	key := string(rune(lane)) + strings.Join(to, " ") + topic // which starts with a zero byte
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.directs[key]
	if r == nil {
		r = s.route(topic, lane, to)
		s.directs[key] = r
	}
	if r.link == nil {
		s.counts.noPath.Add(1)
	} else if !s.put(r, lane, head, payload) {
		s.counts.queueFull.Add(1)
	}
}

// forward queues a batch of some messages for a neighbour. It never waits,
// since that would stall all else that arrives over the same link.
func (s *sender) forward(to string, frame *wire.Buffer, messages int) {
	which := laneBulk
	if wire.Type(frame.B[0]) == wire.TypeUrgent {
		which = laneUrgent
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch l := s.links[to]; {
	case l == nil:
		s.counts.noPath.Add(uint64(messages))
		frame.Free()
	case l.lanes[which].bytes >= s.limit:
		s.counts.queueFull.Add(uint64(messages))
		frame.Free()
	default:
		s.counts.forwarded.Add(uint64(messages))
		lane := &l.lanes[which]
		lane.push(frame)
		l.wakeWriter()
	}
}

// reroute takes a new view, and the links that it was computed from.
func (s *sender) reroute(view *routing.View, links map[string]*link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view, s.links = view, links
	s.forget()
	s.room.Fire()
}

func (s *sender) forget() {
	s.latest, s.topics, s.directs, s.paths = nil, map[string]*route{}, map[string]*route{}, map[pathKey]*wire.Entry{}
}

func (s *sender) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.forget()
}
