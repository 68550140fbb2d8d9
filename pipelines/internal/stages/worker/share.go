package worker

import (
	"context"

	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// StartSharing is Start for a worker that lends its routes and metadata to later
// stages of its process.
func StartSharing(with *processor.Sources) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		runner, err := Start(ctx, env)
		if w, ok := runner.(*worker); ok {
			*with = processor.Sources{RIB: w.routes.RIB(), Metadata: w.metadata}
		}
		return runner, err
	}
}
