package overlay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// maxCachedRoutes bounds the encoded size of the routes that a link remembers.
const maxCachedRoutes = 1 << 20

// Message is what a subscriber receives.
type Message struct {
	Source  string // the publisher's id, which the nodes on the path could have altered
	Topic   string
	Payload []byte // valid only until the handler returns
}

type subscription struct {
	prefix string
	handle func(Message)
}

// Subscribe calls handle with each message whose topic starts with the prefix.
// Handle runs on the goroutine that reads a link, so calls for different links
// overlap, and all that a link brings waits while it runs. A batch that is being
// delivered can still reach it after unsubscribe has returned.
func (n *Node) Subscribe(prefix string, handle func(Message)) (unsubscribe func(), err error) {
	if err := checkName(prefix); err != nil {
		return nil, err
	}
	s := &subscription{prefix, handle}
	remove := func() {
		n.handlers.Store(new(slices.DeleteFunc(slices.Clone(*n.handlers.Load()), func(t *subscription) bool { return t == s })))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers.Store(new(append(slices.Clip(*n.handlers.Load()), s)))
	if err := n.advertise(); err != nil {
		remove()
		return nil, err
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		remove()
		_ = n.advertise() // fails only if s covered too many longer prefixes; s then stays advertised
	}, nil
}

// step is what this node does with the messages of one path.
type step struct {
	source  string
	deliver bool
	onward  []wire.Hop
}

// binding is a topic and what handles it here.
type binding struct {
	topic  string
	handle func(Message)
}

// receiver reads one link. Paths and topics are resolved once for each batch,
// through caches, so that a message costs no lookup and no allocation.
type receiver struct {
	*link
	compressor compressor
	batch      wire.Batch
	steps      []*step   // of the batch
	bindings   []binding // of the batch
	routes     []string  // of the batch, for one neighbour
	neighbours []string  // of the batch

	knownPaths  map[string]*step
	knownBytes  int
	knownTopics map[string]binding
	handlers    *[]*subscription // that knownTopics was made from
}

func (r *receiver) run() error {
	for {
		frame, err := r.readFrame(wire.MaxBody)
		if err == nil && wire.Type(frame.B[0])&wire.Compressed != 0 {
			frame, err = r.compressor.expand(frame)
		}
		if err == nil {
			err = r.take(frame)
		}
		if err != nil {
			return err
		}
	}
}

func (r *receiver) take(frame *wire.Buffer) error {
	t := wire.Type(frame.B[0])
	if t == wire.TypeBatch || t == wire.TypeUrgent {
		if observe := r.node.config.OnBatch; observe != nil {
			defer func(start time.Time) { observe(time.Since(start)) }(time.Now())
		}
		return r.route(frame)
	}
	defer frame.Free()
	switch body := frame.B[wire.HeaderLen:]; t {
	case wire.TypeHeartbeat:
		return nil
	case wire.TypeAdverts:
		return r.learn(body)
	case wire.TypeCertificate:
		return r.receiveCertificate(body)
	case wire.TypeResync:
		r.node.mu.Lock()
		defer r.node.mu.Unlock()
		r.node.table.Resend(r.peer.ID) // the next tick sends them
		return nil
	case wire.TypeDrop:
		return wire.ParseDrop(body)
	default:
		return fmt.Errorf("%w: a frame of type %d", codec.ErrMalformed, t)
	}
}

func (r *receiver) learn(body []byte) error {
	adverts, err := routing.ParseAdverts(body)
	if err != nil {
		return err
	}
	n := r.node
	for _, a := range adverts {
		if !r.peer.Forwards && a.Origin != r.peer.ID && a.Origin != n.ID() {
			return fmt.Errorf("%w: %s does not forward, but sent an advert of %s", wire.ErrForged, r.peer.ID, a.Origin)
		}
	}
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.applyRouting()
	}()
	for _, a := range adverts {
		if !n.learn(r.peer.ID, a) {
			return fmt.Errorf("%w: the mesh would have more than %d nodes", codec.ErrMalformed, routing.MaxNodes)
		}
	}
	return nil
}

// route checks a whole batch, then delivers and forwards it.
func (r *receiver) route(frame *wire.Buffer) error {
	if err := r.batch.Parse(frame.B); err != nil {
		return err
	}
	r.steps, r.neighbours = r.steps[:0], r.neighbours[:0]
	deliver := false
	for _, path := range r.batch.Paths {
		s, err := r.step(path)
		if err != nil {
			return err
		}
		r.steps, deliver = append(r.steps, s), deliver || s.deliver
		for _, hop := range s.onward {
			if !slices.Contains(r.neighbours, hop.To) {
				r.neighbours = append(r.neighbours, hop.To)
			}
		}
	}
	if deliver {
		r.deliver()
	}
	r.forward(frame)
	return nil
}

func (r *receiver) step(path []byte) (*step, error) {
	if s := r.knownPaths[string(path)]; s != nil {
		return s, nil
	}
	route, err := wire.ParseRoute(path, r.node.ID(), r.peer)
	if err != nil {
		return nil, err
	}
	if r.knownPaths == nil || r.knownBytes > maxCachedRoutes {
		r.knownPaths, r.knownBytes = map[string]*step{}, 0
	}
	s := &step{route.Trail[0], route.Tree.Receiver, route.Onward()}
	r.knownPaths[string(path)] = s
	r.knownBytes += len(path)
	return s, nil
}

func (r *receiver) deliver() {
	if handlers := r.node.handlers.Load(); handlers != r.handlers || len(r.knownTopics) > maxCached {
		r.handlers, r.knownTopics = handlers, map[string]binding{}
	}
	bindings := r.bindings[:0]
	for topics := r.batch.Topics; len(topics) > 0; {
		topic, rest := wire.NextTopic(topics)
		b, known := r.knownTopics[string(topic)]
		if !known {
			b = r.bind(string(topic))
		}
		bindings, topics = append(bindings, b), rest
	}
	r.bindings = bindings
	for _, run := range r.batch.Runs {
		s := r.steps[run.Path]
		if !s.deliver {
			continue
		}
		r.node.counts.delivered.Add(uint64(run.Count))
		deliverRun(s.source, run.Records, bindings)
	}
}

// deliverRun stands alone so that each call of a handler has few registers to restore.
//
//go:noinline
func deliverRun(source string, records []byte, bindings []binding) {
	m := Message{Source: source} // a new one for each record would be zeroed first
	for at := 0; at < len(records); {
		topic, payload, next := wire.RecordAt(records, at)
		b := &bindings[topic]
		m.Topic, m.Payload, at = b.topic, payload, next
		b.handle(m)
	}
}

func (r *receiver) bind(topic string) binding {
	var matches []func(Message)
	for _, s := range *r.handlers {
		if strings.HasPrefix(topic, s.prefix) {
			matches = append(matches, s.handle)
		}
	}
	b := binding{topic, func(m Message) {
		for _, handle := range matches {
			handle(m)
		}
	}}
	if strings.HasPrefix(topic, "\x00") {
		b.handle = r.node.dispatch
	} else if len(matches) == 1 {
		b.handle = matches[0]
	}
	r.knownTopics[topic] = b
	return b
}

// forward gives each next hop the runs that go its way. The last one gets the
// frame itself, if all of it goes there.
func (r *receiver) forward(frame *wire.Buffer) {
	for i, to := range r.neighbours {
		r.routes = r.routes[:0]
		for _, s := range r.steps {
			route := ""
			if j := slices.IndexFunc(s.onward, func(h wire.Hop) bool { return h.To == to }); j >= 0 {
				route = s.onward[j].Route
			}
			r.routes = append(r.routes, route)
		}
		messages := 0
		for _, run := range r.batch.Runs {
			if r.routes[run.Path] != "" {
				messages += run.Count
			}
		}
		switch {
		case r.node.config.Leaf: // the sender does not know yet that this node forwards nothing
			r.node.counts.noPath.Add(uint64(messages))
		case i == len(r.neighbours)-1 && !slices.Contains(r.routes, ""):
			frame.B = r.batch.Reroute(r.routes)
			r.node.out.forward(to, frame, messages)
			return
		default:
			r.node.out.forward(to, r.batch.Split(r.routes), messages)
		}
	}
	frame.Free()
}
