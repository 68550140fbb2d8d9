package clickhouse

import (
	"context"

	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
)

// Write makes one attempt at a declared range, for a sink of the exactly-once loop.
func (s *Store) Write(ctx context.Context, b Batch, a exactlyonce.Attempt) error {
	if a.Uncertain {
		return s.reconcileWhole(ctx, b, Range(a.Range), a.Fence)
	}
	if err := s.Insert(ctx, b, Range(a.Range)); err != nil || !a.Verify {
		return err
	}
	return s.Reconcile(ctx, b, Range(a.Range), a.Fence)
}
