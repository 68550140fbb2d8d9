package collect

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const (
	drainTimeout = 20 * time.Second
	// pooledSize holds a datagram of one Ethernet frame, with its key and header.
	pooledSize = 1792
	// envelopeSize is what a waiting record takes beside its bytes, here and in the client.
	envelopeSize = 256
	// headerRoom is more than a record's key and header take, with the longest site name.
	headerRoom = 224
	// stallAfter is how long records may wait without progress before it is a problem.
	stallAfter = 10 * time.Second
)

// outbox holds records until Kafka has them. It counts the memory that they
// take, not their length, so that tiny datagrams cannot exceed its limit.
type outbox struct {
	env    *stage.Env
	client *kgo.Client
	pacer  *pacer // nil unless the broker is embedded
	topic  string
	limit  int64
	pool   sync.Pool

	used     atomic.Int64
	waiting  atomic.Int64
	stored   atomic.Uint64
	refused  *telemetry.Counter
	logLimit *rate.Sometimes

	mu         sync.Mutex // guards the two below, which only report uses
	seenStored uint64
	seenMoving time.Time
}

// envelope is one record on its way.
type envelope struct {
	record kgo.Record
	buf    []byte
	done   func(*kgo.Record, error)
}

// NewProducer returns a client with the collector's settings for a topic. It
// connects at its first use.
func NewProducer(env *stage.Env, topic string, more ...kgo.Opt) (*kgo.Client, error) {
	longest := linger
	if env.Config.Kafka.Embedded() {
		longest = embeddedLinger
	}
	return env.Kafka.NewLazyClient(append(more,
		kgo.DefaultProduceTopic(topic),
		kgo.MaxBufferedRecords(math.MaxInt32), // the outbox has its own limit
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerLinger(longest),
	)...)
}

func newOutbox(env *stage.Env, topic string, gate *gate) (*outbox, error) {
	options := gate.options()
	var pace *pacer
	if env.Config.Kafka.Embedded() {
		pace = newPacer()
		options = append(options, kgo.WithHooks(pace))
	}
	client, err := NewProducer(env, topic, options...)
	if err != nil {
		return nil, err
	}
	o := &outbox{
		env: env, client: client, pacer: pace, topic: topic, limit: int64(env.Config.Collect.Buffer),
		refused:  env.Dropped(stageName, "kafka_refused", "Kafka refused records with an error that a retry cannot fix. The log has that error."),
		logLimit: retry.Occasionally(), seenMoving: time.Now(),
	}
	metrics, labels := promauto.With(env.Metrics), prometheus.Labels{"topic": topic}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "weir_collect_buffer_used_ratio", Help: "The share of collect.buffer in use.", ConstLabels: labels,
	}, o.fill)
	metrics.NewCounterFunc(prometheus.CounterOpts{
		Name: "weir_collect_stored_records_total", Help: "Records that Kafka has acknowledged.", ConstLabels: labels,
	}, func() float64 { return float64(o.stored.Load()) })
	env.Status.Add(o.report)
	return o, nil
}

func (o *outbox) fill() float64 { return float64(o.used.Load()) / float64(o.limit) }

// full reports whether the limit is reached. Each sender can pass it by the
// one record that it is about to send.
func (o *outbox) full() bool { return o.used.Load() >= o.limit }

// recordValue is a schemas.Datagram or a schemas.BMPRecord.
type recordValue interface{ AppendRecord([]byte) []byte }

// send queues a record whose payload has the given size. It never blocks.
func (o *outbox) send(sender netip.Addr, value recordValue, size int) {
	e := o.envelope(headerRoom + size)
	key := schemas.AppendKey(e.buf, o.env.Config.Site, sender)
	e.record = kgo.Record{Key: key, Value: value.AppendRecord(key[len(key):])}
	o.used.Add(e.size())
	o.waiting.Add(1)
	o.client.Produce(context.Background(), &e.record, e.done)
	if o.pacer != nil {
		o.pacer.noteRecord()
	}
}

// pace runs the pacer, if there is one, until ctx ends.
func (o *outbox) pace(ctx context.Context) error {
	if o.pacer != nil {
		// With a context that has ended, Flush ends every linger and waits for nothing.
		ended, end := context.WithCancel(ctx)
		end()
		o.pacer.run(ctx, func() { _ = o.client.Flush(ended) })
	}
	return nil
}

func (e *envelope) size() int64 { return int64(cap(e.buf) + envelopeSize) }

func (o *outbox) envelope(size int) *envelope {
	if size <= pooledSize {
		if e, ok := o.pool.Get().(*envelope); ok {
			return e
		}
	}
	e := &envelope{buf: make([]byte, 0, max(size, pooledSize))}
	e.done = func(_ *kgo.Record, err error) { o.finish(e, err) }
	return e
}

func (o *outbox) finish(e *envelope, err error) {
	if err == nil {
		o.stored.Add(1)
	} else {
		o.refused.Add(1)
		o.logLimit.Do(func() {
			o.env.Log.Error("a record did not reach Kafka", "topic", o.topic, "error", kafka.Denied(err, "Write", o.topic))
		})
	}
	o.used.Add(-e.size())
	o.waiting.Add(-1)
	if cap(e.buf) == pooledSize {
		o.pool.Put(e)
	}
}

// drain waits until Kafka has every record.
func (o *outbox) drain(ctx context.Context) error {
	if err := o.client.Flush(ctx); err != nil && o.waiting.Load() > 0 {
		return fmt.Errorf("%d records of %s are lost: Kafka did not take them within %v of the stop",
			o.waiting.Load(), o.topic, drainTimeout)
	}
	return nil
}

func (o *outbox) report(r *status.Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	stored, waiting := o.stored.Load(), o.waiting.Load()
	if stored != o.seenStored || waiting == 0 {
		o.seenStored, o.seenMoving = stored, r.Time
	}
	if r.Time.Sub(o.seenMoving) >= stallAfter {
		r.AddProblem("collector "+r.Node,
			fmt.Sprintf("Kafka is not taking %s: %d records wait, and the buffer is %.0f%% full.",
				o.topic, waiting, 100*o.fill()),
			"Bring Kafka back before the buffer fills, and don't stop this collector meanwhile.")
	}
}
