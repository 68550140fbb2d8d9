package stage

import (
	"sync"
	"time"

	"github.com/weirflow/weir/internal/notify"
)

// Membership is what the registry has decided about this process.
type Membership struct {
	Slot           string        // the worker's static Kafka group identity; empty without a registry
	SessionTimeout time.Duration // how long Kafka keeps the slot's partitions for a silent worker
	Paused         string        // why the process must take no partitions; empty if it may
}

// Member passes the registry's decisions to the worker.
type Member struct {
	mu      sync.Mutex
	state   Membership
	changed notify.Signal
}

// SetSlot gives the process its slot. The timeout should outlast the lease, so
// that the registry, not Kafka, decides when a worker is gone.
func (m *Member) SetSlot(slot string, timeout time.Duration) {
	m.update(func(s *Membership) { s.Slot, s.SessionTimeout = slot, timeout })
}

// Pause makes the worker hand its partitions over and leave the group.
func (m *Member) Pause(reason string) { m.update(func(s *Membership) { s.Paused = reason }) }

// Resume undoes Pause.
func (m *Member) Resume() { m.Pause("") }

// State returns the decisions in force, and a channel that closes when they change.
func (m *Member) State() (Membership, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state, m.changed.Next()
}

func (m *Member) update(change func(*Membership)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.state
	change(&m.state)
	if m.state != before {
		m.changed.Fire()
	}
}
