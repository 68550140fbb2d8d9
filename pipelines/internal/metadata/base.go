// Package metadata keeps what is known about exporters, interfaces and
// addresses up to date, from the config, files, polls and Kafka, and lends it to
// workers as immutable snapshots.
package metadata

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/metadata/cache"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const trimInterval = time.Hour

// Base is one process's knowledge.
type Base struct {
	env    *stage.Env
	client *kgo.Client // nil unless opened
	shelf  *cache.Shelf
	store  *statelog.Reader
	poller *poller

	snapshot atomic.Pointer[enrich.Knowledge]
	asNames  atomic.Pointer[map[uint32]string]
	publish  sync.Mutex // orders the changes of snapshot

	learned  learned
	problems problems

	// These belong to the goroutine that calls refresh.
	settings *config.Enrich
	files    files
}

// Offline reads the config and the files that it names. It reaches no server.
func Offline(env *stage.Env) (*Base, error) {
	b := newBase(env)
	return b, b.refresh()
}

// ReadOnly is Offline plus what Kafka holds now. It polls nothing, and needs no Run.
func ReadOnly(ctx context.Context, env *stage.Env) (*Base, error) {
	b := newBase(env)
	if err := b.connect(ctx); err != nil {
		return nil, err
	}
	b.client.Close()
	return b, b.refresh()
}

// Open is like ReadOnly, for a Base that Run keeps up to date.
func Open(ctx context.Context, env *stage.Env) (*Base, error) {
	b := newBase(env)
	if err := b.connect(ctx); err != nil {
		return nil, err
	}
	b.poller = newPoller(b)
	err := b.shelf.Create(ctx)
	if err == nil {
		b.poller.fetchMissingLists(ctx)
		err = errors.Join(b.shelf.CatchUp(ctx), b.refresh())
	}
	if err != nil {
		b.client.Close()
		return nil, err
	}
	env.Live.Guard(func(next *config.Config) error { return checkNewFiles(&env.Live.Current().Enrich, &next.Enrich) })
	env.Status.Annotate(b.nameExporters)
	return b, nil
}

func newBase(env *stage.Env) *Base {
	b := &Base{env: env}
	b.snapshot.Store(&enrich.Knowledge{})
	return b
}

func (b *Base) connect(ctx context.Context) (err error) {
	if b.client, err = b.env.Kafka.NewClient(ctx); err != nil {
		return err
	}
	unreadable := b.env.Dropped("enrich", "unreadable_metadata",
		"A record of "+schemas.TopicMetadata+" is damaged, or from a newer release. The log has the cause.")
	b.shelf, b.store = cache.New(b.topic(schemas.TopicMetadata), b.receive, unreadable.Add), b.newStoreReader()
	if err = b.shelf.CatchUp(ctx); err == nil {
		err = b.store.CatchUp(ctx)
	}
	if err != nil {
		b.client.Close()
	}
	return err
}

func (b *Base) topic(name string) statelog.Topic {
	return statelog.Topic{Kafka: b.env.Kafka, Client: b.client, Log: b.env.Log, Name: name}
}

// Run follows Kafka, the files and the config, and polls, until ctx ends. It is
// for a Base from Open.
func (b *Base) Run(ctx context.Context) error {
	defer b.client.Close()
	// Not in Open: the RIB matches exporters to routers between these two notes.
	b.env.Status.Annotate(b.diagnose)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { b.shelf.Follow(ctx) })
	helpers.Go(func() { b.store.Follow(ctx) })
	helpers.Go(func() { b.poller.run(ctx) })
	helpers.Go(func() {
		for retry.Sleep(ctx, trimInterval) {
			if err := b.shelf.Trim(ctx, time.Now()); err != nil && ctx.Err() == nil {
				b.env.Log.Warn("cannot trim "+schemas.TopicMetadata, "error", err)
			}
		}
	})
	for retry.Sleep(ctx, filewatch.Interval) {
		_ = b.refresh() // what fails keeps its last good data, and shows in the status
	}
	return nil
}

// NewEnricher returns an Enricher for one goroutine.
func (b *Base) NewEnricher() *enrich.Enricher { return enrich.NewEnricher(source{b}) }

// update publishes a changed copy of the snapshot.
func (b *Base) update(change func(*enrich.Knowledge)) {
	b.publish.Lock()
	defer b.publish.Unlock()
	next := *b.snapshot.Load()
	change(&next)
	b.snapshot.Store(&next)
}

// source is a Base as an Enricher sees it.
type source struct{ *Base }

func (s source) Knowledge() *enrich.Knowledge { return s.snapshot.Load() }

func (s source) Seen(id schemas.ExporterID, unlistedInterface bool) {
	if s.poller != nil {
		s.poller.seen(id, unlistedInterface)
	}
}
