// Package routing measures the way of routes through Kafka into the RIB.
package routing

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// broker is a Kafka in this process, whose work counts on both sides.
type broker struct {
	b       *testing.B
	address string
}

func (k broker) env(sets ...string) *stage.Env {
	env, err := isp.Env(config.Source{Sets: append(sets, "kafka.brokers="+k.address)})
	isp.Must(k.b, err)
	return env
}

// newBroker returns a broker that holds the streams, in records of 64 KiB.
func newBroker(b *testing.B, streams [][]byte) (k broker, stop func()) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	isp.Must(b, err)
	k = broker{b, cluster.ListenAddrs()[0]}
	client, err := k.env().Kafka.NewClient(b.Context(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	isp.Must(b, err)
	defer client.Close()
	isp.Must(b, k.env().Kafka.EnsureCoreTopics(b.Context(), client, k.env().Config))
	for i, stream := range streams {
		record := schemas.BMPRecord{Time: schemas.At(time.Now()), Router: schemas.RouterID{Site: "default", Addr: isp.Router(i).Addr()}, Kind: schemas.BMPMessages}
		var records []*kgo.Record
		for ; len(stream) > 0; record.Sequence++ {
			size := 0
			for size < min(len(stream), 64<<10) {
				n, err := ingest.SplitBMP(stream[size:])
				isp.Must(b, err)
				size += n
			}
			record.Payload, stream = stream[:size], stream[size:]
			records = append(records, &kgo.Record{Topic: schemas.TopicBMP, Partition: int32(i), Value: record.AppendRecord(nil)})
		}
		isp.Must(b, client.ProduceSync(b.Context(), records...).FirstErr())
	}
	return k, cluster.Close
}

// follow starts a follower, checks that it is ready with all routes, and stops
// it once then has returned.
func (k broker) follow(env *stage.Env, want int, then func()) {
	ctx, cancel := context.WithCancel(k.b.Context())
	defer cancel()
	f, err := follower.New(ctx, env.Kafka, env.Config, env.Telemetry)
	isp.Must(k.b, err)
	done := make(chan error)
	go func() { done <- f.Run(ctx) }()
	<-f.Ready()
	for _, r := range f.RIB().Stats().Routers {
		want -= r.Routes
	}
	if want != 0 {
		k.b.Errorf("%d routes are missing", want)
	}
	then()
	cancel()
	isp.Must(k.b, <-done)
}

// awaitCheckpoints returns when n partitions have one.
func (k broker) awaitCheckpoints(n int) {
	client, err := k.env().Kafka.NewClient(k.b.Context())
	isp.Must(k.b, err)
	defer client.Close()
	weirtest.Eventually(k.b, func() error {
		span, err := kafka.PartitionSpan(k.b.Context(), client, schemas.TopicRIB, 0)
		isp.Must(k.b, err)
		saved := map[int32]bool{}
		err = k.env().Kafka.Scan(k.b.Context(), schemas.TopicRIB, 0, span, func(r *kgo.Record) error {
			var manifest struct{ Partition int32 }
			err := json.Unmarshal(r.Value, &manifest)
			saved[manifest.Partition] = true
			return err
		})
		if err == nil && len(saved) < n {
			err = fmt.Errorf("%d partitions have a checkpoint", len(saved))
		}
		return err
	})
}

// BenchmarkRestore compares a worker's start, up to being ready, from the log
// alone and from checkpoints.
func BenchmarkRestore(b *testing.B) {
	table := isp.Table(b)
	all := isp.Streams(table)
	for _, n := range []int{1, isp.Routers} {
		routes := n * len(table.Prefixes)
		plain, stopPlain := newBroker(b, all[:n])
		saved, stopSaved := newBroker(b, all[:n])
		saved.follow(saved.env("rib.checkpoint_interval=3s"), routes, func() { saved.awaitCheckpoints(n) })
		times := result.Compare(3,
			func() { plain.follow(plain.env(), routes, func() {}) },
			func() { saved.follow(saved.env(), routes, func() {}) })
		result.AtLeast(b, fmt.Sprintf("routing: restoring from checkpoints against parsing BMP, %d × full table", n), float64(times[0])/float64(times[1]), 5,
			"%d routes; CPU %v from BMP, %v from checkpoints", routes, times[0].Round(time.Millisecond), times[1].Round(time.Millisecond))
		stopPlain()
		stopSaved()
	}
}
