package exactlyonce

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
)

// errUndecided means that Kafka has nothing but stored records so far. It may be
// a mirror that is still being filled.
var errUndecided = errors.New("no record is new yet")

// StoredLog is what the tables hold of one partition under one log id.
//
// A log id names one numbering of a partition's records. It starts as the topic's
// id, stays when only that changes, and is replaced when offsets shift or are
// used again. Rows, tokens and decoder checkpoints carry it.
type StoredLog struct {
	ID    [16]byte
	Start int64   // the offset of its first row
	Ends  []int64 // for each partition of each table, the offset after its last row; sorted
	// Ragged says that the tables end at different offsets.
	Ragged bool
	// Newest is the record of its newest raw row. If Comparable is false, only
	// the time is known, and rows cannot be matched with records.
	Newest     StoredRecord
	Comparable bool
}

func (l StoredLog) end() int64 { return l.Ends[len(l.Ends)-1] }

// UnrecognizedError stops a partition whose records may or may not be stored.
type UnrecognizedError struct {
	Reason string
	Newest time.Time // of the stored rows

	topic     string
	partition int32
	next      []byte // the log id to continue under
}

func (e *UnrecognizedError) Error() string {
	return "cannot tell which records are stored already: " + e.Reason + ". `weir status` says what to run"
}

// Advice says what to run.
func (e *UnrecognizedError) Advice() string {
	return fmt.Sprintf("To continue after the newest stored row, run `weir resume --topic %s --partition %d --from %s`. "+
		"If none of these records is stored, give --from 1970-01-01. Until then, the records wait in Kafka.",
		e.topic, e.partition, e.Newest.Add(time.Millisecond).UTC().Format("2006-01-02T15:04:05.000Z"))
}

// recognize finds the start from the stored rows, for a commit that is missing,
// behind them, or of other records.
func (t *Takeover) recognize(ctx context.Context, c group.Commit, valid bool) (Start, error) {
	logs, err := t.Ledger.Logs(ctx, t.Partition)
	if err != nil {
		return Start{}, ledgerError(err)
	}
	slices.SortFunc(logs, func(a, b StoredLog) int { return cmp.Compare(b.end(), a.end()) })
	var own *StoredLog // the newest log whose id shows that it belongs to this topic
	for i, l := range logs {
		if intact, err := t.intact(ctx, l); err != nil {
			return Start{}, err
		} else if intact {
			return t.continueLog(c, valid, l), nil
		}
		related := bytes.Equal(l.ID[:8], t.topic[:8]) || (valid || t.sameTopic(c)) && bytes.Equal(l.ID[:], c.Log)
		if related && (own == nil || l.Newest.Time > own.Newest.Time) {
			own = &logs[i]
		}
	}
	if own != nil && !t.lostEnd(*own) && (!own.Comparable || own.Newest.Offset < t.held.Start) {
		return t.continueLog(c, valid, *own), nil
	}

	stop := &UnrecognizedError{topic: t.Topic, partition: t.Partition, next: t.newLogID(c, logs)}
	last, oldest, err := t.lastStored(ctx, logs)
	if err != nil {
		return Start{}, err
	}
	if last >= 0 {
		return t.continueCopy(ctx, last, logs, own, stop)
	}
	if t.held.Start == t.held.End && len(logs) > 0 && own == nil {
		return Start{}, errUndecided
	}
	for _, l := range logs {
		if !l.Comparable && !oldest.After(l.Newest.Time.Time()) {
			stop.Newest = l.Newest.Time.Time()
			stop.Reason = "the topic has changed, and ClickHouse has rows of its time that are past the raw table's retention, or lack the site or sender column"
			return Start{}, stop
		}
	}
	return t.unstored(ctx, c, false, logs)
}

// lostEnd reports whether Kafka is known to lack a log's last records at their offsets.
func (t *Takeover) lostEnd(l StoredLog) bool {
	return l.end() > t.held.End || bytes.Equal(l.ID[:], t.disproved)
}

// intact reports whether Kafka has a log's newest records at the offsets that their rows name.
func (t *Takeover) intact(ctx context.Context, l StoredLog) (bool, error) {
	if !l.Comparable || t.lostEnd(l) || l.Newest.Offset < t.held.Start {
		return false, nil
	}
	records, err := t.sample(ctx, l.Newest.Offset+1-sampleSize)
	if err != nil || !contains(records, l.Newest.Fingerprint) {
		return false, err
	}
	stored, err := t.find(ctx, records)
	if err != nil {
		return false, err
	}
	shift, _ := t.align(records, stored, l.ID)
	return shift == 0, nil
}

// continueLog goes on with a log whose offsets still hold. Only its last range
// can be half stored, and the check starts early enough to cover that.
func (t *Takeover) continueLog(c group.Commit, valid bool, l StoredLog) Start {
	from := group.Commit{Log: l.ID[:], Offset: max(l.Start, l.end()-MaxRecords)}
	if valid && bytes.Equal(c.Log, l.ID[:]) && c.Until >= from.Offset || c.Version == 0 && c.Offset >= l.end() {
		from, from.Log = c, l.ID[:]
	}
	s := t.startAt(from)
	s.Expired = uint64(max(0, t.held.Start-max(from.Offset, l.end())))
	s.NewTopicID = s.NewTopicID || !t.sameTopic(c) && !bytes.Equal(l.ID[:8], t.topic[:8])
	s.Cuts = slices.DeleteFunc(slices.Clone(l.Ends), func(end int64) bool { return end <= s.Until })
	return s
}

// continueCopy goes on, under a new id, after the last stored record of a log that
// lacks its end or has other offsets.
func (t *Takeover) continueCopy(ctx context.Context, last int64, logs []StoredLog, own *StoredLog, stop *UnrecognizedError) (Start, error) {
	records, err := t.sample(ctx, last+1-sampleSize)
	if err != nil {
		return Start{}, err
	}
	stored, err := t.find(ctx, records)
	if err != nil {
		return Start{}, err
	}
	var l StoredLog // that of the last record, since those before it may have an earlier id
	for _, r := range stored {
		stop.Newest = slices.MaxFunc([]time.Time{stop.Newest, r.Time.Time()}, time.Time.Compare)
		if i := slices.IndexFunc(logs, func(l StoredLog) bool { return l.ID == r.Log }); i >= 0 && r.Fingerprint == records[len(records)-1].Fingerprint {
			l = logs[i]
		}
	}
	shift, certain := t.align(records, stored, l.ID)
	if !certain || l.Ends == nil {
		stop.Reason = "some have rows in ClickHouse, but from another partition or in another order"
		return Start{}, stop
	}
	next := last + 1
	truncated := own != nil && own.ID == l.ID && shift == 0
	whole := l.end()+shift <= t.held.End && contains(records, l.Newest.Fingerprint) && !truncated
	switch {
	case whole && l.Ragged:
		stop.Reason = "their offsets have shifted, and the last insert before that reached only some tables"
		return Start{}, stop
	case whole:
		next = l.end() + shift
	case next == t.held.End && !truncated:
		return Start{}, errUndecided
	}
	s := t.startAt(group.Commit{Log: stop.next, Offset: next})
	s.NewLog, s.Previous = true, &Previous{l.ID, shift}
	s.NewTopicID, s.Truncated = !truncated, uint64(max(0, l.end()+shift-next))
	return s, nil
}

// newLogID returns the topic's id if nothing has used it. Otherwise it returns an
// unused one with the same first half, which every owner derives alike.
func (t *Takeover) newLogID(c group.Commit, logs []StoredLog) []byte {
	id := t.topic
	for bytes.Equal(c.Log, id[:]) || slices.ContainsFunc(logs, func(l StoredLog) bool { return l.ID == id }) {
		sum := sha256.Sum256(append(id[:], c.Log...))
		copy(id[8:], sum[:])
	}
	return id[:]
}
