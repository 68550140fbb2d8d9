package worker

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/schemas"
)

const (
	// outputTimeout turns a topic that takes nothing into a failure, which `weir status` shows.
	outputTimeout = 30 * time.Second
	// A partition has at most so many parcels, of so many flows, on their way:
	// about 6 MB, which keeps a broker busy.
	parcels, parcelFlows = 14, 288
)

// output copies enriched flows to a topic, as one JSON object a record. Each
// flow gets there at least once.
type output struct {
	client  *kgo.Client
	topic   string
	encoder jsonEncoder
	warmed  byte // keeps the compiler from dropping the reads of warm
	written prometheus.Counter
	made    int
	free    chan *parcel
	failure atomic.Pointer[error]
}

// parcel is the memory of some records, to be used again once Kafka has answered for all.
type parcel struct {
	records [parcelFlows]kgo.Record
	text    []byte
	waiting atomic.Int32
	done    func(*kgo.Record, error)
}

func newOutput(client *kgo.Client, topic string, columns schemas.Columns, written prometheus.Counter) *output {
	return &output{client: client, topic: topic, encoder: newJSONEncoder(columns), written: written, free: make(chan *parcel, parcels)}
}

func (o *output) fail(err error) { o.failure.CompareAndSwap(nil, &err) }

func (o *output) newParcel() *parcel {
	p := &parcel{}
	p.done = func(_ *kgo.Record, err error) {
		if err == nil {
			o.written.Inc()
		} else {
			o.fail(err)
		}
		if p.waiting.Add(-1) == 0 {
			o.free <- p
		}
	}
	return p
}

// send blocks while all parcels are on their way. After a failure it does
// nothing, since the whole batch will be sent again.
func (o *output) send(ctx context.Context, flows []schemas.Flow) {
	for flows := range slices.Chunk(flows, parcelFlows) {
		if o.failure.Load() != nil {
			return
		}
		if len(o.free) == 0 && o.made < parcels {
			o.made++
			o.free <- o.newParcel()
		}
		select {
		case <-ctx.Done():
			o.fail(ctx.Err())
		case p := <-o.free:
			o.fill(p, flows)
			p.waiting.Store(int32(len(flows)))
			for i := range flows {
				o.client.Produce(ctx, &p.records[i], p.done)
			}
		}
	}
}

func (o *output) fill(p *parcel, flows []schemas.Flow) {
	text, now := p.text[:0], time.Now()
	o.warmed = warm(flows)
	var key []byte
	for i := range flows {
		f := &flows[i]
		if start := len(text); i == 0 || f.Exporter != flows[i-1].Exporter || f.Site != flows[i-1].Site {
			text = schemas.AppendKey(text, f.Site, f.Exporter)
			key = text[start:]
		}
		start := len(text)
		text = o.encoder.append(text, f)
		p.records[i] = kgo.Record{Topic: o.topic, Key: key, Value: text[start:], Timestamp: now}
	}
	p.text = text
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
