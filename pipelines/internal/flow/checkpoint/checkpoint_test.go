package checkpoint

import (
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

func TestLoadPassesOverUnreadableCheckpoints(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, schemas.TopicFlows, schemas.TopicState))
	must(err)
	defer cluster.Close()
	conf := config.Default()
	conf.Kafka.Brokers = cluster.ListenAddrs()
	env := stage.NewEnv("test", config.NewLive(config.Source{}, conf), io.Discard)
	base, err := metadata.Offline(env.Live)
	must(err)
	p := processor.NewFactory(env.Telemetry, env.Live, processor.Sources{RIB: rib.New(rib.Config{}), Metadata: base}).New(nil)
	l, err := Open(t.Context(), env.Kafka, env.Log)
	must(err)
	defer l.Close()

	must(l.Save(t.Context(), p, Position{Offset: 10}))
	for offset := int64(100); offset < 110; offset++ { // as a later release might leave them
		value := split(header{Position: Position{Offset: offset}}, []byte("another format"))[0]
		must(l.client.ProduceSync(t.Context(), &kgo.Record{Topic: schemas.TopicState, Value: value}).FirstErr())
	}
	for offset, want := range map[int64]int64{109: 10, 9: 0} {
		if got, err := l.load(t.Context(), p, Position{Offset: offset}); got != want || err != nil {
			t.Errorf("for offset %d it loads the checkpoint at %d (%v), want %d", offset, got, err, want)
		}
	}
}
