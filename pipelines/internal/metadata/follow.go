package metadata

import (
	"context"
	"sync"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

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
func (m *Service) Follow(ctx context.Context) {
	defer m.client.Close()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { m.cache.Follow(ctx) })
	helpers.Go(func() { m.store.Follow(ctx) })
	for retry.Sleep(ctx, filewatch.Interval) {
		_ = m.refresh() // as in Run
	}
}

// NetworkLists returns the operator's networks, as enrich.NewNetworks takes them.
// The pointer stays the same for as long as they do.
func (m *Service) NetworkLists() *[][]enrich.NetworkEntry { return m.networkLists.Load() }
