package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// logSlack is how many records a log may have, beyond twice its keys, before it is shortened.
const logSlack = 1024

// keyLog keeps keys and values in a topic of one partition, a record for each
// change. A null value erases its key. To shorten the log, it appends every key
// again and deletes all before. A crash half-way does no harm, since those
// records only repeat what the log says.
type keyLog struct {
	env    *stage.Env
	client *kgo.Client
	topic  string

	values   map[string][]byte
	records  int64
	doubtful map[string]bool // keys of failed saves, which the log may hold all the same
}

func openKeyLog(ctx context.Context, env *stage.Env, client *kgo.Client, topic string) (*keyLog, error) {
	if _, err := env.Kafka.EnsureTopic(ctx, client, kafka.Topic{Name: topic, Partitions: 1}); err != nil {
		return nil, err
	}
	span, err := kafka.PartitionSpan(ctx, client, topic, 0)
	if err != nil {
		return nil, err
	}
	l := &keyLog{env, client, topic, map[string][]byte{}, span.End - span.Start, map[string]bool{}}
	return l, env.Kafka.Scan(ctx, topic, 0, span, func(record *kgo.Record) error {
		l.apply(string(record.Key), bytes.Clone(record.Value))
		return nil
	})
}

func (l *keyLog) apply(key string, value []byte) {
	if l.values[key] = value; value == nil {
		delete(l.values, key)
	}
}

// emptiedBy reports whether changes would erase all that the log holds, and add nothing.
func (l *keyLog) emptiedBy(changes map[string][]byte) bool {
	erased := 0
	for key, value := range changes {
		if value != nil {
			return false
		}
		if l.values[key] != nil {
			erased++
		}
	}
	return erased > 0 && erased == len(l.values)
}

// save returns once Kafka has the changes.
func (l *keyLog) save(ctx context.Context, changes map[string][]byte) error {
	all := map[string][]byte{}
	for key := range l.doubtful {
		all[key] = l.values[key]
	}
	maps.Copy(all, changes)
	if _, err := l.append(ctx, all); err != nil {
		for key := range changes {
			l.doubtful[key] = true
		}
		return err
	}
	clear(l.doubtful)
	for key, value := range changes {
		l.apply(key, value)
	}
	if l.records > 2*int64(len(l.values))+logSlack {
		if err := l.shorten(ctx); err != nil {
			l.env.Log.Warn("could not shorten a store's topic", "topic", l.topic, "error", err)
		}
	}
	return nil
}

func (l *keyLog) shorten(ctx context.Context) error {
	snapshot := map[string][]byte{"": nil} // a partition must keep a record, even if the store is empty
	maps.Copy(snapshot, l.values)
	first, err := l.append(ctx, snapshot)
	if err != nil {
		return err
	}
	l.records = int64(len(snapshot))
	return kafka.DeleteBefore(ctx, l.client, l.topic, 0, first)
}

// append writes records, and returns the offset of the first.
func (l *keyLog) append(ctx context.Context, values map[string][]byte) (first int64, err error) {
	var records []*kgo.Record
	for key, value := range values {
		records = append(records, &kgo.Record{Topic: l.topic, Key: []byte(key), Value: value})
	}
	if err := l.client.ProduceSync(ctx, records...).FirstErr(); err != nil || len(records) == 0 {
		return 0, err
	}
	l.records += int64(len(records))
	return records[0].Offset, nil
}

const (
	storeVersion = 1
)

// backend makes a store's master durable. A value in its log is a version byte and the key's latest change.
type backend struct {
	*keyLog
	written func() // called after each save
}

// Load implements overlay.Backend.
func (b backend) Load(context.Context) ([]overlay.Change, error) {
	var changes []overlay.Change
	for key, value := range b.values {
		var change overlay.Change
		var err error
		switch {
		case len(value) == 0:
			err = errors.New("its record is empty")
		case value[0] != storeVersion:
			err = fmt.Errorf("format version %d, and this release reads %d", value[0], storeVersion)
		default:
			err = change.UnmarshalBinary(value[1:])
		}
		if err != nil {
			return nil, fmt.Errorf("key %q of topic %s: %w", key, b.topic, err)
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// Save implements overlay.Backend.
func (b backend) Save(ctx context.Context, changes []overlay.Change) (err error) {
	values := map[string][]byte{}
	for _, c := range changes {
		if c.Removes() {
			values[c.Key] = nil
		} else if values[c.Key], err = c.AppendBinary([]byte{storeVersion}); err != nil {
			return err
		}
	}
	if err = b.save(ctx, values); err == nil {
		b.written()
	}
	return err
}
