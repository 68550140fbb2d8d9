package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	masterOffer = "$store/" // a master offers this prefix plus its store's name
	maxCopies   = 16        // each may take a store's whole size in memory
)

// copyStores keeps a copy of each reachable store in this site's Kafka, so that commands can
// read it while the master is down, even if the master is their only way into the mesh. The
// networks store is left to mirrorNetworks.
func (r *relay) copyStores(ctx context.Context) error {
	var copying sync.WaitGroup
	defer copying.Wait()
	copied := map[string]bool{}
	for retry.Sleep(ctx, time.Second) {
		for _, name := range r.offeredStores() {
			if copied[name] || name == NetworksStore || r.masters[name] != nil {
				continue
			}
			if len(copied) == maxCopies {
				r.fail("copying stores", fmt.Errorf("a site keeps copies of %d stores at most, and has none of %s", maxCopies, name))
				break
			}
			copied[name] = true
			copying.Go(func() {
				_ = r.keepRunning(ctx, "this site's copy of the store "+name, func(working func()) error { return r.copyStore(ctx, name, working) })
			})
		}
	}
	return nil
}

// offeredStores lists the stores whose masters this site follows.
func (r *relay) offeredStores() (names []string) {
	for _, n := range r.node.Nodes() {
		for _, offer := range n.Offers {
			if name, found := strings.CutPrefix(offer, masterOffer); found && config.IsStoreName(name) && len(r.node.Masters(name)) > 0 {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func (r *relay) copyStore(ctx context.Context, name string, working func()) error {
	clone, err := r.node.Clone(name)
	if err != nil {
		return err
	}
	defer clone.Close()
	return r.copyToTopic(ctx, clone, name, schemas.TopicClonePrefix+name, working, func(c overlay.Change) ([]byte, error) {
		c.Kind = overlay.Inserted // so that an entry has the same bytes in a snapshot and in an update
		return c.AppendBinary([]byte{storeVersion})
	})
}

// copyToTopic keeps a topic equal to a store, until ctx ends or a write fails. Encode
// returns an entry's value in the topic, or nil to leave the entry out.
func (r *relay) copyToTopic(ctx context.Context, store *overlay.Store, name, topic string, working func(), encode func(overlay.Change) ([]byte, error)) error {
	var table *statelog.Table
	return store.Watch(ctx, func(changes []overlay.Change) (err error) {
		values := map[string][]byte{}
		if table == nil { // the first call has the whole store, so any other key in the topic is erased
			if table, err = r.openTable(ctx, topic); err != nil {
				return err
			}
			for key := range table.Values {
				values[key] = nil
			}
		}
		for _, c := range changes {
			if c.Removes() {
				values[c.Key] = nil
			} else if values[c.Key], err = encode(c); err != nil {
				return err
			}
		}
		maps.DeleteFunc(values, func(key string, value []byte) bool {
			held, found := table.Values[key]
			return found == (value != nil) && bytes.Equal(held, value)
		})
		if table.EmptiedBy(values) {
			if err := r.confirmEmpty(name); err != nil {
				return fmt.Errorf("the store looks empty, but the copy keeps its %d entries, because %w", len(table.Values), err)
			}
		}
		if err = table.Save(ctx, values); err == nil {
			working()
		}
		return err
	})
}

// ErrNoCopy says that this site's relay has never saved an entry of a store.
var ErrNoCopy = errors.New("this site has no copy of the store")

// Copy is a store as this site's relay last saved it.
type Copy struct {
	Values  map[string]overlay.Value
	Changed time.Time // when the relay last saved a change
}

// ReadCopy reads a store from this site's Kafka. It needs neither the mesh nor the relay.
func ReadCopy(ctx context.Context, env *stage.Env, name string) (*Copy, error) {
	if !config.IsStoreName(name) {
		return nil, ErrNoCopy
	}
	topic := schemas.TopicClonePrefix + name
	if slices.Contains(env.Config.Relay.Stores, name) {
		topic = schemas.TopicStorePrefix + name
	} else if name == NetworksStore {
		topic = schemas.TopicNetworks
	}
	client, err := env.Kafka.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	saved, found := &Copy{Values: map[string]overlay.Value{}}, false
	table := &statelog.Table{Topic: statelog.Topic{Kafka: env.Kafka, Client: client, Log: env.Log, Name: topic}, Values: statelog.Values{}}
	reader := statelog.Reader{Topic: table.Topic, Restart: func() { clear(table.Values) }, Take: func(record *kgo.Record) {
		table.Values.Take(record)
		saved.Changed, found = record.Timestamp, true
	}}
	if err := reader.CatchUp(ctx); err != nil {
		return nil, err
	} else if !found {
		return nil, ErrNoCopy
	}
	if topic == schemas.TopicNetworks {
		for key, record := range table.Values {
			text, err := metadata.NetworkText(string(record))
			if err != nil {
				return nil, fmt.Errorf("key %q of topic %s: %w", key, topic, err)
			}
			saved.Values[key] = overlay.Text(text)
		}
		return saved, nil
	}
	changes, err := backend{table: table}.Load(ctx)
	for _, c := range changes {
		saved.Values[c.Key] = c.Value
	}
	return saved, err
}
