package stage

import (
	"sync"
	"time"

	"github.com/weirflow/weir/internal/notify"
)

// Membership is what the registry has decided about this process's place in the workers' group.
type Membership struct {
	Slot           string        // the worker's static Kafka group identity; empty without a registry
	SessionTimeout time.Duration // how long Kafka keeps the slot's partitions for a silent worker
	Paused         string        // why the process must take no partitions; empty if it may
}

// Control passes the registry's decisions to the worker.
type Control struct {
	mu      sync.Mutex
	state   Membership
	changed notify.Signal
}

// SetSlot gives the process its slot. The timeout should outlast the lease, so
// that the registry, not Kafka, decides when a worker is gone.
func (c *Control) SetSlot(slot string, timeout time.Duration) {
	c.update(func(s *Membership) { s.Slot, s.SessionTimeout = slot, timeout })
}

// Pause makes the worker hand its partitions over and leave the group.
func (c *Control) Pause(reason string) { c.update(func(s *Membership) { s.Paused = reason }) }

// Resume undoes Pause.
func (c *Control) Resume() { c.Pause("") }

// State returns the decisions in force, and a channel that closes when they change.
func (c *Control) State() (Membership, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state, c.changed.Next()
}

func (c *Control) update(change func(*Membership)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.state
	change(&c.state)
	if c.state != before {
		c.changed.Fire()
	}
}
