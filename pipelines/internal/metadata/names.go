package metadata

import (
	"context"
	"time"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// ExportASNames gives store the names of AS numbers, at once and whenever they
// change, until ctx ends. It retries after a failure, and returns nil.
func (m *Service) ExportASNames(ctx context.Context, store func(context.Context, map[uint32]string) error) error {
	var stored *map[uint32]string
	warn := retry.Occasionally()
	for wait := time.Duration(0); retry.Sleep(ctx, wait); {
		names := m.asNames.Load()
		if wait = time.Second; names == stored || len(*names) == 0 {
			continue
		}
		if err := store(ctx, *names); err == nil {
			stored = names
		} else if wait = retryAfter; ctx.Err() == nil {
			warn.Do(func() { m.telemetry.Log.Warn("cannot store the names of AS numbers; trying again", "error", err) })
		}
	}
	return nil
}
