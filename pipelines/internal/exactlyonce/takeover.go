package exactlyonce

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	// lookBack allows for records whose receive times are out of order.
	lookBack = time.Hour
	// stopRecheck is how long a stopped partition waits before it repeats the expensive ledger queries.
	stopRecheck = 5 * time.Minute
)

// ErrLedger marks a failure to ask what is stored.
var ErrLedger = errors.New("checking the committed offset against ClickHouse")

// Log is one partition, as Kafka holds it now.
type Log interface {
	Describe(context.Context) (topicID [16]byte, held kafka.Span, err error)
	Read(context.Context, kafka.Span) ([]*kgo.Record, error)
	// Seek returns the offset of the first record produced at or after a time.
	Seek(context.Context, time.Time) (int64, error)
	// Resumed returns the commit that `weir resume` left, or the zero Commit.
	Resumed(context.Context) (group.Commit, error)
}

// Ledger reports what the tables hold, rollups included.
type Ledger interface {
	// Beyond reports whether a table has a row at or after an offset. Tables that
	// are not sorted by offset need only be searched from a time on.
	Beyond(ctx context.Context, log [16]byte, partition int32, offset int64, since time.Time) (bool, error)
	// Logs describes each log that has rows of a partition.
	Logs(ctx context.Context, partition int32) ([]StoredLog, error)
	// Find returns the records, of any log and partition, that have raw rows with one of these times.
	Find(ctx context.Context, times []time.Time) ([]StoredRecord, error)
}

// Start is where a partition's new owner begins, and anything unusual that the takeover found.
type Start struct {
	group.Commit
	// Cuts is set if the commit was missing or behind the tables. The records
	// before the last cut are checked, not stored again. Between two cuts, each
	// partition of each table has all of its rows or none.
	Cuts []int64
	// NewLog says that a new log id begins here.
	NewLog bool
	// Previous is set if the records before that are those of an earlier id.
	Previous *Previous

	NewTopicID bool   // the topic's id has changed, and its records were recognized
	Expired    uint64 // records that retention removed before anyone read them
	Truncated  uint64 // records that were read, and that Kafka has since lost from the end
}

// Previous is a log whose record at offset n now lies at n+Shift.
type Previous struct {
	Log   [16]byte
	Shift int64
}

// Takeover finds where the owner of a partition starts. It trusts a commit only
// if Kafka still has the record that the commit names, and no table has gone further.
type Takeover struct {
	Topic     string
	Partition int32
	Offsets   Offsets
	Log       Log
	Ledger    Ledger // nil if no sink can say what it holds

	topic     [16]byte
	held      kafka.Span
	disproved []byte // the id of a log whose last commit names a record that is gone
	stop      *UnrecognizedError
	stoppedAt time.Time
}

// Locate changes nothing. If it cannot tell which records are stored, the error
// is an *UnrecognizedError, until someone runs `weir resume`.
func (t *Takeover) Locate(ctx context.Context) (Start, error) {
	for {
		start, err := t.locate(ctx)
		if !errors.Is(err, errUndecided) {
			return start, err
		}
		for topic, held := t.topic, t.held; topic == t.topic && held.End == t.held.End; {
			if !retry.Sleep(ctx, idleTick) {
				return Start{}, ctx.Err()
			}
			if topic, held, err = t.Log.Describe(ctx); err != nil {
				return Start{}, err
			}
		}
	}
}

func (t *Takeover) locate(ctx context.Context) (Start, error) {
	c, err := t.Offsets.Read(ctx)
	if err != nil {
		return Start{}, err
	}
	before := t.topic
	if t.topic, t.held, err = t.Log.Describe(ctx); err != nil {
		return Start{}, err
	}
	if t.stop != nil && t.topic == before && time.Since(t.stoppedAt) < stopRecheck {
		return t.resumed(ctx)
	}
	valid, err := t.verify(ctx, c)
	if err != nil {
		return Start{}, err
	}
	if t.disproved = nil; !valid && t.sameTopic(c) {
		t.disproved = c.Log
	}
	if t.Ledger == nil {
		return t.unstored(ctx, c, valid, nil)
	}
	if valid {
		if behind, err := t.behind(ctx, c); err != nil || !behind {
			return t.startAt(c), err
		}
	}
	start, err := t.recognize(ctx, c, valid)
	if t.stop, _ = errors.AsType[*UnrecognizedError](err); t.stop != nil {
		t.stoppedAt = time.Now()
		return t.resumed(ctx)
	}
	return start, err
}

// verify reports whether a commit's offsets are those of the present log. The
// record that it names decides. Without that, the topic's id does.
func (t *Takeover) verify(ctx context.Context, c group.Commit) (bool, error) {
	if c.Version == 0 || c.Until > t.held.End {
		return false, nil
	}
	if c.Last == (group.Checksum{}) || c.Until <= t.held.Start {
		return t.sameTopic(c), nil
	}
	records, err := t.Log.Read(ctx, kafka.Span{Start: c.Until - 1, End: c.Until})
	return len(records) == 1 && group.ChecksumOf(records[0]).CRC == c.Last.CRC, err
}

func (t *Takeover) sameTopic(c group.Commit) bool { return bytes.Equal(c.Topic, t.topic[:]) }

// behind reports whether rows are stored that a commit does not know of.
func (t *Takeover) behind(ctx context.Context, c group.Commit) (bool, error) {
	next := max(c.Until, t.held.Start)
	unread, err := t.sample(ctx, next)
	if err != nil {
		return false, err
	}
	since := time.Now()
	if c.Held != 0 {
		since = c.Held.Time()
	}
	beyond, err := t.Ledger.Beyond(ctx, [16]byte(c.Log), t.Partition, c.Until, earliest(unread, since).Add(-lookBack))
	return beyond, ledgerError(err)
}

// unstored returns the start when no stored row belongs to the present log.
func (t *Takeover) unstored(ctx context.Context, c group.Commit, valid bool, logs []StoredLog) (Start, error) {
	if valid {
		return t.startAt(c), nil
	}
	fresh := group.Commit{Log: t.newLogID(c, logs)}
	var err error
	switch {
	case c.Version == 0: // there is none, or an operator chose it
		if fresh.Offset = c.Offset; len(logs) > 0 {
			fresh.Offset = max(c.Offset, t.held.Start) // what lay before may be stored under another id
		}
	case t.sameTopic(c) && t.Ledger == nil: // Kafka has lost the end, and a repeat is better than a loss
		fresh.Offset, err = t.Log.Seek(ctx, time.UnixMilli(c.Last.Produced))
		fresh.Offset = min(fresh.Offset, c.Offset)
	default:
		fresh.Offset = t.held.Start
	}
	start := t.startAt(fresh)
	start.NewLog = len(logs) > 0 || c.Version != 0
	if t.sameTopic(c) {
		start.Truncated = uint64(max(0, c.Offset-start.Offset))
	}
	return start, err
}

// startAt fits a commit into what Kafka holds.
func (t *Takeover) startAt(c group.Commit) Start {
	s := Start{Commit: c, NewTopicID: c.Version != 0 && !t.sameTopic(c), Expired: uint64(max(0, t.held.Start-c.Offset))}
	s.Topic, s.Offset = bytes.Clone(t.topic[:]), min(max(c.Offset, t.held.Start), t.held.End)
	if s.Until = min(max(c.Until, s.Offset), t.held.End); s.Until != c.Until {
		s.Last = group.Checksum{}
	}
	return s
}

func (t *Takeover) resumed(ctx context.Context) (Start, error) {
	c, err := t.Log.Resumed(ctx)
	if err != nil {
		return Start{}, err
	}
	if c.Version == 0 || !t.sameTopic(c) {
		return Start{}, t.stop
	}
	start := t.startAt(group.Commit{Log: t.stop.next, Offset: c.Offset})
	start.NewLog = true
	return start, nil
}

func ledgerError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrLedger, err)
}
