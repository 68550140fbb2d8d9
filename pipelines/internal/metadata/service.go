// Package metadata keeps what is known about exporters, interfaces and
// addresses up to date, from the config, files, polls and Kafka, and gives it to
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
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/metadata/cache"
	"github.com/weirflow/weir/pipelines/internal/metadata/snmp"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const trimInterval = time.Hour

// Service holds one process's metadata.
type Service struct {
	live      *config.Live
	telemetry *telemetry.Telemetry
	kafka     kafka.Cluster
	client    *kgo.Client // nil unless opened
	cache     *cache.Cache
	store     *statelog.Reader
	poller    *poller

	snapshot atomic.Pointer[enrich.Knowledge]
	asNames  atomic.Pointer[map[uint32]string]
	publish  sync.Mutex // orders the changes of snapshot

	networkLists atomic.Pointer[[][]enrich.NetworkEntry]

	fetched     fetched
	problems    status.Problems
	communities snmp.Communities

	// These belong to the goroutine that calls refresh.
	settings       *config.Enrich
	files          files
	inventoryLists []*inventory // that the snapshot has
}

// Offline reads the config and the files that it names. It reaches no server.
func Offline(live *config.Live) (*Service, error) {
	m := newService(live, telemetry.Discard())
	return m, m.refresh()
}

// ReadOnly is Offline plus what Kafka holds now. It polls nothing, and needs no Run.
func ReadOnly(ctx context.Context, live *config.Live, k kafka.Cluster, t *telemetry.Telemetry) (*Service, error) {
	m := newService(live, t)
	if err := m.connect(ctx, k); err != nil {
		return nil, err
	}
	m.client.Close()
	return m, m.refresh()
}

// Open is like ReadOnly, for a Service that Run keeps up to date.
func Open(ctx context.Context, live *config.Live, k kafka.Cluster, t *telemetry.Telemetry) (*Service, error) {
	m := newService(live, t)
	if err := m.connect(ctx, k); err != nil {
		return nil, err
	}
	m.poller = newPoller(m)
	err := m.cache.Create(ctx)
	if err == nil {
		m.poller.fetchMissingLists(ctx)
		err = errors.Join(m.cache.CatchUp(ctx), m.refresh())
	}
	if err != nil {
		m.client.Close()
		return nil, err
	}
	live.Guard(func(next *config.Config) error { return checkNewFiles(&live.Current().Enrich, &next.Enrich) })
	t.Status.Annotate(m.nameExporters)
	return m, nil
}

func newService(live *config.Live, t *telemetry.Telemetry) *Service {
	m := &Service{live: live, telemetry: t}
	m.snapshot.Store(&enrich.Knowledge{})
	return m
}

func (m *Service) connect(ctx context.Context, k kafka.Cluster) (err error) {
	m.kafka = k
	if m.client, err = m.kafka.NewClient(ctx); err != nil {
		return err
	}
	unreadable := m.telemetry.Dropped("enrich", "unreadable_metadata",
		"A record of "+schemas.TopicMetadata+" is damaged, or from a newer release. The log has the cause.")
	m.cache, m.store = cache.New(m.topic(schemas.TopicMetadata), m.receive, unreadable.Add), m.newStoreReader()
	if err = m.cache.CatchUp(ctx); err == nil {
		err = m.store.CatchUp(ctx)
	}
	if err != nil {
		m.client.Close()
	}
	return err
}

func (m *Service) topic(name string) statelog.Topic {
	return statelog.Topic{Kafka: m.kafka, Client: m.client, Log: m.telemetry.Log, Name: name}
}

// Run follows Kafka, the files and the config, and polls, until ctx ends. It is
// for a Service from Open.
func (m *Service) Run(ctx context.Context) error {
	// The RIB's annotation matches exporters to routers. It needs the names that
	// Open's annotation adds, and diagnose needs its matches, so diagnose comes last.
	m.telemetry.Status.Annotate(m.diagnose)
	m.follow(ctx, m.poller.run, m.trimCache)
	return nil
}

// follow keeps the snapshot up to date, and runs some tasks beside that, until ctx ends.
func (m *Service) follow(ctx context.Context, tasks ...func(context.Context)) {
	defer m.client.Close()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { m.cache.Follow(ctx) })
	running.Go(func() { m.store.Follow(ctx) })
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	for retry.Sleep(ctx, filewatch.Interval) {
		_ = m.refresh() // what fails keeps its last good data, and shows in the status
	}
}

func (m *Service) trimCache(ctx context.Context) {
	for retry.Sleep(ctx, trimInterval) {
		if err := m.cache.Trim(ctx, time.Now()); err != nil && ctx.Err() == nil {
			m.telemetry.Log.Warn("cannot trim "+schemas.TopicMetadata, "error", err)
		}
	}
}

// NewEnricher returns an Enricher for one goroutine.
func (m *Service) NewEnricher() *enrich.Enricher { return enrich.NewEnricher(source{m}) }

// update publishes a changed copy of the snapshot.
func (m *Service) update(change func(*enrich.Knowledge)) {
	m.publish.Lock()
	defer m.publish.Unlock()
	next := *m.snapshot.Load()
	change(&next)
	m.snapshot.Store(&next)
}

// source is a Service as an Enricher sees it.
type source struct{ *Service }

func (s source) Knowledge() *enrich.Knowledge { return s.snapshot.Load() }

func (s source) Seen(id schemas.ExporterID, unlistedInterface bool) {
	if s.poller != nil {
		s.poller.seen(id, unlistedInterface)
	}
}

// Following is like ReadOnly, for a Service that Follow keeps up to date.
func Following(ctx context.Context, live *config.Live, k kafka.Cluster, t *telemetry.Telemetry) (*Service, error) {
	m := newService(live, t)
	if err := m.connect(ctx, k); err != nil {
		return nil, err
	}
	if err := m.refresh(); err != nil {
		m.client.Close()
		return nil, err
	}
	return m, nil
}

// Follow is like Run, but leaves the polling to the workers.
func (m *Service) Follow(ctx context.Context) { m.follow(ctx) }

// NetworkLists returns the operator's networks, as enrich.NewNetworks takes them.
// The pointer stays the same for as long as they do.
func (m *Service) NetworkLists() *[][]enrich.NetworkEntry { return m.networkLists.Load() }

// setProblems replaces a source's problems, and logs those that are new.
func (m *Service) setProblems(source string, found ...status.Problem) {
	for _, problem := range m.problems.Set(source, found...) {
		m.telemetry.Log.Warn(problem.What, "subject", problem.Subject)
	}
}
