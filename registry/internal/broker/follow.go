package broker

import (
	"context"
	"errors"
	"time"

	"github.com/weirflow/weir/registry/internal/journal"
	"github.com/weirflow/weir/registry/internal/pb"
)

// recordOverhead is about what storage spends on a record beside its bytes.
const recordOverhead = 70

var errNoSnapshot = errors.New("the log's start is gone and no snapshot replaces it; delete the log to start afresh, and give it no retention limit")

// follow reads the log, and after any failure reads it again from its start.
func (b *Broker) follow(ctx context.Context) {
	for {
		err := b.replay(ctx)
		if ctx.Err() != nil {
			return
		}
		b.mu.Lock()
		b.setFault(err)
		b.become(replaying, "the registry could not read its log: "+err.Error())
		b.replica, b.logged = journal.NewReplica(), 0
		b.mu.Unlock()
		select {
		case <-time.After(4 * retryAfter):
		case <-ctx.Done():
			return
		}
	}
}

func (b *Broker) replay(ctx context.Context) error {
	end, err := b.opts.Log.End(ctx)
	if err != nil {
		return err
	}
	if end == 0 {
		b.mu.Lock()
		b.caughtUp()
		b.mu.Unlock()
	}
	return b.opts.Log.Follow(ctx, func(position int64, data []byte) error {
		record, err := journal.Decode(data)
		if errors.Is(err, journal.ErrForeign) {
			b.opts.Logger.Warn("skipped a record in the registry's log", "position", position, "error", err)
		} else if err != nil {
			return err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.read(position, record, len(data))
		if b.role == replaying && position+1 >= end {
			if b.replica.State == nil {
				return errNoSnapshot
			}
			b.caughtUp()
		}
		return nil
	})
}

// caughtUp ends the replay. A server that finds its own name on the last term
// has been restarted, and need not wait for itself to fall silent.
func (b *Broker) caughtUp() {
	b.fault, b.heard, b.claimAt = nil, time.Now(), time.Time{}
	if b.replica.Term == 0 || b.replica.Resigned || b.replica.Leader.GetName() == b.self.Name {
		b.become(claiming, "")
	} else {
		b.standBy()
	}
}

func (b *Broker) standBy() {
	b.opts.Logger.Info("the registry stands by", "leader", b.replica.Leader.GetAddress(), "term", b.replica.Term)
	b.claimAt = time.Time{}
	b.become(standby, "another registry has taken over")
}

func (b *Broker) read(position int64, record *pb.Record, size int) {
	if c := record.GetChunk(); c == nil {
		b.logged += size + recordOverhead
	} else if c.GetIndex() == 0 {
		b.logged, b.snapshot = 0, size*int(c.GetCount())
	}
	if !b.replica.Read(position, record) || b.role == replaying {
		return
	}
	b.heard = time.Now()
	switch own := b.replica.Leader.GetWriter() == b.self.Writer; {
	case !own:
		b.fault = nil
		if b.role != standby {
			b.standBy()
		}
		if b.replica.Resigned {
			signal(b.kick)
		}
	case record.GetClaim() != nil:
		b.load()
	case b.dirty != nil: // else the entry's term has been given up
		b.complete()
	}
}

// load begins a term. It copies the committed state, and runs State.Load on the copy.
func (b *Broker) load() {
	b.become(loading, "the registry has begun a new term")
	b.fault, b.dirty = nil, b.replica.State.Clone()
	for _, change := range b.dirty.Load(time.Now().UnixMilli(), &b.opts.Limits) {
		b.pipe.add(change)
	}
	b.pipe.add(nil).loaded = true
}
