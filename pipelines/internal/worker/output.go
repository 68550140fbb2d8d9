package worker

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/schemas"
)

// outputTimeout turns a topic that takes nothing into a failure, which `weir status` shows.
const outputTimeout = 30 * time.Second

// output copies enriched flows to a topic, as one JSON object a record. Each
// flow gets there at least once.
type output struct {
	client  *kgo.Client
	topic   string
	columns schemas.Columns
	rowSize int // of the last flows, to size the next buffer
	done    func(*kgo.Record, error)
	failure atomic.Pointer[error]
}

func newOutput(client *kgo.Client, topic string, columns schemas.Columns) *output {
	o := &output{client: client, topic: topic, columns: columns}
	o.done = func(_ *kgo.Record, err error) {
		if err != nil {
			o.failure.CompareAndSwap(nil, new(err))
		}
	}
	return o
}

// send blocks while the client's buffer is full.
func (o *output) send(ctx context.Context, flows []schemas.Flow) {
	records := make([]kgo.Record, len(flows))
	buf := make([]byte, 0, len(flows)*(o.rowSize+o.rowSize/8))
	var key []byte
	for i := range flows {
		f := &flows[i]
		if i == 0 || f.Exporter != flows[i-1].Exporter || f.Site != flows[i-1].Site {
			key = schemas.AppendKey(nil, f.Site, f.Exporter)
		}
		start := len(buf)
		buf = o.columns.AppendJSON(buf, f)
		records[i] = kgo.Record{Topic: o.topic, Key: key, Value: buf[start:]}
		o.client.Produce(ctx, &records[i], o.done)
	}
	o.rowSize = len(buf) / len(flows)
}

// flush returns nil once Kafka has every flow sent so far.
func (o *output) flush(ctx context.Context) error {
	err := o.client.Flush(ctx)
	if failure := o.failure.Load(); failure != nil {
		err = *failure
	}
	if err != nil {
		return fmt.Errorf("writing to worker.output_topic %s: %w", o.topic, err)
	}
	return nil
}
