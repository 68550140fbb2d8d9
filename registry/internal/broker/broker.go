// Package broker runs the state machine on a log.
//
// It holds two states. The committed one is what reading the log gives, on a
// leader as on a standby. The dirty one exists only on a leader: it is the
// committed state plus every change on its way to the log.
//
//   - Transactions execute on the dirty state, one after another, and their
//     changes reach the log in that order.
//   - A transaction completes when its entry is read back. Its reply, even a
//     refusal, is held until then, since it came from a state that a crash could undo.
//   - Reads use the committed state, and only while no standby can have taken over.
//   - If anything goes wrong, the dirty state is thrown away and every pending
//     reply fails. The broker leads again only through a new term.
//
// One mutex guards it all, and is never held across I/O.
package broker

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/registry/internal/journal"
	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

// Options configure a Broker. registry.ServerOptions explains them and has the defaults.
type Options struct {
	Log           journal.Log
	Name, Address string
	Limits        state.Limits
	Failover      time.Duration
	MaxInFlight   int
	MaxPending    int
	SnapshotBytes int // the least that is logged between snapshots
	Logger        *slog.Logger
	OnExpire      func(*pb.Node) // called under the lock
}

type role int

const (
	replaying role = iota // has not yet read to the end of the log
	standby
	claiming // has appended a claim, or is about to
	loading  // has the term, and waits for the load to commit
	leading
)

// Broker is one registry server, leader or standby.
type Broker struct {
	opts     Options
	self     *pb.Leader
	pending  atomic.Int64  // requests admitted
	inFlight chan struct{} // a token for each transaction in flight
	pushes   *rate.Limiter
	kick     chan struct{} // there may be something to write
	compact  chan struct{} // a snapshot is due

	mu       sync.Mutex
	role     role
	replica  *journal.Replica // holds the committed state
	dirty    *state.State     // nil unless loading or leading
	changed  notify.Signal    // fired on a change of role or state
	fault    error            // why the log cannot be read or written
	stopped  bool
	heard    time.Time // when a valid claim or entry was last read
	claimAt  time.Time // the soonest that the next claim may be made
	lease    time.Time // no standby can have taken over before this
	lapsed   bool      // the lease ran out, so nodes may have been unable to renew theirs
	pipe     pipeline
	sessions map[uint32]*session
	full     *pb.Delta // the full list, encoded
	logged   int       // bytes read since the last snapshot
	snapshot int       // that snapshot's size
}

// New returns a broker that serves once it is Run.
func New(opts Options) *Broker {
	return &Broker{
		opts:     opts,
		self:     &pb.Leader{Writer: rand.Uint64() | 1, Name: opts.Name, Address: opts.Address},
		inFlight: make(chan struct{}, opts.MaxInFlight),
		pushes:   rate.NewLimiter(rate.Every(time.Millisecond), 1),
		kick:     make(chan struct{}, 1),
		compact:  make(chan struct{}, 1),
		replica:  journal.NewReplica(),
		sessions: map[uint32]*session{},
	}
}

// Run works until ctx ends. It outlasts any failure of the log.
func (b *Broker) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { b.follow(ctx) })
	wg.Go(func() { b.snapshots(ctx) })
	b.write(ctx)
	wg.Wait()
	b.resign(context.WithoutCancel(ctx))
}

// Status is a broker's state at one moment.
type Status struct {
	Leading bool
	Leader  string
	Term    uint64
	Nodes   int
	Pending int
	Fault   error
}

// Status returns the broker's state.
func (b *Broker) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Status{
		Leading: b.current(), Leader: b.replica.Leader.GetAddress(), Term: b.replica.Term,
		Pending: int(b.pending.Load()), Fault: b.fault,
	}
	if b.replica.State != nil {
		s.Nodes = b.replica.State.ActiveCount()
	}
	return s
}

// current reports whether the committed state is certainly the newest.
func (b *Broker) current() bool { return b.role == leading && time.Now().Before(b.lease) }

// admit counts a request as pending, unless too many are waiting.
func (b *Broker) admit() error {
	if b.pending.Add(1) > int64(b.opts.MaxPending) {
		b.pending.Add(-1)
		return state.Refuse(pb.Reason_REASON_OVERLOADED, "the registry has %d requests waiting; try again", b.opts.MaxPending)
	}
	return nil
}

// lockWhen waits until the broker leads and ready holds, and returns with the
// lock. A standby refuses at once, and on any error the lock is not held.
func (b *Broker) lockWhen(ctx context.Context, ready func() bool) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.mu.Lock()
		if b.role == leading && ready() {
			return nil
		}
		changed, err := b.changed.Next(), b.refusal()
		b.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// refusal returns an error if a caller should not wait for this broker to lead.
func (b *Broker) refusal() error {
	switch {
	case b.stopped:
		return unavailable("this registry is stopping")
	case b.fault != nil:
		return unavailable("the registry's log is failing: " + b.fault.Error())
	case b.role == standby:
		return &state.Refusal{Reason: pb.Reason_REASON_UNAVAILABLE, Text: "this registry is a standby", Leader: b.replica.Leader.GetAddress()}
	}
	return nil
}

func unavailable(text string) error {
	return &state.Refusal{Reason: pb.Reason_REASON_UNAVAILABLE, Text: text}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
