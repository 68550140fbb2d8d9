package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

const (
	storeTopicPrefix = "weir.store."
	storeVersion     = 1
	// A log is rewritten when it has this many records more than twice its keys.
	storeSlack = 1024
)

// contents is a store's keys, each with its latest change.
type contents map[string]overlay.Change

func (c contents) apply(change overlay.Change) {
	if change.Removes() {
		delete(c, change.Key)
	} else {
		c[change.Key] = change
	}
}

// state returns a change that gives a key its present state.
func (c contents) state(key string) overlay.Change {
	if change, found := c[key]; found {
		return change
	}
	return overlay.Change{Kind: overlay.Erased, Key: key}
}

// read applies a record: a version byte, and one change.
func (c contents) read(record *kgo.Record) error {
	var change overlay.Change
	err := errors.New("its format version is not known to this release")
	if len(record.Value) > 0 && record.Value[0] == storeVersion {
		err = change.UnmarshalBinary(record.Value[1:])
	}
	if err != nil {
		return fmt.Errorf("record %d of %s: %w", record.Offset, record.Topic, err)
	}
	c.apply(change)
	return nil
}

// readStore reads a store's topic to its present end.
func readStore(ctx context.Context, env *stage.Env, client *kgo.Client, topic string) (contents, kafka.Span, error) {
	for {
		c := contents{}
		span, err := kafka.PartitionSpan(ctx, client, topic, 0)
		if err == nil {
			err = kafka.Scan(ctx, env, topic, 0, span, c.read)
		}
		if !errors.Is(err, kerr.OffsetOutOfRange) { // which means that it was trimmed meanwhile
			return c, span, err
		}
	}
}

// storeLog keeps a store in a topic of one partition, a record for each change.
// To shorten it, it appends every key again and deletes all before. A crash
// half-way does no harm, since those records only repeat what the log says.
type storeLog struct {
	env    *stage.Env
	client *kgo.Client
	topic  string

	contents contents
	records  int64
	doubtful map[string]bool // keys of failed saves, which the log may hold all the same
}

func (r *relay) newLog(topic string) *storeLog {
	return &storeLog{env: r.env, client: r.client, topic: topic, doubtful: map[string]bool{}}
}

// Load implements overlay.Backend.
func (l *storeLog) Load(ctx context.Context) ([]overlay.Change, error) {
	if _, err := kafka.EnsureTopic(ctx, l.env, l.client, kafka.Topic{Name: l.topic, Partitions: 1}); err != nil {
		return nil, err
	}
	c, span, err := readStore(ctx, l.env, l.client, l.topic)
	l.contents, l.records = c, span.End-span.Start
	return slices.Collect(maps.Values(c)), err
}

// Save implements overlay.Backend.
func (l *storeLog) Save(ctx context.Context, changes []overlay.Change) error {
	var repairs []overlay.Change
	for key := range l.doubtful {
		repairs = append(repairs, l.contents.state(key))
	}
	if _, err := l.append(ctx, append(repairs, changes...)); err != nil {
		for _, c := range changes {
			l.doubtful[c.Key] = true
		}
		return err
	}
	clear(l.doubtful)
	for _, c := range changes {
		l.contents.apply(c)
	}
	if l.records > 2*int64(len(l.contents))+storeSlack {
		if err := l.shorten(ctx); err != nil {
			l.env.Log.Warn("could not shorten a store's topic", "topic", l.topic, "reason", err)
		}
	}
	return nil
}

func (l *storeLog) shorten(ctx context.Context) error {
	// The first record is there even if the store is empty: a partition must keep one.
	snapshot := slices.AppendSeq([]overlay.Change{l.contents.state("")}, maps.Values(l.contents))
	first, err := l.append(ctx, snapshot)
	if err != nil {
		return err
	}
	l.records = int64(len(snapshot))
	cut := kadm.Offsets{}
	cut.AddOffset(l.topic, 0, first, -1)
	deleted, err := kadm.NewClient(l.client).DeleteRecords(ctx, cut)
	return errors.Join(err, deleted.Error())
}

// append writes changes, and returns the offset of the first.
func (l *storeLog) append(ctx context.Context, changes []overlay.Change) (first int64, err error) {
	records := make([]*kgo.Record, len(changes))
	for i, c := range changes {
		records[i] = &kgo.Record{Topic: l.topic, Key: []byte(c.Key)}
		if records[i].Value, err = c.AppendBinary([]byte{storeVersion}); err != nil {
			return 0, err
		}
	}
	if err := l.client.ProduceSync(ctx, records...).FirstErr(); err != nil || len(records) == 0 {
		return 0, err
	}
	l.records += int64(len(records))
	return records[0].Offset, nil
}

// difference returns the changes that make the log hold just these entries.
func (l *storeLog) difference(entries []overlay.Change) (changes []overlay.Change) {
	unwanted := maps.Clone(l.contents)
	for _, entry := range entries {
		if held, found := unwanted[entry.Key]; !found || !held.Value.Equal(entry.Value) {
			changes = append(changes, entry)
		}
		delete(unwanted, entry.Key)
	}
	for key := range unwanted {
		changes = append(changes, overlay.Change{Kind: overlay.Erased, Key: key})
	}
	return changes
}
