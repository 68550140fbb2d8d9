// Package exactlyonce moves one Kafka partition into sinks, so that each record
// is stored once whatever crashes. Flows and route changes both go this way.
//
// Before the loop stores the records [a, b) it declares them, by committing
// offset a with b as the metadata. The group fences that commit, and a declared
// range never changes. So whoever retries the range, this process or the
// partition's next owner, builds the same rows under the same deduplication
// token. docs/internals/exactly-once.md has the argument.
//
// The loop may take the next batch while it stores a full one, but it declares a
// range only after it has acknowledged the one before.
package exactlyonce

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/schemas"
)

const (
	// storeTimeout covers a declaration and its insert together. So a process that
	// is paused between the two cannot insert later than this, while ClickHouse
	// still remembers the token of the owner that replaced it.
	storeTimeout = 2 * time.Minute
	idleTick     = time.Second
	// MaxRecords bounds a range, and so how far back a half-stored one can begin.
	MaxRecords = 500_000
)

// Offsets keeps a partition's commit. Write must fail once the partition has another owner.
type Offsets interface {
	Read(context.Context) (group.Commit, error)
	Write(context.Context, group.Commit) error
}

// Input reads records, and appends their rows to the sinks. The rows must depend
// on the records alone.
type Input interface {
	// Poll returns the next records, or wait's error once that ends.
	Poll(ctx, wait context.Context) ([]*kgo.Record, error)
	// Add takes a record into the batch. Repeat says that an earlier owner has
	// flushed the sinks for it.
	Add(ctx context.Context, record *kgo.Record, repeat bool) (full bool)
	// Linger is how long after its first record the batch is stored, if it does not fill.
	Linger() time.Duration
	// Seal gives the sinks the batch's last rows, and returns the next commit's Held and Notes.
	Seal(ctx context.Context) (schemas.Timestamp, json.RawMessage)
	// Committed says that all before offset is stored and the batch is empty. It
	// is repeated every second while no record comes, and is left out for a batch
	// that Loop.Background takes.
	Committed(ctx context.Context, offset int64)
}

// Sink holds the rows of one batch.
type Sink interface {
	// Flush writes what may be written twice, before the range is declared. It
	// reports whether anything is left for Store. A failure ends the loop.
	Flush(context.Context) (pending bool, err error)
	// Store writes what must be written once. It is repeated until it succeeds.
	Store(context.Context, Attempt) error
	// Reset empties the batch, which may be empty already.
	Reset()
}

// Range is the Kafka offsets [From, To) of one partition.
type Range struct {
	TopicID   [16]byte // the log id; see StoredLog
	Partition int32
	From, To  int64
}

// Attempt is one try at storing a declared range.
type Attempt struct {
	Range
	// Uncertain says that an earlier attempt may have stored any part of it.
	Uncertain bool
	// Verify says that a range whose commit was lost may have used the same token,
	// and left no row. The sink must then check that the rows have arrived.
	Verify bool
	// Fence fails once the partition has another owner. Call it before any write but the first.
	Fence func(context.Context) error
}

// Loop is one owner's work on a partition, from a commit on.
type Loop struct {
	Partition int32
	Offsets   Offsets
	Input     Input
	Sinks     []Sink
	// Retry calls try until it succeeds, or it is time to give up.
	Retry func(try func() error) error
	// Background, if set, is offered each full batch that only one sink has yet to
	// store. To take it, it moves the rows to another Sink, and calls commit with that
	// on another goroutine. It returns a wait for commit's result, or nil to decline.
	Background func(commit func(Sink) error) (wait func() error)

	storing   func() error // waits for the batch in the background, if there is one
	committed group.Commit // the batch starts at its Offset, once that one is stored
	next      int64        // and ends here
	last      *kgo.Record  // the one before next
	cuts      []int64      // what is left of Start.Cuts
	verified  bool         // a new range has been stored and checked
	began     time.Time    // when it took its first record
}

// Run stores records until finishing ends, and then stores those that it has
// taken. After an error, a new Loop must start again from the last commit.
func (l *Loop) Run(ctx, finishing context.Context, start Start) error {
	l.committed, l.next, l.cuts = start.Commit, start.Offset, start.Cuts
	return errors.Join(l.run(ctx, finishing), l.await())
}

func (l *Loop) run(ctx, finishing context.Context) error {
	for finishing.Err() == nil {
		before := l.next
		err := l.poll(ctx, finishing)
		switch empty := l.next == l.committed.Offset; {
		case err != nil:
		case empty && l.next == before:
			if err = l.await(); err == nil {
				l.reset()
				l.Input.Committed(ctx, l.next)
			}
		case !empty && !l.repeating() && time.Since(l.began) >= l.Input.Linger():
			err = l.commit(ctx, false)
		}
		if err != nil {
			return err
		}
	}
	if l.repeating() || l.next == l.committed.Offset {
		return nil // a declared range stays so, for the next owner
	}
	return l.commit(ctx, false)
}

// await returns once no batch is being stored in the background.
func (l *Loop) await() error {
	wait := l.storing
	if l.storing = nil; wait == nil {
		return nil
	}
	return wait()
}

// repeating reports whether the batch is a range that an earlier owner declared.
// It must end exactly there, whatever its size and age.
func (l *Loop) repeating() bool { return l.committed.Offset < l.committed.Until }

// uncertain reports whether the batch may be stored already.
func (l *Loop) uncertain() bool { return l.repeating() || len(l.cuts) > 0 }

// poll takes the records that come before the batch is due.
func (l *Loop) poll(ctx, finishing context.Context) error {
	timeout := idleTick
	if l.next > l.committed.Offset && !l.repeating() {
		timeout = l.Input.Linger() - time.Since(l.began)
	}
	wait, cancel := context.WithTimeout(finishing, timeout)
	defer cancel()
	records, err := l.Input.Poll(ctx, wait)
	if err != nil && !errors.Is(err, wait.Err()) {
		return err
	}
	for _, record := range records {
		if l.next == l.committed.Offset {
			l.began = time.Now()
		}
		full := l.Input.Add(ctx, record, l.uncertain())
		l.last, l.next = record, record.Offset+1
		if l.repeating() {
			full = l.next >= l.committed.Until
		} else if l.next-l.committed.Offset >= MaxRecords || len(l.cuts) > 0 && l.next >= l.cuts[0] {
			full = true
		}
		if full {
			if err := l.commit(ctx, true); err != nil || finishing.Err() != nil {
				return err
			}
		}
	}
	return nil
}

// commit stores the batch and acknowledges its records. While a sink or Kafka is
// unavailable it waits, holding only this batch and the one in the background.
func (l *Loop) commit(ctx context.Context, full bool) error {
	held, notes := l.Input.Seal(ctx)
	if err := l.await(); err != nil {
		return err
	}
	declared := l.committed
	declared.Until, declared.Last, declared.Notes = l.next, group.ChecksumOf(l.last), notes
	done := declared
	done.Offset, done.Held = l.next, held
	var pending []Sink
	for _, sink := range l.Sinks {
		if more, err := sink.Flush(ctx); err != nil {
			return err
		} else if more || l.uncertain() { // an earlier owner with other settings may have had rows
			pending = append(pending, sink)
		}
	}
	a := Attempt{
		Range:     Range{[16]byte(declared.Log), l.Partition, declared.Offset, declared.Until},
		Uncertain: l.uncertain(),
		Verify:    !l.verified,
		Fence:     func(ctx context.Context) error { return l.Offsets.Write(ctx, declared) },
	}
	if full && len(pending) == 1 && !a.Uncertain && l.Background != nil {
		l.storing = l.Background(func(sink Sink) error { return l.store(ctx, a, done, sink) })
	}
	if l.storing == nil {
		if err := l.store(ctx, a, done, pending...); err != nil {
			return err
		}
	}
	l.verified = l.verified || len(pending) > 0 && !a.Uncertain
	l.committed, l.last = done, nil
	l.cuts = slices.DeleteFunc(l.cuts, func(cut int64) bool { return cut <= l.next })
	if l.reset(); l.storing == nil {
		l.Input.Committed(ctx, l.next)
	}
	return nil
}

func (l *Loop) reset() {
	for _, sink := range l.Sinks {
		sink.Reset()
	}
}

// store declares a range, stores it and acknowledges it. It may run in the
// background, so it uses none of the loop's state.
func (l *Loop) store(ctx context.Context, first Attempt, done group.Commit, sinks ...Sink) error {
	for _, sink := range sinks {
		a := first
		err := l.Retry(func() error {
			ctx, cancel := context.WithTimeout(ctx, storeTimeout)
			defer cancel()
			if err := a.Fence(ctx); err != nil {
				return err
			}
			err := sink.Store(ctx, a)
			a.Uncertain = true
			return err
		})
		if err != nil {
			return err
		}
	}
	return l.Retry(func() error { return l.Offsets.Write(ctx, done) })
}
