package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a cluster that counts the requests to alter a topic.
type rig struct {
	*testing.T
	fake   *kfake.Cluster
	client *kgo.Client
	alters atomic.Int32
}

func newRig(t *testing.T, brokers int) *rig {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(brokers))
	must(t, err)
	t.Cleanup(fake.Close)
	r := &rig{T: t, fake: fake}
	fake.ControlKey(int16(kmsg.IncrementalAlterConfigs), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.alters.Add(1)
		return nil, nil, false
	})
	k, _ := r.process()
	r.client, err = k.NewClient(t.Context(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	t.Cleanup(r.client.Close)
	return r
}

func (r *rig) process(sets ...string) (Cluster, *config.Config) {
	c, err := config.Source{Sets: append(sets, "kafka.brokers="+r.fake.ListenAddrs()[0])}.Load()
	must(r.T, err)
	return Cluster{Config: &c.Kafka, ClientID: "test"}, c
}

func (r *rig) migrate(deleteOlder bool, sets ...string) string {
	r.Helper()
	k, c := r.process(sets...)
	kept, err := k.Migrate(r.Context(), c, slog.New(slog.DiscardHandler), deleteOlder)
	must(r.T, err)
	return strings.Join(kept, "\n")
}

func (r *rig) problems(sets ...string) string {
	_, c := r.process(sets...)
	return fmt.Sprint(Problems(r.Context(), r.client, c))
}

func (r *rig) expect(topic, key, want string) {
	r.Helper()
	settings, err := readSettings(r.Context(), r.client, topic)
	must(r.T, err)
	if got := settings[key]; got.MaybeValue() != want {
		r.Errorf("%s of %s is %s, want %s", key, topic, got.MaybeValue(), want)
	}
}

func (r *rig) expectHours(flows, bmp, state int) {
	r.Helper()
	for topic, hours := range map[string]int{schemas.TopicFlows: flows, schemas.TopicBMP: bmp, schemas.TopicState: state} {
		r.expect(topic, RetentionKey, fmt.Sprint(hours*3600_000))
	}
}

// editMetadata makes the cluster describe its present topics, with a change to one topic's partition 0.
func (r *rig) editMetadata(topic string, edit func(*kmsg.MetadataResponseTopicPartition)) {
	all, err := listTopics(r.Context(), r.client)
	must(r.T, err)
	for _, t := range all.Topics {
		for i, p := range t.Partitions {
			if *t.Topic == topic && p.Partition == 0 {
				edit(&t.Partitions[i])
			}
		}
	}
	r.fake.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		response, asked := *all, request.(*kmsg.MetadataRequest).Topics
		if asked != nil {
			response.Topics = nil
		}
		for _, wanted := range asked {
			for _, t := range all.Topics {
				if wanted.Topic != nil && *wanted.Topic == *t.Topic || wanted.TopicID == t.TopicID {
					response.Topics = append(response.Topics, t)
				}
			}
		}
		return &response, nil, true
	})
}

const halfHourly = "rib.checkpoint_interval=30m"

func TestMigrateKeepsRetentionWhenItIsNotConfigured(t *testing.T) {
	r := newRig(t, 3)
	r.migrate(false, "kafka.retention=7d", halfHourly)
	for _, sets := range [][]string{nil, {halfHourly}, {"rib.checkpoint_interval=1m"}, {"kafka.retention=7d", halfHourly}} {
		if kept := r.migrate(true, sets...); kept != "" || r.alters.Load() != 0 {
			t.Errorf("with %q, %d topics were altered, and it says %q", sets, r.alters.Load(), kept)
		}
	}
	r.expectHours(168, 169, 192)
	r.migrate(false, "rib.checkpoint_interval=2h")
	r.expectHours(168, 172, 192)
}

func TestMigrateShortensRetentionOnlyWithTheFlag(t *testing.T) {
	r := newRig(t, 1)
	r.migrate(false, "kafka.retention=7d", halfHourly)
	for _, age := range []time.Duration{100, 50, 30, 2, 1} {
		must(t, Produce(t.Context(), r.client, &kgo.Record{Topic: schemas.TopicFlows, Timestamp: time.Now().Add(-age * time.Hour)}))
	}
	const day, loss = "kafka.retention=24h", "Topic weir.flows keeps its retention of 7d. kafka.retention asks for 24h, which would delete 3 of its 5 records."
	if kept := r.migrate(false, day, halfHourly); !strings.Contains(kept, loss) || !strings.Contains(r.problems(day), loss) {
		t.Errorf("migrate says %q, and the status %s", kept, r.problems(day))
	}
	r.expectHours(168, 169, 192)
	r.expect(schemas.TopicFlows, segmentKey, "86400000")

	if kept := r.migrate(true, day, halfHourly); kept != "" || strings.Contains(r.problems(day, halfHourly), "retention") {
		t.Errorf("migrate says %q, and the status %s", kept, r.problems(day, halfHourly))
	}
	r.expectHours(24, 25, 48)
	r.expect(schemas.TopicFlows, segmentKey, "14400000")

	r.migrate(false, "kafka.retention=2d", halfHourly)
	r.expectHours(48, 49, 72)
}

func TestMigrateKeepsAnOperatorsOwnSettings(t *testing.T) {
	r := newRig(t, 3)
	r.migrate(false)
	own := map[string]*string{RetentionKey: new("-1"), segmentKey: new("1234567"), minInSyncKey: new("1")}
	must(t, alter(t.Context(), r.client, schemas.TopicFlows, own))
	if kept := r.migrate(false, "kafka.retention=30d"); !strings.Contains(kept, "weir.flows keeps its retention of no limit") {
		t.Errorf("it says %q", kept)
	}
	for key, value := range own {
		r.expect(schemas.TopicFlows, key, *value)
	}
	if got := r.problems(); !strings.Contains(got, "min.insync.replicas is 1 in weir.flows, so") {
		t.Errorf("the status says %s", got)
	}
}

func TestMigrateTunesTopicsThatHaveOnlyARetention(t *testing.T) {
	r := newRig(t, 3)
	// A host that refuses the settings at first gets topics without them.
	r.fake.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		topic := request.(*kmsg.CreateTopicsRequest).Topics[0]
		response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code}}
		return response, nil, len(topic.Configs) > 2
	})
	k, c := r.process()
	must(t, k.EnsureCoreTopics(t.Context(), r.client, c))
	_, err := k.EnsureTopic(t.Context(), r.client, Topic{Name: schemas.TopicRegistry, Partitions: 1})
	must(t, err)
	r.expect(schemas.TopicFlows, minInSyncKey, "1")
	r.migrate(false)
	r.expect(schemas.TopicFlows, segmentKey, "14400000")
	r.expect(schemas.TopicFlows, minInSyncKey, "2")
	r.expect(schemas.TopicRegistry, minInSyncKey, "2")
	r.expect(schemas.TopicRegistry, RetentionKey, "-1")
}

func TestEnsureCoreTopicsFollowsTheRetentionOfFlows(t *testing.T) {
	r := newRig(t, 1)
	k, c := r.process(halfHourly)
	_, err := k.EnsureTopic(t.Context(), r.client, Topic{schemas.TopicFlows, 1, 168 * time.Hour})
	must(t, err)
	must(t, k.EnsureCoreTopics(t.Context(), r.client, c))
	r.expectHours(168, 169, 192)
}

func TestReplicasDecideMinInSyncAndProblems(t *testing.T) {
	for replicas, want := range map[int]struct{ minInSync, problems string }{
		0: {"2", "[]"}, // this cluster's default is 3
		1: {"1", "lose records of weir.bmp, weir.flows, weir.state, weir.status: there is only one replica"},
		2: {"1", "[]"},
		3: {"2", "[]"},
	} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			r := newRig(t, 3)
			k, c := r.process(fmt.Sprint("kafka.replicas=", replicas))
			must(t, k.EnsureCoreTopics(t.Context(), r.client, c))
			r.expect(schemas.TopicFlows, minInSyncKey, want.minInSync)
			if got := r.problems(); !strings.Contains(got, want.problems) {
				t.Errorf("the status says %s", got)
			}
		})
	}
}

func TestProblemsNameATopicWithReplicasOutOfSync(t *testing.T) {
	for inSync, want := range map[int]string{1: "would lose records of weir.bmp: only one", 2: "would stop writes to weir.bmp:"} {
		t.Run(fmt.Sprint(inSync), func(t *testing.T) {
			r := newRig(t, 3)
			r.migrate(false)
			r.editMetadata(schemas.TopicBMP, func(p *kmsg.MetadataResponseTopicPartition) { p.ISR = p.ISR[:inSync] })
			if got := r.problems(); !strings.Contains(got, want) || strings.Contains(got, schemas.TopicFlows) {
				t.Errorf("the status says %s", got)
			}
		})
	}
}

func TestEnsureCoreTopicsDoesNotWaitForALostLeader(t *testing.T) {
	r := newRig(t, 1)
	r.migrate(false)
	r.editMetadata(schemas.TopicFlows, func(p *kmsg.MetadataResponseTopicPartition) {
		p.Leader, p.ISR, p.ErrorCode = -1, nil, kerr.LeaderNotAvailable.Code
	})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	k, c := r.process()
	must(t, k.EnsureCoreTopics(ctx, r.client, c))
	must(t, Produce(ctx, r.client, &kgo.Record{Topic: schemas.TopicFlows, Partition: 1}))
	if got := r.problems(); !strings.Contains(got, "A partition of weir.flows has no leader") {
		t.Errorf("the status says %s", got)
	}
}
