package relay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

const topic = "things"

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a Kafka and, between start and stop, a relay.
type site struct {
	*relay
	t       *testing.T
	config  *config.Config
	cluster *kfake.Cluster
	kafka   *kgo.Client
	made    int // records
	stop    func()
}

// newSite makes a site whose topic has some partitions, or does not exist.
func newSite(t *testing.T, name string, partitions int32, r config.Relay, peers ...*site) *site {
	s := planSite(t, name, partitions, r, peers...)
	s.start()
	return s
}

// planSite is like newSite, and does not start the relay.
func planSite(t *testing.T, name string, partitions int32, r config.Relay, peers ...*site) *site {
	s := &site{t: t, config: config.Default()}
	c := s.config
	c.Site, c.Relay, c.Kafka.Compression = name, r, "none"
	if r.ExportTo == nil {
		c.Relay.ExportTo = []string{"core", "leaf", "a", "b", "one", "two"}
	}
	c.Overlay.Listen, c.Overlay.Window, c.Overlay.LinkTimeout = weirtest.FreeAddress(t), 1<<20, time.Minute
	for _, peer := range peers {
		c.Overlay.Peers = append(c.Overlay.Peers, peer.config.Overlay.Listen)
	}
	if r.UsesKafka() {
		var err error
		s.cluster, err = kfake.NewCluster(kfake.NumBrokers(1))
		ok(t, err)
		t.Cleanup(s.cluster.Close)
		c.Kafka.Brokers = s.cluster.ListenAddrs()
		s.kafka, err = s.newEnv().Kafka.NewClient(t.Context(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(8<<20))
		ok(t, err)
		t.Cleanup(s.kafka.Close)
	}
	if partitions > 0 {
		_, err := kadm.NewClient(s.kafka).CreateTopic(t.Context(), partitions, 1, map[string]*string{"max.message.bytes": new("8000000")}, topic)
		ok(t, err)
	}
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *site) newEnv() *stage.Env {
	return stage.NewEnv("relay", config.NewLive(config.Source{}, s.config), io.Discard)
}

func (s *site) start() {
	runner, err := Start(s.t.Context(), s.newEnv())
	ok(s.t, err)
	s.relay = runner.(*relay)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = runner.Run(ctx) })
	s.stop = func() {
		cancel()
		running.Wait()
	}
}

// produce writes records with every kind of key, value and header.
func (s *site) produce(n, size int, partitions int32) {
	var records []*kgo.Record
	for range n {
		s.made++
		r := &kgo.Record{
			Topic: topic, Partition: rand.Int32N(partitions), Timestamp: time.UnixMilli(1_700_000_000_000 + int64(s.made)),
			Key: [][]byte{nil, {}, []byte("key")}[s.made%3], Value: fmt.Appendf(nil, "%s %d %s", s.config.Site, s.made, strings.Repeat(" ", size)),
		}
		if s.made%7 == 0 {
			r.Value, r.Headers = nil, []kgo.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "", Value: []byte("v")}}
		}
		records = append(records, r)
	}
	ok(s.t, s.kafka.ProduceSync(s.t.Context(), records...).FirstErr())
}

// holds describes the records here that came from a site, by source partition.
func (s *site) holds(from *site) (map[int32][]string, error) {
	info, err := kafka.Describe(s.t.Context(), from.kafka, topic)
	ok(s.t, err)
	origin := newSource(topic, from.config.Site, info).origin()
	spans, err := kafka.Spans(s.t.Context(), s.kafka, topic)
	held, homes := map[int32][]string{}, map[int32]int32{}
	for home, span := range spans {
		ok(s.t, s.env.Kafka.Scan(s.t.Context(), topic, int32(home), span, func(r *kgo.Record) error {
			p, offset, headers := r.Partition, r.Offset, r.Headers
			_, skip := originHeader(r)
			if s != from {
				var ours bool
				if p, offset, ours = positionOf(r, origin); ours {
					headers = headers[:len(headers)-1]
				}
				skip = !ours
			}
			if at, seen := homes[p]; !skip && seen && at != r.Partition {
				return fmt.Errorf("partition %d is in both %d and %d", p, at, r.Partition)
			} else if !skip {
				homes[p] = r.Partition
				held[p] = append(held[p], fmt.Sprintf("%d %d %#v %v %d %s %#v", offset, r.Timestamp.UnixMilli(), r.Key,
					r.Value == nil, len(r.Value), bytes.TrimSpace(r.Value), append([]kgo.RecordHeader{}, headers...)))
			}
			return nil
		}))
	}
	return held, err
}

func (s *site) size() (n int64) {
	spans, _ := kafka.Spans(s.t.Context(), s.kafka, topic) // a topic that is not there yet is empty
	for _, span := range spans {
		n += span.End
	}
	return n
}

// awaitCopy waits for the topic to have size records, and then compares those of one site.
func (s *site) awaitCopy(from *site, size int) {
	s.t.Helper()
	weirtest.Eventually(s.t, func() error {
		if n := s.size(); n < int64(size) {
			return fmt.Errorf("%s has %d of %d records; problems: %s; at the source: %s", s.config.Site, n, size, s.problems(), from.problems())
		}
		return nil
	})
	want, err := from.holds(from)
	ok(s.t, err)
	got, err := s.holds(from)
	ok(s.t, err)
	for p := range want {
		if !slices.Equal(got[p], want[p]) {
			s.t.Fatalf("partition %d of %s: %s has %d records, and not the %d in order", p, from.config.Site, s.config.Site, len(got[p]), len(want[p]))
		}
	}
	if n := s.size(); n != int64(size) {
		s.t.Fatalf("%s has %d records, want %d", s.config.Site, n, size)
	}
}

func (s *site) problems() string {
	var report status.Report
	s.env.Status.Fill(&report)
	return fmt.Sprint(report.Problems, report.Drops)
}

func (s *site) awaitProblem(text string) {
	s.t.Helper()
	weirtest.Eventually(s.t, func() error {
		if !strings.Contains(s.problems(), text) {
			return fmt.Errorf("no %q in %s", text, s.problems())
		}
		return nil
	})
}

var (
	exports = config.Relay{Export: []string{topic}}
	imports = config.Relay{Import: []string{topic}}
)
