package broker

import (
	"context"
	"errors"
	"time"

	"github.com/weirflow/weir/registry/internal/journal"
	"github.com/weirflow/weir/registry/internal/pb"
)

// retryAfter is the pause after the log has failed.
const retryAfter = 250 * time.Millisecond

var errStalled = errors.New("a write was not read back in time")

// write is the only goroutine that appends claims and entries, which keeps them in order.
func (b *Broker) write(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		b.mu.Lock()
		record, wake := b.due(time.Now())
		term := b.replica.Term
		b.mu.Unlock()
		if record != nil {
			b.send(ctx, term, record)
			continue
		}
		timer.Reset(time.Until(wake))
		select {
		case <-b.kick:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// due returns the record to append now, or else when to look again.
func (b *Broker) due(now time.Time) (*pb.Record, time.Time) {
	switch b.role {
	case standby, claiming:
		return b.dueClaim(now)
	case loading, leading:
		return b.dueEntry(now)
	}
	return nil, now.Add(b.opts.Failover)
}

func (b *Broker) dueClaim(now time.Time) (*pb.Record, time.Time) {
	at := b.claimAt
	if silent := b.heard.Add(b.opts.Failover); b.role == standby && !b.replica.Resigned && silent.After(at) {
		at = silent
	}
	if now.Before(at) {
		return nil, at
	}
	b.role, b.claimAt = claiming, now.Add(b.opts.Failover) // try again then, if the claim is never read back
	claim := &pb.Claim{Term: b.replica.Term + 1, Leader: b.self, After: b.replica.Sequence}
	return &pb.Record{Kind: &pb.Record_Claim{Claim: claim}}, now
}

func (b *Broker) dueEntry(now time.Time) (*pb.Record, time.Time) {
	p := &b.pipe
	if p.sent > 0 && now.Sub(p.commits[0].sent) >= 2*b.opts.Failover {
		b.failed(errStalled)
		return nil, b.claimAt
	}
	// A leader that has lost touch with the log expires nobody: they could not renew.
	if b.current() {
		change := b.dirty.Advance(now.UnixMilli())
		if b.lapsed {
			change, b.lapsed = b.dirty.Resume(now.UnixMilli(), &b.opts.Limits), false
		}
		if change != nil {
			b.queue(change)
		}
	}
	beat := b.opts.Failover / 4
	if len(p.commits) == 0 && now.Sub(p.lastSent) >= beat {
		p.add(nil)
	}
	wake := p.lastSent.Add(beat)
	if p.sent > 0 && !wake.After(now) { // reading the commit back wakes the writer sooner
		wake = p.commits[0].sent.Add(2 * b.opts.Failover)
	}
	if end := time.UnixMilli(b.dirty.Epoch().GetEnd()); end.After(now) && end.Before(wake) {
		wake = end
	}
	return p.next(b.replica.Term, now), wake
}

// send appends a record. A successful append proves nothing: only reading the record back
// shows whether it was valid.
func (b *Broker) send(ctx context.Context, term uint64, r *pb.Record) {
	done := func(err error) {
		if err == nil || ctx.Err() != nil {
			return
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.replica.Term == term && b.role >= claiming {
			b.failed(err)
		}
	}
	record, err := journal.Encode(r)
	if err != nil {
		done(err)
		return
	}
	b.opts.Log.Append(ctx, record, done)
}

// failed gives the term up after a failed write, and arranges to claim the next.
func (b *Broker) failed(err error) {
	b.setFault(err)
	b.become(claiming, "the registry could not write its log: "+err.Error())
	b.claimAt = time.Now().Add(retryAfter)
}

func (b *Broker) setFault(err error) {
	if b.fault == nil {
		b.opts.Logger.Warn("the registry's log is failing; it keeps trying", "error", err)
	}
	b.fault = err
}

// become switches to a role that has no dirty state. Pending calls fail with the reason why,
// although their changes may still reach the log.
func (b *Broker) become(r role, why string) {
	b.role, b.dirty, b.full, b.lease = r, nil, nil, time.Time{}
	b.pipe.fail(unavailable(why))
	b.wakeSessions(nil)
	b.changed.Fire()
	signal(b.kick)
}

// resign stops serving, and tells the standbys not to wait for the failover time.
func (b *Broker) resign(ctx context.Context) {
	b.mu.Lock()
	led := b.dirty != nil
	entry := &pb.Entry{Term: b.replica.Term, Sequence: b.pipe.sequence + 1, Resign: true}
	b.stopped = true
	b.become(standby, "this registry is stopping")
	b.mu.Unlock()
	if !led {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := journal.Write(ctx, b.opts.Log, &pb.Record{Kind: &pb.Record_Entry{Entry: entry}}); err != nil {
		b.opts.Logger.Debug("the registry could not resign", "error", err)
	}
}

// snapshots keeps the log short.
func (b *Broker) snapshots(ctx context.Context) {
	for {
		select {
		case <-b.compact:
		case <-ctx.Done():
			return
		}
		b.mu.Lock()
		if b.role != leading || b.logged < b.opts.SnapshotBytes {
			b.mu.Unlock()
			continue
		}
		position, snap := b.replica.Position, b.replica.Snapshot()
		b.logged = 0
		b.mu.Unlock()
		if err := journal.Compact(ctx, b.opts.Log, b.self.Writer, position, snap); err != nil && ctx.Err() == nil {
			b.opts.Logger.Warn("the registry could not shorten its log", "error", err)
		}
	}
}
