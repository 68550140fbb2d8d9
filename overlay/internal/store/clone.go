package store

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/codec"
)

// Clone is a copy that follows a master. It keeps its data while it has none.
type Clone struct {
	Replica
	self, master string
	nonce        uint64
	rng          *rand.Rand
	ready        bool // it has had a whole snapshot

	// These last for one attachment.
	updates  *channel.Consumer
	writes   *channel.Producer
	writer   *channel.Session  // the master, once it has joined writes
	snapshot map[string]Change // nil once it is whole
	sent     []uint64          // writes without a verdict
}

// NewClone makes a clone with no master. The nonce must be greater than any
// that an earlier clone on this node reached; the time in nanoseconds is.
func NewClone(self string, nonce uint64, rng *rand.Rand) *Clone {
	return &Clone{Replica: Replica{entries: map[string]Change{}}, self: self, nonce: nonce, rng: rng}
}

// Follow names the master.
func (c *Clone) Follow(master string) {
	if master != c.master {
		c.master = master
		c.attach()
	}
}

func (c *Clone) attach() {
	for _, id := range c.sent {
		c.answer(id, ErrUncertain)
	}
	c.Leave()
	c.nonce++
	c.updates = channel.NewConsumer(c.self, c.master, c.nonce, window, nil)
	c.writes = channel.NewProducer(window, c.rng)
	c.writer, c.snapshot, c.sent = nil, map[string]Change{}, nil
}

// Leave tells the master that this attachment is over.
func (c *Clone) Leave() {
	if c.updates != nil {
		c.updates.Leave()
		c.out.Sends = append(c.out.Sends, c.updates.Drain()...)
	}
}

// Ready reports whether the clone has ever had a whole snapshot.
func (c *Clone) Ready() bool { return c.ready }

// Idle reports whether it is attached, has no gap, and its writes have verdicts.
func (c *Clone) Idle() bool {
	return c.updates != nil && c.snapshot == nil && c.updates.Idle() && len(c.queue)+len(c.sent) == 0
}

// Receive takes the master's message.
func (c *Clone) Receive(from string, msg channel.Message) {
	if from != c.master {
		return
	}
	if msg.Kind.FromConsumer() {
		if msg.Kind != channel.Join || msg.Nonce == c.updates.Offset() {
			if session := c.writes.Receive(from, msg); session != nil {
				c.writer = session
			}
		}
		return
	}
	c.updates.Receive(msg)
	for _, event := range c.updates.Take() {
		if c.event(event) != nil {
			c.updates.Leave() // the next tick attaches again
			return
		}
	}
	c.updates.Ack()
}

func (c *Clone) event(event []byte) error {
	r := codec.NewReader(event)
	switch r.UpTo("event type", eventVerdict) {
	case eventChanges:
		var changes []Change
		for r.Len() > 0 {
			changes = append(changes, readChange(&r))
		}
		if err := r.Close(); err != nil {
			return err
		}
		for _, change := range changes {
			if c.snapshot != nil {
				c.snapshot[change.Key] = change
			} else {
				c.apply(change)
			}
		}
	case eventSnapshotEnd:
		if c.snapshot != nil {
			c.applySnapshot()
		}
	case eventVerdict:
		id, code := r.Uint("write id"), r.UpTo("verdict", len(verdicts)-1)
		if r.Close() == nil && len(c.sent) > 0 && c.sent[0] == id {
			c.sent = c.sent[1:]
			c.answer(id, verdicts[code])
		}
	}
	return r.Close()
}

// applySnapshot replaces the data with the snapshot, and reports the difference.
func (c *Clone) applySnapshot() {
	for _, key := range c.Keys() {
		if _, kept := c.snapshot[key]; !kept {
			c.apply(Change{Kind: Erased, Key: key})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.snapshot)) {
		entry := c.snapshot[key]
		old, found := c.entries[key]
		if found {
			entry.Kind = Updated
		}
		if !found || !old.Value.Equal(entry.Value) || !old.Expires.Equal(entry.Expires) {
			c.apply(entry)
		}
	}
	c.snapshot, c.ready = nil, true
}

// Tick advances time by one step.
func (c *Clone) Tick() {
	if c.updates == nil {
		return
	}
	c.updates.Tick()
	c.writes.Tick()
	if c.updates.Broken() || c.writer != nil && c.writer.Gone() {
		c.attach()
	}
}

// Drain passes on the writes that the window admits, and returns the work since the last call.
func (c *Clone) Drain() Output {
	if c.updates == nil {
		return c.drain()
	}
	for ; len(c.queue) > 0 && c.writer != nil && c.writer.Room() > 0; c.queue = c.queue[1:] {
		c.sent = append(c.sent, c.queue[0].ID)
		c.writes.Send(c.queue[0].append(nil), c.writer)
	}
	return c.drain(c.updates.Drain(), c.writes.Drain())
}
