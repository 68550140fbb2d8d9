package attacklog

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

const (
	// maxEnded is how many ended attacks are kept. The oldest go first.
	maxEnded = 10_000
	// slack is how many bytes the topic may have, beyond twice its attacks, before it is shortened.
	slack = 4 << 20
)

// ErrReplaced says that another process has written to the topic.
var ErrReplaced = errors.New("another detector has written to the topic of attacks")

// Writer is one term's writer. After an error, claim again.
type Writer struct {
	reader     *Reader
	term, next int64
	attacks    map[string]*attack.Attack
	sizes      map[string]int
	written    int // bytes in the topic
}

// Claim starts a term, which ends that of any other Writer. The Reader must be following.
func (r *Reader) Claim(ctx context.Context) (*Writer, error) {
	claim, err := record(r.log.Name, "", entry{Claim: true})
	if err == nil {
		err = kafka.Produce(ctx, r.log.Client, claim)
	}
	if err != nil {
		return nil, err
	}
	for {
		changed := r.Changed()
		r.mu.Lock()
		if r.term >= claim.Offset && r.stale == nil {
			defer r.mu.Unlock()
			return &Writer{r, claim.Offset, claim.Offset + 1, maps.Clone(r.attacks), maps.Clone(r.sizes), r.read}, nil
		}
		r.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Attacks returns what is stored, by id. The caller must not change it.
func (w *Writer) Attacks() map[string]*attack.Attack { return w.attacks }

// Save returns once Kafka has the attacks.
func (w *Writer) Save(ctx context.Context, attacks ...*attack.Attack) error {
	changes := map[string]*attack.Attack{}
	for _, a := range attacks {
		changes[a.ID] = a
	}
	return w.append(ctx, changes)
}

// Trim erases the attacks that were last changed before a time or are too many, and
// shortens the topic if most of it is outdated.
func (w *Writer) Trim(ctx context.Context, before time.Time) error {
	var ended []*attack.Attack
	held := 0
	for id, a := range w.attacks {
		if held += w.sizes[id]; a.State == attack.Ended {
			ended = append(ended, a)
		}
	}
	slices.SortFunc(ended, func(a, b *attack.Attack) int { return b.Updated.Compare(a.Updated) })
	erased := map[string]*attack.Attack{}
	for i, a := range ended {
		if i >= maxEnded || a.Updated.Before(before) {
			erased[a.ID] = nil
		}
	}
	if err := w.append(ctx, erased); err != nil {
		return err
	}
	// What a newer release wrote must outlast this one. What has expired must not stay in Kafka.
	expired := len(erased) > 0 && len(ended) <= maxEnded
	if w.reader.Unreadable() > 0 || w.written <= 2*held+slack && !expired {
		return nil
	}
	first, all := w.next, maps.Clone(w.attacks)
	all[""], w.written = nil, 0 // a partition must keep a record
	if err := w.append(ctx, all); err != nil {
		return err
	}
	return kafka.DeleteBefore(ctx, w.reader.log.Client, w.reader.log.Name, 0, first)
}

// append checks that its records follow the Writer's last ones. If so, no later claim precedes them.
func (w *Writer) append(ctx context.Context, changes map[string]*attack.Attack) error {
	var records []*kgo.Record
	for id, a := range changes {
		r, err := record(w.reader.log.Name, id, entry{Term: w.term, Attack: a})
		if err != nil {
			return err
		}
		records = append(records, r)
	}
	if err := kafka.Produce(ctx, w.reader.log.Client, records...); err != nil {
		return err
	}
	for _, r := range records {
		if r.Offset != w.next {
			return ErrReplaced
		}
		id := string(r.Key)
		w.next, w.written = w.next+1, w.written+len(r.Value)
		if w.attacks[id], w.sizes[id] = changes[id], len(r.Value); changes[id] == nil {
			delete(w.attacks, id)
			delete(w.sizes, id)
		}
	}
	return nil
}

func record(topic, id string, e entry) (*kgo.Record, error) {
	e.Version = version
	value, err := json.Marshal(e)
	return &kgo.Record{Topic: topic, Key: []byte(id), Value: value}, err
}
