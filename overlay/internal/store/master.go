package store

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/codec"
)

// maxLag is how many bytes of changes a clone may fall behind, beyond its
// snapshot, before it is dropped and has to take a new one.
const maxLag = 64 << 20

// attachment is a master's record of one clone.
type attachment struct {
	updates *channel.Session
	writes  *channel.Consumer
	limit   int // of its backlog
}

// Master is the copy that decides. Writes take two steps, Plan and Commit, so
// that its owner can save the changes between them.
type Master struct {
	Replica
	// MayWrite says whether a clone may. Nil allows all.
	MayWrite func(id string) bool

	self     string
	updates  *channel.Producer
	clones   map[string]*attachment
	size     int
	deadline time.Time // no key expires before this; zero if none will
}

// NewMaster makes a master from the changes that a backend has kept.
func NewMaster(self string, saved []Change, rng *rand.Rand) *Master {
	m := &Master{self: self, updates: channel.NewProducer(window, rng), clones: map[string]*attachment{}}
	m.entries = map[string]Change{}
	for _, c := range saved {
		m.apply(c)
	}
	for _, entry := range m.entries {
		m.size += entry.size()
		m.watch(entry.Expires)
	}
	m.out = Output{}
	return m
}

func (m *Master) watch(expires time.Time) {
	if !expires.IsZero() && (m.deadline.IsZero() || expires.Before(m.deadline)) {
		m.deadline = expires
	}
}

// Receive takes a clone's message.
func (m *Master) Receive(from string, msg channel.Message) {
	if !msg.Kind.FromConsumer() {
		if clone := m.clones[from]; clone != nil {
			clone.writes.Receive(msg)
		}
		return
	}
	session := m.updates.Receive(from, msg)
	if session == nil {
		return
	}
	m.publish(m.Snapshot(), session)
	m.updates.Send([]byte{eventSnapshotEnd}, session)
	// Using the offset as the nonce ties the two channels to one attachment.
	writes := channel.NewConsumer(m.self, from, session.Offset, window, nil)
	m.clones[from] = &attachment{session, writes, session.Backlog() + maxLag}
}

func (m *Master) publish(changes []Change, to ...*channel.Session) {
	for len(changes) > 0 && len(to) > 0 {
		event := []byte{eventChanges}
		for ; len(changes) > 0 && len(event) < chunkSize; changes = changes[1:] {
			event = changes[0].Append(event)
		}
		m.updates.Send(event, to...)
	}
}

func (m *Master) attachments() []*attachment {
	var list []*attachment
	for _, id := range slices.Sorted(maps.Keys(m.clones)) {
		list = append(list, m.clones[id])
	}
	return list
}

// Tick advances time by one step.
func (m *Master) Tick() {
	for _, clone := range m.attachments() {
		clone.writes.Tick()
		if clone.updates.Gone() || clone.writes.Broken() || clone.updates.Backlog() > clone.limit {
			m.updates.Drop(clone.updates)
			delete(m.clones, clone.updates.ID)
		}
	}
	m.updates.Tick()
}

// Ready is always true: a master can answer reads from the start.
func (*Master) Ready() bool { return true }

// Idle reports whether no write waits and every clone has every change.
func (m *Master) Idle() bool {
	for _, clone := range m.clones {
		if !clone.writes.Idle() {
			return false
		}
	}
	return len(m.queue) == 0 && m.updates.Idle()
}

// Drain returns the work since the last call.
func (m *Master) Drain() Output {
	sends := [][]channel.Send{m.updates.Drain()}
	for _, clone := range m.attachments() {
		sends = append(sends, clone.writes.Drain())
	}
	return m.drain(sends...)
}

// Plan is the effect of some writes, worked out but not yet visible.
type Plan struct {
	Changes []Change
	Writes  []Outcome // final after Commit

	base   map[string]Change
	staged map[string]Change
	size   int
}

// Outcome is a write, who made it, and how it ended.
type Outcome struct {
	Write
	Writer string
	Err    error

	clone *attachment // nil for a local write
}

// Plan takes all waiting writes and due expiries. It returns nil if there are
// none. Otherwise the owner must call Commit before it plans again.
func (m *Master) Plan(now time.Time) *Plan {
	p := &Plan{base: m.entries, staged: map[string]Change{}, size: m.size}
	m.expire(p, now)
	for _, w := range m.queue {
		p.Writes = append(p.Writes, Outcome{w, m.self, p.write(w, now), nil})
	}
	m.queue = nil
	for _, clone := range m.attachments() {
		for _, event := range clone.writes.Take() {
			w, err := parseWrite(event)
			if err != nil {
				m.updates.Drop(clone.updates)
				break
			}
			if err = ErrDenied; m.MayWrite == nil || m.MayWrite(clone.updates.ID) {
				err = p.write(w, now)
			}
			p.Writes = append(p.Writes, Outcome{w, clone.updates.ID, err, clone})
		}
	}
	if len(p.Changes)+len(p.Writes) == 0 {
		return nil
	}
	return p
}

func (m *Master) expire(p *Plan, now time.Time) {
	if m.deadline.IsZero() || now.Before(m.deadline) {
		return
	}
	// Due keys keep the deadline in the past until a Commit has removed them.
	m.deadline = time.Time{}
	var due []string
	for key, entry := range m.entries {
		if !entry.Expires.IsZero() && !now.Before(entry.Expires) {
			due = append(due, key)
		}
		m.watch(entry.Expires)
	}
	slices.Sort(due)
	for _, key := range due {
		p.remove(key, Expired)
	}
}

// Commit makes a plan visible, or fails its writes if it could not be saved.
func (m *Master) Commit(p *Plan, saved bool) {
	if saved {
		for _, c := range p.Changes {
			m.apply(c)
			m.watch(c.Expires)
		}
		m.size = p.size
		m.publish(p.Changes, m.updates.Sessions()...)
	}
	for i := range p.Writes {
		v := &p.Writes[i]
		if !saved && !errors.Is(v.Err, ErrDenied) {
			v.Err = ErrBackend
		}
		if v.clone == nil {
			m.answer(v.ID, v.Err)
			continue
		}
		event := codec.AppendUint([]byte{eventVerdict}, v.ID)
		m.updates.Send(codec.AppendUint(event, slices.Index(verdicts, v.Err)), v.clone.updates)
		v.clone.writes.Ack()
	}
}

func (p *Plan) get(key string) (Change, bool) {
	if c, staged := p.staged[key]; staged {
		return c, !c.Removes()
	}
	c, found := p.base[key]
	return c, found
}

func (p *Plan) stage(c Change) {
	p.staged[c.Key] = c
	p.Changes = append(p.Changes, c)
}

func (p *Plan) remove(key string, how ChangeKind) {
	if old, found := p.get(key); found {
		p.size -= old.size()
		p.stage(Change{Kind: how, Key: key})
	}
}

func (p *Plan) write(w Write, now time.Time) (err error) {
	old, found := p.get(w.Key)
	c := Change{Key: w.Key, Value: w.Value}
	switch {
	case w.Op == Clear:
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(p.base)), slices.Sorted(maps.Keys(p.staged))) {
			p.remove(key, Erased)
		}
		return nil
	case w.Op == Erase, w.Op == Subtract && !found:
		p.remove(w.Key, Erased)
		return nil
	case w.Op == PutUnique && found:
		return ErrExists
	case w.Op == Add && found:
		c.Value, err = old.Value.plus(w.Value)
	case w.Op == Subtract:
		c.Value, err = old.Value.minus(w.Value)
	}
	if err != nil {
		return err
	}
	size := p.size + c.size()
	if found {
		c.Kind, size = Updated, size-old.size()
	}
	if c.Value.size() > MaxValue || size > MaxSize {
		return ErrTooLarge
	}
	if w.TTL > 0 {
		c.Expires = time.UnixMilli(now.Add(w.TTL).UnixMilli())
	}
	p.size = size
	p.stage(c)
	return nil
}
