package overlay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/store"
)

const (
	storeOffer = "$store/"
	readWait   = 5 * time.Second
	maxUnseen  = 1 << 20 // changes that wait for one watcher
)

// ErrNoMaster says that a clone has not reached its master.
var ErrNoMaster = errors.New("overlay: no master of the store has answered")

// The ways in which a write fails.
var (
	ErrExists    = store.ErrExists    // from PutUnique
	ErrKind      = store.ErrKind      // Add or Subtract met another type of value
	ErrTooLarge  = store.ErrTooLarge  // 1 KiB a key, 512 KiB a value, 256 MiB a store
	ErrBackend   = store.ErrBackend   // the master could not save it
	ErrDenied    = store.ErrDenied    // the master takes no writes from this site
	ErrBusy      = store.ErrBusy      // too many writes wait at this node
	ErrUncertain = store.ErrUncertain // it reached the master's channel, and no answer came
)

// replica is a master's or a clone's state machine.
type replica interface {
	Get(key string) (store.Value, bool)
	Keys() []string
	Snapshot() []store.Change
	Write(store.Write)
	Withdraw(id uint64) bool
	Receive(from string, m channel.Message)
	Tick()
	Ready() bool
	Idle() bool
	Drain() store.Output
}

// Store is the master or a clone of a key-value store. Reads are local, so a
// clone's may be stale, and they go on working while the master is unreachable.
// A write returns once the master has decided and this copy shows the result.
type Store struct {
	node     *Node
	name     string
	here     address
	there    string // the topic that the other side receives
	ctx      context.Context
	cancel   context.CancelFunc
	withdraw func()
	writer   sync.WaitGroup
	changed  notify.Signal

	mu       sync.Mutex
	machine  replica
	writes   uint64
	verdicts map[uint64]chan error
	watchers map[*[]store.Change]bool // false once one has fallen behind
}

func (n *Node) newStore(name, here, there string, machine replica) (*Store, error) {
	if err := checkName(storeOffer + name); err != nil {
		return nil, err
	}
	s := &Store{
		node: n, name: name, here: address{topic: here + name}, there: there + name, withdraw: func() {},
		machine: machine, verdicts: map[uint64]chan error{}, watchers: map[*[]store.Change]bool{},
	}
	s.ctx, s.cancel = context.WithCancel(n.ctx)
	if !n.attach(s.here, s) {
		s.cancel()
		return nil, fmt.Errorf("overlay: this node has the store %q open already", name)
	}
	return s, nil
}

// Master makes this node the master of a store. With a nil backend it lives in
// memory only. A store needs exactly one master; of several, clones follow the first by id.
func (n *Node) Master(ctx context.Context, name string, backend Backend) (s *Store, err error) {
	var saved []Change
	if backend != nil {
		if saved, err = backend.Load(ctx); err != nil {
			return nil, fmt.Errorf("loading the store %s: %w", name, err)
		}
	}
	master := store.NewMaster(n.ID(), convert(saved, Change.inner), newRand())
	master.MayWrite = func(id string) bool { return allows(n.config.AllowWriter, n.Site(id)) }
	if s, err = n.newStore(name, toMaster, toClone, master); err != nil {
		return nil, err
	}
	withdraw, err := n.declare(&n.offers, storeOffer+name)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.withdraw = withdraw
	s.writer.Go(func() { s.applyWrites(master, backend) })
	return s, nil
}

// applyWrites plans, saves and commits writes. Those that arrive during one save share the next.
func (s *Store) applyWrites(master *store.Master, backend Backend) {
	for s.ctx.Err() == nil {
		var plan *store.Plan
		if s.await(s.ctx, func() bool { plan = master.Plan(time.Now()); return plan != nil }) != nil {
			return
		}
		var err error
		if backend != nil && len(plan.Changes) > 0 {
			err = backend.Save(s.ctx, convert(plan.Changes, changeOf))
		}
		if s.ctx.Err() != nil {
			return // a save that was cut short has no verdict
		}
		s.update(func() { master.Commit(plan, err == nil) })
		s.logWrites(plan.Writes)
		if err != nil {
			s.node.config.Log.Warn("could not save a store", "store", s.name, "reason", err)
			sleepFor(s.ctx, time.Second)
		}
	}
}

// logWrites says who has changed the store, and who was not allowed to.
func (s *Store) logWrites(writes []store.Outcome) {
	log := s.node.config.Log
	for _, w := range writes {
		who := []any{"store", s.name, "operation", w.Op.String(), "key", w.Key, "site", s.node.Site(w.Writer), "node", w.Writer}
		if w.Err == nil {
			log.Info("store written", who...)
		} else if errors.Is(w.Err, ErrDenied) {
			log.Warn("refused a write to a store", who...)
		}
	}
}

// Clone keeps a copy of a store. It finds the master by itself, and attaches
// again after lost messages or a restart of the master.
func (n *Node) Clone(name string) (*Store, error) {
	s, err := n.newStore(name, toClone, toMaster, store.NewClone(n.ID(), n.nonce(), newRand()))
	if err == nil {
		s.tick()
	}
	return s, err
}

// Masters lists, by id, the reachable nodes that claim to be a store's master.
// It leaves out those that [Config.AllowMaster] refuses.
func (n *Node) Masters(name string) []string {
	return slices.DeleteFunc(n.claimants(name), func(id string) bool { return !n.mayBeMaster(id) })
}

// IgnoredMasters lists the nodes that Masters leaves out.
func (n *Node) IgnoredMasters(name string) []string {
	return slices.DeleteFunc(n.claimants(name), n.mayBeMaster)
}

func (n *Node) mayBeMaster(id string) bool {
	return id == n.ID() || allows(n.config.AllowMaster, n.Site(id))
}

func (n *Node) claimants(name string) []string {
	var masters []string
	for id, node := range n.view.Load().Nodes {
		if slices.Contains(node.Offers, storeOffer+name) {
			masters = append(masters, id)
		}
	}
	slices.Sort(masters)
	return masters
}

// update runs a step of the state machine, and does what comes of it.
func (s *Store) update(step func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step()
	out := s.machine.Drain()
	s.node.transmit(s.there, laneUrgent, out.Sends)
	for unseen, keepsUp := range s.watchers {
		if s.watchers[unseen] = keepsUp && len(*unseen) < maxUnseen; s.watchers[unseen] {
			*unseen = append(*unseen, out.Changes...)
		}
	}
	for _, v := range out.Verdicts {
		if waiter := s.verdicts[v.ID]; waiter != nil {
			waiter <- v.Err
			delete(s.verdicts, v.ID)
		}
	}
	s.changed.Fire()
}

func (s *Store) receive(from string, sites []string, m channel.Message) {
	if _, isClone := s.machine.(*store.Clone); isClone && !allows(s.node.config.AllowMaster, sites[0]) {
		return
	}
	s.update(func() { s.machine.Receive(from, m) })
}

func (s *Store) tick() {
	s.update(func() {
		if s.ctx.Err() != nil {
			return
		}
		if clone, isClone := s.machine.(*store.Clone); isClone {
			if masters := s.node.Masters(s.name); len(masters) > 0 {
				clone.Follow(masters[0])
			}
		}
		s.machine.Tick()
	})
}

// await waits until done, which runs under the lock, is true.
func (s *Store) await(ctx context.Context, done func() bool) error {
	closed := false
	err := s.node.await(ctx, &s.changed, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		closed = s.ctx.Err() != nil
		return closed || done()
	})
	if closed {
		return ErrClosed
	}
	return err
}

// read waits up to readWait for a clone's first snapshot, then looks under the lock.
func (s *Store) read(ctx context.Context, look func()) error {
	wait, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	err := s.await(wait, func() bool {
		if s.machine.Ready() {
			look()
		}
		return s.machine.Ready()
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrNoMaster
	}
	return err
}

// Get returns a key's value. Until a clone has its first snapshot, reads wait
// up to 5 s and then return [ErrNoMaster].
func (s *Store) Get(ctx context.Context, key string) (v Value, found bool, err error) {
	err = s.read(ctx, func() { v.v, found = s.machine.Get(key) })
	return v, found, err
}

// Exists reports whether the store has a key.
func (s *Store) Exists(ctx context.Context, key string) (bool, error) {
	_, found, err := s.Get(ctx, key)
	return found, err
}

// Keys lists the keys, sorted.
func (s *Store) Keys(ctx context.Context) (keys []string, err error) {
	err = s.read(ctx, func() { keys = s.machine.Keys() })
	return keys, err
}

// Put sets a key, which expires after ttl. A ttl of 0 means never, and clears
// an earlier deadline, here and in the other writes.
//
// A clone's writes wait for the master. If ctx ends first, the error is
// [ErrNoMaster] for a write that never left, and [ErrUncertain] for one that did.
func (s *Store) Put(ctx context.Context, key string, v Value, ttl time.Duration) error {
	return s.write(ctx, store.Write{Op: store.Put, Key: key, Value: v.v, TTL: ttl})
}

// PutUnique is like Put, and returns [ErrExists] if the key is there. Of several nodes, one wins.
func (s *Store) PutUnique(ctx context.Context, key string, v Value, ttl time.Duration) error {
	return s.write(ctx, store.Write{Op: store.PutUnique, Key: key, Value: v.v, TTL: ttl})
}

// Add adds to a key's value, and creates a missing key.
func (s *Store) Add(ctx context.Context, key string, v Value, ttl time.Duration) error {
	return s.write(ctx, store.Write{Op: store.Add, Key: key, Value: v.v, TTL: ttl})
}

// Subtract takes from a key's value, and does nothing to a missing key.
func (s *Store) Subtract(ctx context.Context, key string, v Value, ttl time.Duration) error {
	return s.write(ctx, store.Write{Op: store.Subtract, Key: key, Value: v.v, TTL: ttl})
}

// Erase removes a key, if it is there.
func (s *Store) Erase(ctx context.Context, key string) error {
	return s.write(ctx, store.Write{Op: store.Erase, Key: key})
}

// Clear removes every key.
func (s *Store) Clear(ctx context.Context) error { return s.write(ctx, store.Write{Op: store.Clear}) }

func (s *Store) write(ctx context.Context, w store.Write) (err error) {
	if s.ctx.Err() != nil {
		return ErrClosed
	}
	verdict := make(chan error, 1)
	s.update(func() {
		s.writes++
		w.ID, s.verdicts[s.writes] = s.writes, verdict
		s.machine.Write(w)
	})
	select {
	case err := <-verdict:
		return err
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.ctx.Done():
		err = ErrClosed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.verdicts, w.ID)
	switch {
	case len(verdict) > 0:
		return <-verdict
	case s.machine.Withdraw(w.ID):
		return fmt.Errorf("%w: %w", ErrNoMaster, err)
	default:
		return fmt.Errorf("%w: %w", ErrUncertain, err)
	}
}

// Watch calls see with the whole store, as insertions, once there is a
// snapshot. Then it calls it with the changes since the call before. It returns
// when ctx ends, see fails, or see has fallen a million changes behind.
func (s *Store) Watch(ctx context.Context, see func([]Change) error) error {
	var changes, unseen []store.Change
	defer s.update(func() { delete(s.watchers, &unseen) })
	err := s.await(ctx, func() bool {
		if s.machine.Ready() {
			changes, s.watchers[&unseen] = s.machine.Snapshot(), true
		}
		return s.machine.Ready()
	})
	for keepsUp := true; err == nil; {
		if !keepsUp {
			return fmt.Errorf("overlay: a watcher of the store %s fell too far behind", s.name)
		}
		if err := see(convert(changes, changeOf)); err != nil {
			return err
		}
		err = s.await(ctx, func() bool {
			changes, unseen, keepsUp = unseen, nil, s.watchers[&unseen]
			return len(changes) > 0
		})
	}
	return err
}

// AwaitIdle waits until a master's clones have every change, or until a clone
// is attached, has no gap, and has a verdict on each of its writes.
func (s *Store) AwaitIdle(ctx context.Context) error { return s.await(ctx, s.machine.Idle) }

// Close gives the store up.
func (s *Store) Close() {
	s.cancel()
	s.withdraw()
	s.node.detach(s.here, s)
	s.update(func() {
		if clone, isClone := s.machine.(*store.Clone); isClone {
			clone.Leave()
		}
	})
	s.writer.Wait()
}
