// Package routing keeps a node's table of paths. It does no I/O: links, adverts
// and ticks go in, and Flush returns what to send.
//
// Each node floods two adverts, its links and its interests. A node passes each
// version on once, so an advert costs at most two messages a link. Every node
// works out its own paths from the adverts that it holds. A link counts only
// while the newest adverts of both ends name it, so no late advert can revive
// a path that either end has revoked.
package routing

import (
	"maps"
	"slices"
)

// forgetTicks is how long the adverts of an unreachable node are kept.
const forgetTicks = 600

// EventKind says what happened to a node.
type EventKind string

// The kinds of event.
const (
	Discovered  EventKind = "discovered"
	Unreachable EventKind = "unreachable"
	Added       EventKind = "added"
	Removed     EventKind = "removed"
	Lost        EventKind = "lost"
)

// Event is a change in what the node can reach.
type Event struct {
	Kind   EventKind
	Node   string
	Reason string
}

// Output is the work that a table leaves to its owner.
type Output struct {
	Sends  map[string][]*Advert // by neighbour
	Events []Event
	// Contested is set if the mesh holds a newer advert under this node's id:
	// its clock went back over a restart, or another node has the same id.
	Contested bool
}

// record is what is known of one node.
type record struct {
	adverts [kinds]*Advert
	fresh   [kinds]bool   // not yet passed on
	from    [kinds]string // the neighbour that has it already
	away    int           // ticks without a path
}

// Table is one node's routing state.
type Table struct {
	self      string
	forwards  bool
	sign      func(*Advert)
	version   Version
	links     map[string]bool // true until the neighbour has been sent the table
	interests Interests
	records   map[string]*record
	view      *View

	due       [kinds]bool // own adverts that are out of date
	announced [kinds]bool // in this tick; further changes merge until the next
	dirty     bool
	out       Output
}

// New makes the table of a node with no links. Sign completes each of its own adverts.
func New(self string, incarnation uint64, forwards bool, sign func(*Advert)) *Table {
	t := &Table{
		self: self, forwards: forwards, sign: sign, version: Version{Incarnation: incarnation},
		links: map[string]bool{}, records: map[string]*record{self: {}},
		view: &View{}, due: [kinds]bool{true, true},
	}
	t.Flush()
	t.announced = [kinds]bool{}
	return t
}

// View returns the paths as of the last Flush. It is a new value after each change.
func (t *Table) View() *View { return t.view }

// LinkUp adds a neighbour.
func (t *Table) LinkUp(id string) {
	t.links[id] = true
	t.due[KindLinks], t.dirty = true, true
	t.out.Events = append(t.out.Events, Event{Kind: Added, Node: id})
}

// LinkDown revokes the link to a neighbour. How is Removed or Lost.
func (t *Table) LinkDown(id string, how EventKind, reason string) {
	delete(t.links, id)
	t.due[KindLinks], t.dirty = true, true
	t.out.Events = append(t.out.Events, Event{how, id, reason})
}

// SetInterests replaces the node's interests. They may shrink.
func (t *Table) SetInterests(i Interests) {
	if !i.equal(t.interests) {
		t.interests, t.due[KindInterests] = i, true
	}
}

// Announce makes the node's own adverts again.
func (t *Table) Announce() { t.due = [kinds]bool{true, true} }

// Resend sends a neighbour the whole table again, as if it were new.
func (t *Table) Resend(id string) {
	if _, linked := t.links[id]; linked {
		t.links[id], t.dirty = true, true
	}
}

// Forget drops another node's adverts, and so every path through it.
func (t *Table) Forget(id string) {
	delete(t.records, id)
	t.dirty = true
}

// IsNewer reports whether an advert is newer than the one that the table holds.
func (t *Table) IsNewer(a *Advert) bool {
	rec := t.records[a.Origin]
	return rec == nil || rec.adverts[a.Kind] == nil || a.Version.Compare(rec.adverts[a.Kind].Version) > 0
}

// Latest returns a node's newest advert of either kind, or nil.
func (t *Table) Latest(id string) (latest *Advert) {
	if rec := t.records[id]; rec != nil {
		for _, a := range rec.adverts {
			if a != nil && (latest == nil || a.Version.Compare(latest.Version) > 0) {
				latest = a
			}
		}
	}
	return latest
}

// Receive takes an advert from a neighbour. It returns false if the table is full.
func (t *Table) Receive(from string, a *Advert) bool {
	rec := t.records[a.Origin]
	if rec == nil {
		if len(t.records) >= MaxNodes && !t.evict() {
			return false
		}
		rec = &record{}
		t.records[a.Origin] = rec
	}
	held := rec.adverts[a.Kind]
	switch {
	case held != nil && a.Version.Compare(held.Version) <= 0:
		// If the origin's clock went back, send it the newer advert, so that it can raise its incarnation.
		if a.Version.Incarnation < held.Version.Incarnation && (t.forwards || a.Origin == from) {
			t.send(from, held)
		}
	case a.Origin == t.self:
		t.version.Incarnation = max(t.version.Incarnation, a.Version.Incarnation+1)
		t.due, t.out.Contested = [kinds]bool{true, true}, true
	default:
		rec.adverts[a.Kind], rec.fresh[a.Kind], rec.from[a.Kind] = a, true, from
		t.dirty = true
	}
	return true
}

// evict forgets the node that has been unreachable for longest.
func (t *Table) evict() bool {
	oldest, away := "", 0
	for id, rec := range t.records {
		if rec.away > away {
			oldest, away = id, rec.away
		}
	}
	delete(t.records, oldest)
	return away > 0
}

// Tick advances time by one step.
func (t *Table) Tick() {
	t.announced = [kinds]bool{}
	for id, rec := range t.records {
		if t.view.Nodes[id] != nil {
			continue
		}
		rec.from = [kinds]string{} // that neighbour forgets too
		if rec.away++; rec.away > forgetTicks {
			delete(t.records, id)
		}
	}
}

// Flush brings the view up to date and returns the work since the last call.
func (t *Table) Flush() Output {
	t.announce()
	if t.dirty {
		t.dirty = false
		before := t.view
		t.view = t.compute()
		t.compare(before)
		t.flood(before)
	}
	out := t.out
	t.out = Output{}
	return out
}

func (t *Table) announce() {
	own := t.records[t.self]
	for kind := range kinds {
		if !t.due[kind] || t.announced[kind] {
			continue
		}
		t.version.Clock++
		a := &Advert{Origin: t.self, Version: t.version, Kind: kind}
		if kind == KindLinks {
			a.Forwards, a.Links = t.forwards, slices.Sorted(maps.Keys(t.links))
		} else {
			a.Interests = t.interests
		}
		t.sign(a)
		own.adverts[kind], own.fresh[kind] = a, true
		t.due[kind], t.announced[kind], t.dirty = false, true, true
	}
}

func (t *Table) compute() *View {
	v := &View{Self: t.self, Nodes: map[string]*Node{}}
	v.Order = walk(t.self, "", func(id string) *Node {
		if v.Nodes[id] == nil {
			v.Nodes[id] = t.node(id)
		}
		return v.Nodes[id]
	}, func(n *Node, path []string) { n.Path = path })
	return v
}

// node describes a node by its adverts, keeping the links that both ends name.
func (t *Table) node(id string) *Node {
	n := &Node{ID: id}
	if rec := t.records[id]; rec != nil {
		if a := rec.adverts[KindInterests]; a != nil {
			n.Interests, n.Known = a.Interests, rec.adverts[KindLinks] != nil
		}
		if a := rec.adverts[KindLinks]; a != nil {
			n.Forwards, n.Version = a.Forwards, a.Version
			n.Links = slices.DeleteFunc(slices.Clone(a.Links), func(peer string) bool { return !t.names(peer, id) })
		}
	}
	if id == t.self { // its own links need no advert to confirm them
		n.Links = slices.Sorted(maps.Keys(t.links))
	}
	return n
}

// names reports whether a node claims a link to peer.
func (t *Table) names(id, peer string) bool {
	if id == t.self {
		_, linked := t.links[peer]
		return linked
	}
	rec := t.records[id]
	if rec == nil || rec.adverts[KindLinks] == nil {
		return false
	}
	_, found := slices.BinarySearch(rec.adverts[KindLinks].Links, peer)
	return found
}

// compare reports the nodes that came and went since the view before.
func (t *Table) compare(before *View) {
	var found []Event
	for _, id := range t.view.Order[1:] {
		if before.Nodes[id] != nil {
			continue
		}
		found = append(found, Event{Kind: Discovered, Node: id})
		if rec := t.records[id]; rec != nil { // neighbours may have forgotten it
			rec.fresh, rec.away = [kinds]bool{true, true}, 0
		}
	}
	t.out.Events = append(found, t.out.Events...)
	for _, id := range before.Order {
		if t.view.Nodes[id] == nil {
			t.out.Events = append(t.out.Events, Event{Kind: Unreachable, Node: id})
		}
	}
}

// flood passes on fresh adverts, and all adverts to a new neighbour. A new neighbour is not
// sent those of unreachable nodes, or they would circulate for ever. The nearest nodes' go
// last, so a neighbour that has this node's adverts also has the rest.
func (t *Table) flood(before *View) {
	for _, id := range before.Order {
		if t.view.Nodes[id] == nil {
			t.pass(id, false)
		}
	}
	for _, id := range slices.Backward(t.view.Order) {
		t.pass(id, true)
	}
	for peer := range t.links {
		t.links[peer] = false
	}
}

func (t *Table) pass(id string, reachable bool) {
	rec := t.records[id]
	if rec == nil {
		return
	}
	for kind, a := range rec.adverts {
		if a == nil {
			continue
		}
		for peer, isNew := range t.links {
			wanted := isNew && reachable || rec.fresh[kind] && peer != rec.from[kind]
			if wanted && (t.forwards || id == t.self || id == peer) {
				t.send(peer, a)
			}
		}
		rec.fresh[kind], rec.from[kind] = false, ""
	}
}

func (t *Table) send(to string, a *Advert) {
	if t.out.Sends == nil {
		t.out.Sends = map[string][]*Advert{}
	}
	t.out.Sends[to] = append(t.out.Sends[to], a)
}
