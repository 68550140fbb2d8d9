package relay

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

func TestRelayInBothDirectionsMakesNoLoop(t *testing.T) {
	t.Parallel()
	both := config.Relay{Export: exports.Export, Import: imports.Import}
	a := newSite(t, "a", 5, both)
	a.produce(300, 10, 5)
	b := newSite(t, "b", 2, both, a)
	for round := range 3 { // an echo would arrive before the next round's records
		b.produce(100, 10, 2)
		a.produce(100, 10, 5)
		a.awaitCopy(b, 500+200*round)
		b.awaitCopy(a, 500+200*round)
	}
}

func TestCaughtUpSitesShareALink(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 2, exports)
	hub := newSite(t, "hub", 0, config.Relay{}, edge)
	edge.produce(100, 10, 2)
	one, two := newSite(t, "one", 0, imports, hub), newSite(t, "two", 0, imports, hub)
	one.awaitCopy(edge, 100)
	two.awaitCopy(edge, 100)
	before := edge.node.Stats().BytesSent
	edge.produce(350, 1000, 2) // a seventh have no value
	one.awaitCopy(edge, 450)
	two.awaitCopy(edge, 450)
	if sent := edge.node.Stats().BytesSent - before; sent < 300_000 || sent > 400_000 {
		t.Errorf("%d bytes crossed the shared link for 300,000 of values", sent)
	}
}

func TestExportContinuesDespiteAStalledImporterAndALostPath(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 3, exports)
	left, right := newSite(t, "left", 0, config.Relay{}, edge), newSite(t, "right", 0, config.Relay{}, edge)
	core, leaf := newSite(t, "core", 0, imports, left, right), newSite(t, "leaf", 0, imports, right)
	edge.produce(10, 10, 3)
	leaf.awaitCopy(edge, 10)
	stalled, resume := context.WithCancel(t.Context())
	defer resume()
	leaf.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		leaf.cluster.DropControl()
		leaf.cluster.SleepControl(func() { <-stalled.Done() })
		return nil, nil, false
	})
	for round := range 10 {
		edge.produce(500, 2000, 3)
		if round == 4 {
			left.stop()
		}
	}
	core.awaitCopy(edge, 5010)
	if sent := testutil.ToFloat64(edge.metrics.exported.WithLabelValues(topic, "leaf")); sent > 1000 {
		t.Errorf("%v records went to the stalled leaf, whose window holds about 600", sent)
	}
	resume()
	leaf.awaitCopy(edge, 5010)
}

func TestImportContinuesFromWhatTheTopicHolds(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 3, exports)
	core := newSite(t, "core", 0, imports, edge)
	admin := kadm.NewClient(core.kafka)
	group := func() string {
		info, err := kafka.Describe(t.Context(), edge.kafka, topic)
		ok(t, err)
		return newSource(topic, "edge", info).group()
	}()
	edge.produce(100, 10, 3)
	core.awaitCopy(edge, 100)
	first, err := admin.FetchOffsets(t.Context(), group)
	ok(t, err)
	var stopped kadm.OffsetResponses
	for _, meanwhile := range []func(){
		func() { stopped, err = admin.FetchOffsets(t.Context(), group); ok(t, err) },    // a clean stop
		func() { ok(t, admin.CommitAllOffsets(t.Context(), group, stopped.Offsets())) }, // the offsets go back to that
		func() { ok(t, admin.CommitAllOffsets(t.Context(), group, first.Offsets())) },   // a crash leaves an old checkpoint
		func() { _, err := admin.DeleteGroup(t.Context(), group); ok(t, err) },          // Kafka has expired it
		func() { edge.stop(); edge.start() },
		func() { _, err := admin.CreatePartitions(t.Context(), 2, topic); ok(t, err) },
	} {
		core.stop()
		meanwhile()
		edge.produce(100, 10, 3)
		core.start()
		core.awaitCopy(edge, edge.made)
	}
	_, err = kadm.NewClient(edge.kafka).CreatePartitions(t.Context(), 3, topic)
	ok(t, err)
	edge.kafka.ForceMetadataRefresh()
	weirtest.Eventually(t, func() error {
		return edge.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 5}).FirstErr()
	})
	core.awaitCopy(edge, edge.made+1)
}

func TestTrimmedRecordsAreCounted(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 1, exports)
	core := newSite(t, "core", 0, imports, edge)
	edge.produce(10, 10, 1)
	core.awaitCopy(edge, 10)
	core.stop()
	edge.stop()
	edge.produce(25, 10, 1)
	edge.produce(5, 10, 1)
	cut := kadm.Offsets{}
	cut.AddOffset(topic, 0, 35, -1)
	_, err := kadm.NewClient(edge.kafka).DeleteRecords(t.Context(), cut)
	ok(t, err)
	edge.start()
	core.start()
	edge.awaitProblem("relay trimmed 25 ")
	weirtest.Eventually(t, func() error {
		if n := core.size(); n != 15 {
			return fmt.Errorf("%d records", n)
		}
		return nil
	})
}

func TestRecordTooLargeForTheDestinationWaits(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 1, exports)
	edge.produce(3, 10, 1)
	edge.produce(1, 2<<20, 1)
	edge.produce(3, 10, 1)
	core := newSite(t, "core", 0, imports, edge)
	core.awaitProblem("raise its max.message.bytes")
	if n := core.size(); n != 3 {
		t.Fatalf("%d records came, where 3 precede the large one", n)
	}
	_, err := kadm.NewClient(core.kafka).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("4000000")}}, topic)
	ok(t, err)
	core.awaitCopy(edge, 7)
}

func TestProblemsAreReported(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 0, exports)
	edge.awaitProblem("has no topic things yet")
	core := newSite(t, "core", 0, imports, edge)
	core.awaitProblem("No reachable site exports it.")
	edge.stop()
	core.awaitProblem("core has no link to it")
}

func TestImportProblemClearsWhenItsOfferIsWithdrawn(t *testing.T) {
	t.Parallel()
	core := newSite(t, "core", 0, imports)
	edge := newSite(t, "edge", 0, config.Relay{}, core)
	const problem = "cannot be parsed"
	offer, err := edge.node.Produce(channelPrefix + topic + "/of-another-release")
	ok(t, err)
	core.awaitProblem(problem)
	offer.Close()
	weirtest.Eventually(t, func() error {
		if got := core.problems(); strings.Contains(got, problem) {
			return fmt.Errorf("the core still reports %s", got)
		}
		return nil
	})
}

func TestRoutesArriveBeforeFlows(t *testing.T) {
	t.Parallel()
	topics := []string{schemas.TopicBMP, schemas.TopicFlows}
	edge := newSite(t, "edge", 0, config.Relay{Export: topics})
	ok(t, edge.env.Kafka.EnsureCoreTopics(t.Context(), edge.kafka, edge.env.Config))
	edge.stop()
	ok(t, edge.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: schemas.TopicFlows}).FirstErr())
	for range 20 {
		ok(t, edge.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: schemas.TopicBMP, Value: make([]byte, 500<<10)}).FirstErr())
	}
	edge.start()
	core := newSite(t, "core", 0, config.Relay{Import: topics}, edge)
	weirtest.Eventually(t, func() error {
		if testutil.ToFloat64(core.metrics.imported.WithLabelValues(schemas.TopicFlows, "edge")) == 0 {
			return errors.New("the flow has not come")
		}
		return nil
	})
	if sent := testutil.ToFloat64(edge.metrics.exported.WithLabelValues(schemas.TopicBMP, "core")); sent != 20 {
		t.Errorf("the flow came after only %v records of BMP", sent)
	}
}

// remake gives the topic a new id, and these records.
func (s *site) remake(partitions int32, records []*kgo.Record) {
	admin := kadm.NewClient(s.kafka)
	_, err := admin.DeleteTopic(s.t.Context(), topic)
	ok(s.t, err)
	_, err = admin.CreateTopic(s.t.Context(), partitions, 1, nil, topic)
	ok(s.t, err)
	s.kafka.PurgeTopicsFromClient(topic)
	ok(s.t, kafka.Produce(s.t.Context(), s.kafka, records...))
}

// records returns copies of what the topic holds, but for the first few of each partition.
func (s *site) records(skip int64) (records []*kgo.Record) {
	spans, err := kafka.Spans(s.t.Context(), s.kafka, topic)
	ok(s.t, err)
	for p, span := range spans {
		span.Start += skip
		ok(s.t, s.env.Kafka.Scan(s.t.Context(), topic, int32(p), span, func(r *kgo.Record) error {
			records = append(records, &kgo.Record{Topic: topic, Partition: r.Partition, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value})
			return nil
		}))
	}
	return records
}

func TestImportAddsNoDuplicatesWhenTheTopicIDChanges(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 3, exports)
	core := newSite(t, "core", 0, imports, edge)
	awaitEachOnce := func() {
		t.Helper()
		weirtest.Eventually(t, func() error {
			seen := map[int64]bool{} // each record has a time of its own
			for _, r := range core.records(0) {
				if seen[r.Timestamp.UnixMilli()] {
					t.Fatalf("the record of %v came twice", r.Timestamp)
				}
				seen[r.Timestamp.UnixMilli()] = true
			}
			if len(seen) != edge.made {
				return fmt.Errorf("%d of %d records; problems: %s", len(seen), edge.made, core.problems())
			}
			return nil
		})
	}
	edge.produce(100, 10, 3)
	core.awaitCopy(edge, 100)
	for _, copied := range []func() []*kgo.Record{
		func() []*kgo.Record { return edge.records(0) }, // a broker's upgrade keeps the offsets
		func() []*kgo.Record { return edge.records(3) }, // a mirror moves them
		func() []*kgo.Record { return nil },             // a new topic
	} {
		edge.stop()
		edge.remake(3, copied())
		edge.produce(60, 10, 2) // one partition stays quiet for now
		edge.start()
		awaitEachOnce()
		core.stop()
		edge.produce(60, 10, 3)
		core.start()
		awaitEachOnce()
	}
}
