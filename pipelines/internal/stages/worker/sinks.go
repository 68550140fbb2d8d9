package worker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/schemas"
)

// sink is where one partition's flows go.
type sink interface {
	exactlyonce.Sink
	// Append takes flows, which are valid only during the call. Repeat says that
	// an earlier owner has flushed its sinks for them.
	Append(ctx context.Context, flows []schemas.Flow, repeat bool)
}

// newSinks returns the sinks that the config asks for. The client is the partition's own.
func (w *worker) newSinks(client *kgo.Client) (sinks []sink) {
	conf := &w.env.Config.Worker
	if !conf.OutputOnly {
		sinks = append(sinks, &clickhouseSink{worker: w, batch: &rowBatch{Flows: w.store.NewBatch()}})
	}
	if conf.OutputTopic != "" {
		sinks = append(sinks, newKafkaSink(client, conf, w.columns, w.metrics.output))
	}
	return sinks
}
