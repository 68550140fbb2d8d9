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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLog(t *testing.T) (*Log, *processor.Factory) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, schemas.TopicFlows, schemas.TopicState))
	must(t, err)
	t.Cleanup(cluster.Close)
	conf := config.Default()
	conf.Kafka.Brokers = cluster.ListenAddrs()
	env := stage.NewEnv("test", config.NewLive(config.Source{}, conf), io.Discard)
	base, err := metadata.Offline(env.Live)
	must(t, err)
	processors := processor.NewFactory(env.Telemetry, env.Live, processor.Sources{RIB: rib.New(rib.Config{}), Metadata: base})
	l, err := Open(t.Context(), env.Kafka, env.Log)
	must(t, err)
	t.Cleanup(l.Close)
	return l, processors
}

func TestLoadSkipsUnreadableCheckpoints(t *testing.T) {
	l, processors := openLog(t)
	p := processors.New(nil)
	must(t, l.Save(t.Context(), p, Position{Offset: 10}))
	for offset := int64(100); offset < 110; offset++ { // as a later release might leave them
		value := split(header{Position: Position{Offset: offset}}, []byte("another format"))[0]
		must(t, l.client.ProduceSync(t.Context(), &kgo.Record{Topic: schemas.TopicState, Value: value}).FirstErr())
	}
	for offset, want := range map[int64]int64{109: 10, 9: 0} {
		if got, err := l.load(t.Context(), p, Position{Offset: offset}); got != want || err != nil {
			t.Errorf("for offset %d it loads the checkpoint at %d (%v), want %d", offset, got, err, want)
		}
	}
}
