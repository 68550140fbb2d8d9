package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	describeInterval = 3 * time.Second
	// A reader waits until this share of a subscriber's window is free. Waiting for more than one
	// chunk's room keeps sites of about the same speed together, so that they share each chunk.
	minRoom = 0.25
)

var errTopicChanged = errors.New("the topic was recreated, or has more partitions")

// exporter sends one topic to the sites that have joined its channel.
//
// One live reader follows the end of the topic, at the speed of the fastest site. It sends
// each chunk once, to all sites whose cursor is at the chunk's start. A site whose window is
// full misses the chunk, and so falls behind in that partition. A separate reader then feeds
// it from Kafka until it has caught up.
type exporter struct {
	*relay
	topic    string
	producer *overlay.Producer

	mu          sync.Mutex
	live        []int64 // by partition: the next offset of the live reader
	subscribers map[overlay.Consumer]*subscriber
}

type subscriber struct {
	overlay.Consumer
	cursor []int64 // by partition: the next offset to send
	sent   prometheus.Counter
	stop   context.CancelFunc
	held   bool // by holdForRoutes
}

// room is the share of the subscriber's window that may be filled now.
func (sub *subscriber) room() float64 {
	if sub.held {
		return 0
	}
	return sub.Room()
}

// export offers a topic until it changes, or something fails.
func (r *relay) export(ctx context.Context, topic string, working func()) error {
	if err := r.ensureOwnTopic(ctx, topic); err != nil {
		return err
	}
	info, err := kafka.Describe(ctx, r.client, topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("this site's Kafka has no topic %s yet", topic)
	} else if err != nil {
		return err
	}
	spans, err := kafka.Spans(ctx, r.client, topic)
	if err != nil || len(spans) != int(info.Partitions) {
		return err
	}
	e := &exporter{relay: r, topic: topic, subscribers: map[overlay.Consumer]*subscriber{}}
	for _, span := range spans {
		e.live = append(e.live, span.End)
	}
	if e.producer, err = r.node.ProduceFor(newSource(topic, r.env.Config.Site, info).channel(), r.exportFilter(topic)); err != nil {
		return err
	}
	defer e.producer.Close()
	defer r.metrics.lag.DeletePartialMatch(prometheus.Labels{"topic": topic})
	if topic == schemas.TopicBMP {
		r.routes.Store(e)
	}
	working()

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return e.followLive(ctx) })
	g.Go(func() error { return e.admit(ctx, g) })
	g.Go(func() error { return r.watchTopic(ctx, topic, info) })
	if err := g.Wait(); !errors.Is(err, errTopicChanged) {
		return err
	}
	return nil
}

// ensureOwnTopic creates weir.flows and weir.bmp with their configured settings, if the topic
// is one of them.
func (r *relay) ensureOwnTopic(ctx context.Context, topic string) error {
	if topic != schemas.TopicFlows && topic != schemas.TopicBMP {
		return nil
	}
	return r.env.Kafka.EnsureCoreTopics(ctx, r.client, r.env.Config)
}

// watchTopic returns when a topic is deleted, recreated or given more partitions. It waits
// through an outage.
func (r *relay) watchTopic(ctx context.Context, topic string, was kafka.TopicInfo) error {
	for retry.Sleep(ctx, describeInterval) {
		info, err := kafka.Describe(ctx, r.client, topic)
		if err == nil && info != was || errors.Is(err, kerr.UnknownTopicOrPartition) {
			return errTopicChanged
		}
	}
	return ctx.Err()
}

// await returns once ready, which runs under the lock, is true.
func (e *exporter) await(ctx context.Context, ready func() bool) error {
	for {
		changed := e.producer.Changed()
		e.mu.Lock()
		ok := ready()
		e.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// admit keeps the subscribers in step with the channel's consumers.
func (e *exporter) admit(ctx context.Context, g *errgroup.Group) error {
	for {
		var newcomer overlay.Consumer
		err := e.await(ctx, func() bool {
			consumers := e.producer.Consumers()
			e.updateSubscribers(consumers)
			i := slices.IndexFunc(consumers, func(c overlay.Consumer) bool { return e.subscribers[c] == nil })
			if i >= 0 {
				newcomer = consumers[i]
			}
			return i >= 0
		})
		if err != nil {
			return err
		}
		spans, err := kafka.Spans(ctx, e.client, e.topic)
		if err != nil {
			return err
		}
		cursor, bookmarks, ok := parseRequest(newcomer.Request(), len(e.live))
		if !ok || len(spans) < len(cursor) {
			e.metrics.malformed.Add(1)
			e.producer.Drop(newcomer)
			continue
		}
		for p, offset := range cursor {
			if offset < 0 {
				cursor[p] = spans[p].Start
			} else if offset > spans[p].End {
				e.env.Log.Warn("a site has records that this Kafka has lost; it resumes at the end",
					"topic", e.topic, "partition", p, "node", newcomer.ID(), "wanted", offset, "end", spans[p].End)
				cursor[p] = spans[p].End
			}
		}
		for _, b := range bookmarks {
			if cursor[b.Partition], err = e.offsetAfter(ctx, b, spans[b.Partition]); err != nil {
				return err
			}
		}
		ctx, stop := context.WithCancel(ctx)
		sub := &subscriber{newcomer, cursor, e.metrics.exported.WithLabelValues(e.topic, newcomer.ID()), stop, e.followsRoutes()}
		e.mu.Lock()
		e.subscribers[newcomer] = sub
		for _, b := range bookmarks { // a chunk with no records tells the importer where it is
			next := cursor[b.Partition]
			err = errors.Join(err, e.send(b.Partition, chunk{bytes: appendChunkHead(nil, b.Partition, next), next: next}, sub))
		}
		e.mu.Unlock()
		if err != nil {
			return err
		}
		g.Go(func() error {
			e.holdForRoutes(ctx, sub)
			if err := e.catchUp(ctx, sub); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
}

// updateSubscribers removes the subscribers that have gone, and updates the lag of the rest.
func (e *exporter) updateSubscribers(consumers []overlay.Consumer) {
	for consumer, sub := range e.subscribers {
		if !slices.Contains(consumers, consumer) {
			sub.stop()
			delete(e.subscribers, consumer)
			e.metrics.lag.DeleteLabelValues(e.topic, sub.ID())
			continue
		}
		var lag int64
		for p, live := range e.live {
			lag += max(0, live-sub.cursor[p])
		}
		e.metrics.lag.WithLabelValues(e.topic, sub.ID()).Set(float64(lag))
	}
}

// reader makes a client that reads each partition from its offset.
func (e *exporter) reader(offsets map[int32]kgo.Offset) (*kgo.Client, error) {
	return e.env.Kafka.NewLazyClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{e.topic: offsets}),
		kgo.FetchMaxPartitionBytes(4<<20), kgo.FetchMaxBytes(16<<20))
}

func exactOffset(offset int64) kgo.Offset { return kgo.NoResetOffset().At(offset) }

func (e *exporter) followLive(ctx context.Context) error {
	offsets := map[int32]kgo.Offset{}
	for p, offset := range e.live { // only this goroutine writes it
		offsets[int32(p)] = exactOffset(offset)
	}
	client, err := e.reader(offsets)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := kafka.FetchErr(fetches); err != nil {
			return err
		}
		for _, fetched := range partitionsOf(fetches) {
			for records := fetched.Records; len(records) > 0; {
				if err := e.await(ctx, e.anyRoom); err != nil {
					return err
				}
				if records, err = e.sendLive(records); err != nil {
					return err
				}
			}
		}
	}
}

func partitionsOf(fetches kgo.Fetches) (all []kgo.FetchPartition) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) { all = append(all, p.FetchPartition) })
	return all
}

func (e *exporter) anyRoom() bool {
	for _, sub := range e.subscribers {
		if sub.room() >= minRoom {
			return true
		}
	}
	return len(e.subscribers) == 0
}

func (e *exporter) sendLive(records []*kgo.Record) (rest []*kgo.Record, err error) {
	p := records[0].Partition
	c, rest := cutChunk(records, math.MaxInt64)
	e.mu.Lock()
	defer e.mu.Unlock()
	var to []*subscriber
	for _, sub := range e.subscribers {
		if sub.cursor[p] == e.live[p] && sub.room() > 0 {
			to = append(to, sub)
		}
	}
	e.live[p] = c.next
	return rest, e.send(p, c, to...)
}

// send moves the subscribers' cursors past a chunk. The caller holds the lock.
func (e *exporter) send(p int32, c chunk, to ...*subscriber) error {
	consumers := make([]overlay.Consumer, len(to))
	for i, sub := range to {
		consumers[i], sub.cursor[p] = sub.Consumer, c.next
		sub.sent.Add(float64(c.records))
		e.metrics.oversized.Add(uint64(c.oversized))
	}
	return e.producer.SendTo(c.bytes, consumers...)
}
