package broker

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

const (
	// window is the most entries on their way to the log. While they travel,
	// new transactions gather in the next, so commits grow with the load.
	window = 2
	// entryBytes closes an entry. One large change may come on top, and the sum
	// stays below Kafka's default limit of 1 MiB.
	entryBytes = 256 << 10
)

// commit is a group of transactions that share one entry.
type commit struct {
	changes []*pb.Change
	bytes   int
	sent    time.Time
	loaded  bool          // the load ends with it
	done    chan struct{} // closed when it is read back, or has failed
	err     error
}

// pipeline holds a term's commits that have not been read back, oldest first.
type pipeline struct {
	commits  []*commit
	sent     int    // how many of them are on their way
	sequence uint64 // of the last one sent
	lastSent time.Time
	changes  int // in all of them; at 0, the two states are equal
}

// add puts a change in the newest commit that is still open. With a nil change
// it only returns that commit, to wait for.
func (p *pipeline) add(change *pb.Change) *commit {
	if n := len(p.commits); n == p.sent || p.commits[n-1].bytes >= entryBytes {
		p.commits = append(p.commits, &commit{done: make(chan struct{})})
	}
	c := p.commits[len(p.commits)-1]
	if change != nil {
		c.changes = append(c.changes, change)
		c.bytes += proto.Size(change)
		p.changes++
	}
	return c
}

// next returns the entry to send now, if there is one.
func (p *pipeline) next(term uint64, now time.Time) *pb.Record {
	if p.sent == len(p.commits) || p.sent == window {
		return nil
	}
	c := p.commits[p.sent]
	p.sent++
	p.sequence++
	c.sent, p.lastSent = now, now
	return &pb.Record{Kind: &pb.Record_Entry{Entry: &pb.Entry{Term: term, Sequence: p.sequence, Changes: c.changes}}}
}

// pop takes out the oldest commit, which has been read back.
func (p *pipeline) pop() *commit {
	c := p.commits[0]
	p.commits[0] = nil
	p.commits = p.commits[1:]
	p.sent--
	p.changes -= len(c.changes)
	return c
}

// fail ends every commit, and empties the pipeline.
func (p *pipeline) fail(err error) {
	for _, c := range p.commits {
		c.err = err
		close(c.done)
	}
	*p = pipeline{}
}

// transact executes a transaction and waits for it to complete. If the transaction concerns
// only one node, about is that node's id. Otherwise it is 0.
func (b *Broker) transact(ctx context.Context, about uint32, execute func(dirty *state.State) (*pb.Change, error)) error {
	if err := b.admit(); err != nil {
		return err
	}
	defer b.pending.Add(-1)
	select {
	case b.inFlight <- struct{}{}:
		defer func() { <-b.inFlight }()
	case <-ctx.Done():
		return ctx.Err()
	}

	if err := b.lockWhen(ctx, func() bool { return true }); err != nil {
		return err
	}
	change, refusal := execute(b.dirty)
	if change == nil && b.committedAgrees(about) {
		b.mu.Unlock()
		return refusal
	}
	c := b.queue(change)
	b.mu.Unlock()

	// This does not end with ctx, or callers that give up could queue changes
	// without bound. A commit that stalls fails within twice the failover time.
	<-c.done
	if c.err != nil {
		return c.err
	}
	return refusal
}

// committedAgrees reports whether the committed state would have given the same answer
// as the dirty one, so that a transaction with no change needs no write.
func (b *Broker) committedAgrees(about uint32) bool {
	return b.current() && (b.pipe.changes == 0 || about != 0 && b.dirty.Agrees(b.replica.State, about))
}

// queue applies a change to the dirty state, and adds it to the next write.
func (b *Broker) queue(change *pb.Change) *commit {
	b.dirty.Apply(change)
	if b.pipe.sent < window {
		signal(b.kick)
	}
	return b.pipe.add(change)
}

// complete finishes the oldest commit, whose changes the committed state now has.
func (b *Broker) complete() {
	c := b.pipe.pop()
	b.lapsed = b.role == leading && (b.lapsed || !b.current())
	// A standby waits the failover time from reading this entry, which was after
	// it was sent. The margin is for clocks that run at different rates.
	b.lease = c.sent.Add(b.opts.Failover * 9 / 10)
	if c.loaded {
		b.role = leading
		b.opts.Logger.Info("the registry leads", "term", b.replica.Term, "nodes", b.replica.State.ActiveCount())
	}
	newEpoch := false
	for _, change := range c.changes {
		b.wakeSessions(change)
		newEpoch = newEpoch || change.GetEpoch() != nil
	}
	if newEpoch {
		for _, n := range b.replica.State.Expired() {
			b.opts.OnExpire(n)
		}
	}
	close(c.done)
	b.changed.Fire()
	signal(b.kick)
	// Waiting for twice the last snapshot's size keeps snapshots to a third of all that is written.
	if b.logged >= max(b.opts.SnapshotBytes, 2*b.snapshot) {
		signal(b.compact)
	}
}
