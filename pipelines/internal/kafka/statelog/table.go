package statelog

import (
	"bytes"
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// Values is the latest value of each key. A null value erases its key.
type Values map[string][]byte

// Take folds a record in.
func (v Values) Take(record *kgo.Record) { v.set(string(record.Key), bytes.Clone(record.Value)) }

func (v Values) set(key string, value []byte) {
	if v[key] = value; value == nil {
		delete(v, key)
	}
}

// slack is how many records a table's topic may have, beyond twice its keys, before it is shortened.
const slack = 1024

// Table is the one writer of a topic of Values, with a record for each change.
// To shorten the topic, it appends every key again and deletes all before. A
// crash half-way does no harm, since those records only repeat what the topic says.
type Table struct {
	Topic
	Values  Values
	Records int64 // in the topic

	uncertain map[string]bool // keys of failed saves, which the topic may hold all the same
}

// OpenTable reads a topic, which it creates if there is none.
func OpenTable(ctx context.Context, topic Topic) (*Table, error) {
	if err := topic.Create(ctx); err != nil {
		return nil, err
	}
	t := &Table{Topic: topic, Values: Values{}, uncertain: map[string]bool{}}
	reader := Reader{Topic: topic, Take: func(record *kgo.Record) {
		t.Values.Take(record)
		t.Records++
	}}
	return t, reader.scan(ctx)
}

// EmptiedBy reports whether changes would erase all that the table holds, and add nothing.
func (t *Table) EmptiedBy(changes map[string][]byte) bool {
	erased := 0
	for key, value := range changes {
		if value != nil {
			return false
		}
		if t.Values[key] != nil {
			erased++
		}
	}
	return erased > 0 && erased == len(t.Values)
}

// Save returns once Kafka has the changes.
func (t *Table) Save(ctx context.Context, changes map[string][]byte) error {
	all := map[string][]byte{}
	for key := range t.uncertain {
		all[key] = t.Values[key]
	}
	maps.Copy(all, changes)
	if _, err := t.append(ctx, all); err != nil {
		for key := range changes {
			t.uncertain[key] = true
		}
		return err
	}
	clear(t.uncertain)
	for key, value := range changes {
		t.Values.set(key, value)
	}
	if t.Records > 2*int64(len(t.Values))+slack {
		if err := t.shorten(ctx); err != nil {
			t.Log.Warn("cannot delete the old records of a store's topic", "topic", t.Name, "error", err)
		}
	}
	return nil
}

func (t *Table) shorten(ctx context.Context) error {
	snapshot := map[string][]byte{"": nil} // a partition must keep a record, even if the store is empty
	maps.Copy(snapshot, t.Values)
	first, err := t.append(ctx, snapshot)
	if err != nil {
		return err
	}
	t.Records = int64(len(snapshot))
	return kafka.DeleteBefore(ctx, t.Client, t.Name, 0, first)
}

// append writes records, and returns the offset of the first.
func (t *Table) append(ctx context.Context, values map[string][]byte) (first int64, err error) {
	var records []*kgo.Record
	for key, value := range values {
		records = append(records, &kgo.Record{Topic: t.Name, Key: []byte(key), Value: value})
	}
	if err := kafka.Produce(ctx, t.Client, records...); err != nil || len(records) == 0 {
		return 0, err
	}
	t.Records += int64(len(records))
	return records[0].Offset, nil
}
