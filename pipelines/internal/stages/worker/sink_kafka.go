package worker

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

const (
	// outputTimeout turns a topic that takes nothing into a failure, which `weir status` shows.
	outputTimeout = 30 * time.Second
	// A partition has at most so many buffers, of so many flows, on their way:
	// about 6 MB, which keeps a broker busy.
	maxBuffers, bufferFlows = 14, 288
)

// kafkaSink copies enriched flows to a topic, as one JSON object a record. Each
// flow gets there at least once.
type kafkaSink struct {
	client  *kgo.Client
	topic   string
	encoder jsonEncoder
	only    bool // there is no other sink
	written prometheus.Counter
	made    int
	free    chan *recordBuffer
	failure atomic.Pointer[error]
}

// recordBuffer is the memory of some records, to be used again once Kafka has answered for all.
type recordBuffer struct {
	records [bufferFlows]kgo.Record
	text    []byte
	waiting atomic.Int32
	done    func(*kgo.Record, error)
}

func newKafkaSink(client *kgo.Client, conf *config.Worker, columns schemas.Columns, written prometheus.Counter) *kafkaSink {
	return &kafkaSink{
		client: client, topic: conf.OutputTopic, only: conf.OutputOnly,
		encoder: newJSONEncoder(columns), written: written, free: make(chan *recordBuffer, maxBuffers),
	}
}

func (o *kafkaSink) fail(err error) { o.failure.CompareAndSwap(nil, &err) }

func (o *kafkaSink) newBuffer() *recordBuffer {
	p := &recordBuffer{}
	p.done = func(_ *kgo.Record, err error) {
		if err == nil {
			o.written.Inc()
		} else {
			o.fail(kafka.Denied(err, "Write", o.topic))
		}
		if p.waiting.Add(-1) == 0 {
			o.free <- p
		}
	}
	return p
}

// Append blocks while all buffers are on their way. After a failure it does
// nothing, since the whole batch will be sent again.
func (o *kafkaSink) Append(ctx context.Context, flows []schemas.Flow, repeat bool) {
	if repeat && !o.only { // a range is declared only after its output, if that owner had any
		return
	}
	for flows := range slices.Chunk(flows, bufferFlows) {
		if o.failure.Load() != nil {
			return
		}
		if len(o.free) == 0 && o.made < maxBuffers {
			o.made++
			o.free <- o.newBuffer()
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

func (o *kafkaSink) fill(p *recordBuffer, flows []schemas.Flow) {
	text, now := p.text[:0], time.Now()
	prefetchTexts(flows)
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

// Flush succeeds once Kafka has every flow sent so far.
func (o *kafkaSink) Flush(ctx context.Context) (bool, error) {
	err := o.client.Flush(ctx)
	if failure := o.failure.Load(); failure != nil {
		err = *failure
	}
	if err != nil {
		return false, fmt.Errorf("writing to worker.output_topic %s: %w", o.topic, err)
	}
	return false, nil
}

func (*kafkaSink) Store(context.Context, exactlyonce.Attempt) error { return nil }
func (*kafkaSink) Reset()                                           {}
