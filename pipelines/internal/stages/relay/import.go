package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	checkpointInterval = 5 * time.Second
	drainTime          = 5 * time.Second // for a write that is under way at shutdown
	refusedPause       = 10 * time.Second
	refusedPoll        = 200 * time.Millisecond
	slowWrite          = 15 * time.Second
	retryPause         = 2 * time.Second
	defaultBatchLimit  = 1 << 20 // Kafka's own max.message.bytes, about
	batchOverhead      = 128
)

// importer writes one source's records to this site's Kafka.
type importer struct {
	*relay
	source      source
	subject     string
	origin      []byte
	ledger      *ledger
	writer      *kgo.Client
	limit       int // the largest batch that the topic takes
	imported    prometheus.Counter
	siteChecker siteChecker
	warned      time.Time // when dropForeign last logged
}

// importStream serves one stream. The overlay calls it again when it returns.
func (r *relay) importStream(ctx context.Context, stream *overlay.Stream) {
	s, ok := parseSource(stream.Channel)
	if !ok {
		r.failImport(stream, "import from "+stream.Producer, fmt.Errorf("the name of its channel %q cannot be parsed; run the same release at both sites", stream.Channel))
		retry.Sleep(ctx, time.Minute)
		return
	}
	claimed := "offer of " + s.topic + " as " + s.site + " by " + stream.Producer
	if sites := stream.Sites(); r.credentials.Load() != nil && !slices.Contains(sites, s.site) {
		r.refuse(ctx, stream, claimed,
			fmt.Errorf("it offers the records of the site %s, and its certificate is for %s", s.site, strings.Join(sites, " and ")))
		return
	}
	r.recovered(claimed)
	// If two relays of a site offer the same topic, the second stands by.
	token, _ := r.sources.LoadOrStore(s.group(), make(chan struct{}, 1))
	select {
	case token.(chan struct{}) <- struct{}{}:
		defer func() { <-token.(chan struct{}) }()
	case <-ctx.Done():
		return
	}
	i := &importer{relay: r, source: s, subject: "import of " + s.topic + " from " + s.site, origin: s.origin()}
	switch err := i.run(ctx, stream); {
	case errors.Is(err, overlay.ErrRefused):
		r.refuse(ctx, stream, i.subject, fmt.Errorf("%s does not send it to this site; add %s to relay.export_to there. The records wait in its Kafka",
			stream.Producer, r.node.Site(r.node.ID())))
	case ctx.Err() == nil && !errors.Is(err, overlay.ErrBroken):
		r.failImport(stream, i.subject, err)
		retry.Sleep(ctx, retryPause)
	}
}

// refuse reports an import that is not allowed. It returns when it is time to ask
// again, or once the offer has gone, as when the exporter restarts with other settings.
func (r *relay) refuse(ctx context.Context, stream *overlay.Stream, subject string, why error) {
	r.refusals.Store(subject, true)
	r.failImport(stream, subject, why)
	for end := time.Now().Add(refusedPause); time.Now().Before(end) && r.stillOffered(stream); {
		if !retry.Sleep(ctx, refusedPoll) {
			return
		}
	}
}

// failImport shows a failure in the status until the import recovers, or its topic is no longer offered.
func (r *relay) failImport(stream *overlay.Stream, subject string, err error) {
	r.fail(subject, err)
	r.failedImports.Store(subject, stream)
}

// forgetWithdrawnImports clears the failures of imports that nothing will retry.
func (r *relay) forgetWithdrawnImports() {
	for subject, stream := range r.failedImports.Range {
		if !r.stillOffered(stream.(*overlay.Stream)) {
			r.recovered(subject.(string))
		}
	}
}

func (r *relay) stillOffered(stream *overlay.Stream) bool {
	return slices.ContainsFunc(r.node.Nodes(), func(n overlay.NodeInfo) bool {
		return n.ID == stream.Producer && slices.Contains(n.Offers, stream.Channel)
	})
}

func (i *importer) run(ctx context.Context, stream *overlay.Stream) error {
	topic := i.source.topic
	if err := i.ensureOwnTopic(ctx, topic); err != nil {
		return err
	}
	info, err := i.env.Kafka.EnsureTopic(ctx, i.client, kafka.Topic{Name: topic, Partitions: i.source.partitions, Retention: i.env.Config.Kafka.Retention})
	if err != nil {
		return err
	}
	if newSource(topic, i.env.Config.Site, info) == i.source { // another relay on this same Kafka
		<-ctx.Done()
		return nil
	}
	i.awaitEarlierImports(ctx, i.source)
	held, err := takeLease(ctx, i.client, i.source, claim{node: i.node.ID(), started: i.started.UnixNano()}, leasePoll)
	if err != nil {
		return err
	}
	if i.ledger, err = openLedger(ctx, i.env, i.client, held); err != nil {
		return err
	}
	// All records of a round are buffered before any is sent. If one fails, so do
	// all after it in its partition, and the topic never has a gap.
	i.limit = max(512, min(cmp.Or(kafka.MaxMessageBytes(ctx, i.client, topic), defaultBatchLimit), 2*overlay.MaxPayload))
	i.writer, err = i.env.Kafka.NewLazyClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32), kgo.ProducerBatchMaxBytes(int32(i.limit)), kgo.StopProducerOnDataLossDetected())
	if err != nil {
		return err
	}
	defer i.writer.Close()
	i.imported = i.metrics.imported.WithLabelValues(topic, i.source.site)
	if err := stream.Join(encodeRequest(i.ledger.offsets(), i.ledger.openBookmarks())); err != nil {
		return err
	}
	return i.follow(ctx, stream)
}

func (i *importer) follow(ctx context.Context, stream *overlay.Stream) error {
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, cancel) })()
	// Clear an earlier failure after a while, even if there is nothing to write.
	defer time.AfterFunc(checkpointInterval, func() { i.recovered(i.subject) }).Stop()
	for saved := time.Now(); ; {
		events, err := receive(ctx, stream)
		if err != nil {
			// Nothing is in flight, so a closed checkpoint spares the next start a read of the topic. If
			// it cannot be saved, the next start is only slower.
			if i.ledger.save(writing, closed) == nil {
				_ = i.ledger.lease.release(writing) // if this fails, the lease expires
			}
			return err
		}
		if err := i.ledger.lease.hold(writing); err != nil {
			return err
		}
		if len(events) == 0 {
			continue
		}
		if i.credentials.Load() != nil {
			i.siteChecker.topic, i.siteChecker.sites = i.source.topic, stream.Sites()
		}
		if err := i.write(writing, events); err != nil {
			return err
		}
		stream.Ack()
		i.recovered(i.subject)
		if time.Since(saved) > checkpointInterval {
			if err := i.ledger.save(writing, open); err != nil {
				return err
			}
			saved = time.Now()
		}
	}
}

// receive returns no events if none come before the lease is due for renewal.
func receive(ctx context.Context, stream *overlay.Stream) ([][]byte, error) {
	wait, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	events, err := stream.Receive(wait)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, ctx.Err()
	}
	return events, err
}

// write returns once Kafka has the events' records.
func (i *importer) write(ctx context.Context, events [][]byte) error {
	defer time.AfterFunc(slowWrite, func() { i.fail(i.subject, errors.New("this site's Kafka does not answer")) }).Stop()
	var (
		result kgo.FirstErrPromise
		halt   error // why the round ends early; what came before is still written
		count  int
	)
	for _, event := range events {
		var n int
		n, halt = i.buffer(ctx, event, &result)
		if count += n; halt != nil {
			break
		}
	}
	if err := i.writer.Flush(ctx); err != nil {
		return err
	}
	if err := result.Err(); err != nil {
		return fmt.Errorf("writing to %s: %w", i.source.topic, kafka.Denied(err, "Write", i.source.topic))
	}
	i.imported.Add(float64(count))
	return halt
}

func (i *importer) buffer(ctx context.Context, event []byte, result *kgo.FirstErrPromise) (count int, err error) {
	partition, next, records, err := parseChunk(event, i.origin)
	if err != nil || partition >= i.source.partitions {
		return 0, cmp.Or(err, errChunk)
	}
	position := &i.ledger.positions[partition]
	for n := range records {
		record := &records[n]
		if claim, foreign := i.siteChecker.foreign(record); foreign {
			i.dropForeign(claim)
			continue
		}
		if size := recordSize(record) + batchOverhead + len(i.source.topic); size > i.limit {
			return count, fmt.Errorf("the record at offset %d of partition %d needs %d bytes, and the topic here takes %d; raise its max.message.bytes",
				record.Offset, partition, size, i.limit)
		}
		record.Topic, record.Partition = i.source.topic, position.destination
		i.writer.Produce(ctx, record, result.Promise())
		count++
	}
	position.next = next
	return count, nil
}

// dropForeign counts a record that claims to be another site's. Retrying could never fix it,
// and would block the source's own records behind it.
func (i *importer) dropForeign(claim string) {
	i.metrics.foreign.Add(1)
	if time.Since(i.warned) > time.Minute {
		i.warned = time.Now()
		i.env.Log.Warn("dropping records that claim to be another site's", "topic", i.source.topic, "from", i.source.site, "claim", claim)
	}
}
