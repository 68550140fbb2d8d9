package collect

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	linger = 20 * time.Millisecond

	// The embedded broker keeps memory for each batch that it holds, however small.
	// So a topic gets batchRate of them a second in the long run, and saves up what
	// it does not use. While it has none left, records wait up to embeddedLinger.
	batchRate      = 8
	savedBatches   = batchRate * 600
	embeddedLinger = 500 * time.Millisecond
)

// pacer cuts the embedded broker's long linger short, as often as the batches allow.
type pacer struct {
	batches *rate.Limiter
	queued  chan struct{}
}

func newPacer() *pacer {
	return &pacer{rate.NewLimiter(batchRate, savedBatches), make(chan struct{}, 1)}
}

// noteRecord must follow each record that is given to the client.
func (p *pacer) noteRecord() {
	select {
	case p.queued <- struct{}{}:
	default:
	}
}

// OnProduceBatchWritten is a hook that charges for a batch. Those that the client
// sends by itself, when full or after the long linger, run up a second's debt at most.
func (p *pacer) OnProduceBatchWritten(kgo.BrokerMetadata, string, int32, kgo.ProduceBatchMetrics) {
	if p.batches.Tokens() > -batchRate {
		p.batches.Reserve()
	}
}

// run calls send, which must not block, whenever the records that wait are due.
func (p *pacer) run(ctx context.Context, send func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.queued:
		}
		for retry.Sleep(ctx, linger) {
			if p.batches.Tokens() >= 1 {
				break
			}
		}
		send()
	}
}
