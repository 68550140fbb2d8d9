package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	maxCounterPolls    = 128 // at once
	counterPollTimeout = 5 * time.Minute
	readingsPerRecord  = 500
)

type pollKey struct {
	schemas.ExporterID
	source schemas.CounterSource
}

func (k pollKey) String() string { return fmt.Sprint("counters ", k.Site, k.Addr, k.source) }

type pollRun struct {
	started time.Time
	running atomic.Bool
}

// pollCounters polls the exporters of the owned partitions, silent ones too, until ctx ends.
// It writes the readings to those partitions. Two workers that poll at once during a
// handover only add readings to the one series.
func (w *worker) pollCounters(ctx context.Context) error {
	client, err := w.env.Kafka.NewLazyClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return err
	}
	defer client.Close()
	var polls sync.WaitGroup
	defer polls.Wait()
	slots, states := make(chan struct{}, maxCounterPolls), map[pollKey]*pollRun{}
	// Polls start on multiples of their interval, so that one falls on each sample's edge.
	for retry.Sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))) {
		c, now, wanted := &w.env.Live.Current().Enrich, time.Now(), map[pollKey]bool{}
		if len(c.SNMP.Targets)+len(c.GNMI.Targets)+len(states) == 0 {
			continue
		}
		for _, e := range w.ownExporters() {
			for _, poll := range w.metadata.CounterPolls(c, e.id()) {
				key := pollKey{e.id(), poll.Source}
				if wanted[key] = true; states[key] == nil {
					states[key] = &pollRun{}
				}
				s := states[key]
				if !s.started.Before(now.Truncate(poll.Interval)) || s.running.Swap(true) {
					continue
				}
				s.started = now
				polls.Go(func() {
					defer s.running.Store(false)
					slots <- struct{}{}
					defer func() { <-slots }()
					w.pollOnce(ctx, client, e.partition, key, poll)
				})
			}
		}
		for key, s := range states {
			if !wanted[key] && !s.running.Load() {
				delete(states, key)
				w.problems.Set(key.String())
			}
		}
	}
	return ctx.Err()
}

func (w *worker) pollOnce(ctx context.Context, client *kgo.Client, partition int32, key pollKey, poll metadata.CounterPoll) {
	if ctx.Err() != nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, counterPollTimeout)
	defer cancel()
	readings, err := poll.Read(limited)
	var records []*kgo.Record
	for some := range slices.Chunk(readings, readingsPerRecord) {
		report := schemas.CounterReport{Exporter: key.ExporterID, Source: key.source, Origin: w.env.Config.Site, Readings: some}
		records = append(records, &kgo.Record{
			Topic: schemas.TopicFlows, Partition: partition, Key: schemas.AppendKey(nil, key.Site, key.Addr),
			Value: report.Datagram(schemas.At(time.Now())).AppendRecord(nil),
		})
	}
	if len(records) > 0 {
		err = errors.Join(err, kafka.Produce(limited, client, records...))
	}
	result := "ok"
	var problems []status.Problem
	if err != nil {
		result = "failed"
	}
	if err != nil && !w.metadata.LacksFirstPoll(key.ExporterID) { // or the poll for its names has said so
		problems = append(problems, status.Problem{
			Subject: metadata.ExporterSubject(key.ExporterID), What: fmt.Sprintf("Polling its counters by %v is failing: %v", key.source, err),
			Advice: "Check the router's access list, and its entry in enrich.snmp or enrich.gnmi. Counters are unknown where polls are more than 16 minutes apart.",
		})
	}
	if ctx.Err() == nil {
		w.metrics.counterPolls.WithLabelValues(key.source.String(), result).Inc()
		w.problems.Set(key.String(), problems...)
	}
}
