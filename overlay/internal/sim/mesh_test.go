package sim

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// packet is an encoded advert, or a payload with its encoded route.
type packet struct {
	due     int
	advert  []byte
	route   string
	topic   string
	payload []byte
}

type pair [2]string

type node struct {
	id        string
	leaf      bool
	interests routing.Interests
	table     *routing.Table
	events    []routing.Event
	deliver   func(source, topic string, payload []byte)
}

// mesh is a network on which each link keeps order, as TCP does, and loses what
// is in flight when it is cut. One step is one tick.
type mesh struct {
	t        *testing.T
	rng      *rand.Rand
	now      int
	maxDelay int
	nodes    map[string]*node
	ids      []string
	links    map[pair][]packet // by sender and receiver

	adverts   int
	crossings []string // of payloads, as "A>B"
	delivered []string
}

func newMesh(t *testing.T, seed uint64) *mesh {
	return &mesh{t: t, rng: rand.New(rand.NewPCG(seed, 0)), nodes: map[string]*node{}, links: map[pair][]packet{}}
}

// convergedMesh builds links written as "A-B B-C".
func convergedMesh(t *testing.T, links string, leaves ...string) *mesh {
	m := newMesh(t, 1)
	for link := range strings.FieldsSeq(links) {
		a, b, _ := strings.Cut(link, "-")
		m.add(a, slices.Contains(leaves, a))
		m.add(b, slices.Contains(leaves, b))
		m.link(a, b)
	}
	m.converge()
	m.reset()
	return m
}

func (m *mesh) reset() {
	m.adverts, m.crossings, m.delivered = 0, nil, nil
	for _, n := range m.nodes {
		n.events = nil
	}
}

func (m *mesh) add(id string, leaf bool) {
	if m.nodes[id] == nil {
		m.nodes[id] = &node{id: id, leaf: leaf, table: routing.New(id, 1000, !leaf, func(*routing.Advert) {})}
		m.ids = slices.Sorted(maps.Keys(m.nodes))
	}
}

func (m *mesh) linked(a, b string) bool {
	_, up := m.links[pair{a, b}]
	return up
}

func (m *mesh) link(a, b string) {
	if a != b && !m.linked(a, b) {
		m.links[pair{a, b}], m.links[pair{b, a}] = nil, nil
		m.nodes[a].table.LinkUp(b)
		m.nodes[b].table.LinkUp(a)
		m.flush(m.nodes[a])
		m.flush(m.nodes[b])
	}
}

func (m *mesh) cut(a, b string) {
	if m.linked(a, b) {
		delete(m.links, pair{a, b})
		delete(m.links, pair{b, a})
		m.nodes[a].table.LinkDown(b, routing.Lost, "cut")
		m.nodes[b].table.LinkDown(a, routing.Lost, "cut")
		m.flush(m.nodes[a])
		m.flush(m.nodes[b])
	}
}

func (m *mesh) neighbours(id string) []string {
	return slices.DeleteFunc(slices.Clone(m.ids), func(peer string) bool { return !m.linked(id, peer) })
}

// restart gives a node an empty table, and links it up again.
func (m *mesh) restart(id string, incarnation uint64, prefixes ...string) {
	n, peers := m.nodes[id], m.neighbours(id)
	for _, peer := range peers {
		m.cut(id, peer)
	}
	n.table = routing.New(id, incarnation, !n.leaf, func(*routing.Advert) {})
	m.subscribe(id, prefixes...)
	for _, peer := range peers {
		m.link(id, peer)
	}
}

func (m *mesh) subscribe(id string, prefixes ...string) {
	n := m.nodes[id]
	n.interests = routing.Interests{Filter: routing.NewFilter(prefixes...)}
	n.table.SetInterests(n.interests)
	m.flush(n)
}

func (m *mesh) put(from, to string, p packet) {
	if m.linked(from, to) {
		p.due = m.now + m.rng.IntN(m.maxDelay+1)
		m.links[pair{from, to}] = append(m.links[pair{from, to}], p)
	}
}

func (m *mesh) flush(n *node) {
	out := n.table.Flush()
	n.events = append(n.events, out.Events...)
	for _, peer := range slices.Sorted(maps.Keys(out.Sends)) {
		for _, a := range out.Sends[peer] {
			m.adverts++
			m.put(n.id, peer, packet{advert: a.Append(nil)})
		}
	}
}

func (m *mesh) send(from string, to []string, topic string, payload []byte) {
	for _, tree := range m.nodes[from].table.View().Trees(to) {
		m.put(from, tree.ID, packet{route: wire.Route{Trail: []string{from}, Tree: tree}.Encode(), topic: topic, payload: payload})
	}
}

func (m *mesh) publish(from, topic string) {
	m.send(from, m.nodes[from].table.View().Subscribers(topic), topic, nil)
	m.converge()
	slices.Sort(m.delivered)
}

func (m *mesh) receive(from string, n *node, p packet) {
	if p.advert != nil {
		adverts, err := routing.ParseAdverts(p.advert)
		if err != nil || !n.table.Receive(from, adverts[0]) {
			m.t.Fatalf("%s refused an advert: %v", n.id, err)
		}
		return
	}
	// This also fails for a route that passes a node twice, or passes through a leaf.
	route, err := wire.ParseRoute([]byte(p.route), n.id, wire.Hello{ID: from, Forwards: !m.nodes[from].leaf})
	if err != nil {
		m.t.Fatalf("%s refused a route: %v", n.id, err)
	}
	m.crossings = append(m.crossings, from+">"+n.id)
	if route.Tree.Receiver {
		m.delivered = append(m.delivered, n.id)
		if n.deliver != nil {
			n.deliver(route.Trail[0], p.topic, p.payload)
		}
	}
	for _, hop := range route.Onward() {
		p.route = hop.Route
		m.put(n.id, hop.To, p)
	}
}

// step reports whether anything is still in flight.
func (m *mesh) step() (busy bool) {
	m.now++
	for _, id := range m.ids {
		n := m.nodes[id]
		n.table.Tick()
		for _, from := range n.table.View().Nodes[id].Links {
			for link := (pair{from, id}); len(m.links[link]) > 0 && m.links[link][0].due <= m.now; {
				p := m.links[link][0]
				m.links[link] = m.links[link][1:]
				m.receive(from, n, p)
			}
		}
		m.flush(n)
	}
	for _, packets := range m.links {
		busy = busy || len(packets) > 0
	}
	return busy
}

func (m *mesh) converge() {
	m.t.Helper()
	for quiet, steps := 0, 0; quiet < 2; steps++ {
		if quiet++; m.step() {
			quiet = 0
		}
		if steps > 1000 {
			m.t.Fatal("the flood does not end")
		}
	}
}

func (m *mesh) path(from, to string) string {
	if n := m.nodes[from].table.View().Nodes[to]; n != nil {
		return strings.Join(n.Path, " ")
	}
	return "none"
}

func (m *mesh) count(at string, kind routing.EventKind, about string) (n int) {
	for _, e := range m.nodes[at].events {
		if e.Kind == kind && (about == "" || e.Node == about) {
			n++
		}
	}
	return n
}

// checkRoutes compares every table with distances that are worked out from the true links.
func (m *mesh) checkRoutes() {
	m.t.Helper()
	for _, from := range m.ids {
		distance := map[string]int{from: 0}
		for changed := true; changed; {
			changed = false
			for link := range m.links {
				d, reached := distance[link[0]]
				if old, known := distance[link[1]]; reached && (d == 0 || !m.nodes[link[0]].leaf) && (!known || d+1 < old) {
					distance[link[1]], changed = d+1, true
				}
			}
		}
		view := m.nodes[from].table.View()
		if len(view.Nodes) != len(distance) {
			m.t.Fatalf("%s reaches %v, want %v", from, view.Order, slices.Sorted(maps.Keys(distance)))
		}
		for to, d := range distance {
			n := view.Nodes[to]
			if n == nil || len(n.Path) != d || !slices.Equal(n.Filter, m.nodes[to].interests.Filter) {
				m.t.Fatalf("%s sees %s as %+v, want distance %d and filter %v", from, to, n, d, m.nodes[to].interests.Filter)
			}
			for i, at := 0, from; i < d; i, at = i+1, n.Path[i] {
				if !m.linked(at, n.Path[i]) {
					m.t.Fatalf("%s's path %v uses a dead link", from, n.Path)
				}
			}
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
