package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
)

const storeVersion = 1

func (r *relay) openTable(ctx context.Context, topic string) (*statelog.Table, error) {
	return statelog.OpenTable(ctx, statelog.Topic{Kafka: r.env.Kafka, Client: r.client, Log: r.env.Log, Name: topic})
}

// backend makes a store's master durable. A value in its log is a version byte and the key's latest change.
type backend struct {
	table   *statelog.Table
	written func() // called after each save
}

// Load implements overlay.Backend.
func (b backend) Load(context.Context) ([]overlay.Change, error) {
	var changes []overlay.Change
	for key, value := range b.table.Values {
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
			return nil, fmt.Errorf("key %q of topic %s: %w", key, b.table.Name, err)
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
	if err = b.table.Save(ctx, values); err == nil {
		b.written()
	}
	return err
}
