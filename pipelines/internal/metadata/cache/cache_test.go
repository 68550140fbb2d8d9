package cache

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a caught-up Cache, and the documents that it receives.
func open(t *testing.T, cluster *kfake.Cluster) (*Cache, map[string][]byte) {
	c := config.Default()
	c.Kafka.Brokers = cluster.ListenAddrs()
	k := kafka.Cluster{Config: &c.Kafka, ClientID: "test"}
	client, err := k.NewClient(t.Context())
	must(t, err)
	t.Cleanup(client.Close)
	received := map[string][]byte{}
	s := New(statelog.Topic{Kafka: k, Client: client, Log: slog.New(slog.DiscardHandler), Name: schemas.TopicMetadata}, func(key string, decode func(any) error) error {
		var value []byte
		err := decode(&value)
		received[key] = value
		return err
	}, func(uint64) {})
	must(t, s.Create(t.Context()))
	must(t, s.CatchUp(t.Context()))
	return s, received
}

func TestDocumentsOutliveTrimming(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	ctx, now := t.Context(), time.Now()
	s, _ := open(t, cluster)
	put := func(key string, at time.Time, value []byte) {
		must(t, s.Put(ctx, key, at, value))
		must(t, s.CatchUp(ctx))
	}
	large := make([]byte, 3*statelog.ChunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	put("ancient", now.Add(-forgetAfter), []byte("gone"))
	put("large", now, large)
	put("small", now, []byte("new"))
	put("small", now.Add(-time.Minute), []byte("a slower poller's"))
	put("large", now.Add(time.Hour), large)
	must(t, s.Client.ProduceSync(ctx, &kgo.Record{Topic: schemas.TopicMetadata, Value: []byte{recordVersion + 1}}).FirstErr())
	before, err := kafka.PartitionSpan(ctx, s.Client, schemas.TopicMetadata, 0)
	must(t, err)
	if before.End != 9 {
		t.Errorf("the topic has %d records, want 9: an unchanged document takes one", before.End)
	}

	for _, at := range []time.Time{now.Add(2 * rewriteAfter), now} {
		must(t, s.Trim(ctx, at))
		must(t, s.CatchUp(ctx))
	}
	after, err := kafka.PartitionSpan(ctx, s.Client, schemas.TopicMetadata, 0)
	must(t, err)
	if after.Start != before.End {
		t.Errorf("trimming left %+v of %+v", after, before)
	}
	fresh, got := open(t, cluster)
	if len(got) != 2 || string(got["small"]) != "new" || !bytes.Equal(got["large"], large) {
		t.Errorf("a new reader has %d documents, with small %q", len(got), got["small"])
	}
	if fetched := fresh.Fetched("large"); !fetched.Equal(now.Add(time.Hour)) {
		t.Errorf("large was fetched at %v, want an hour after %v", fetched, now)
	}
}

func TestRecordOfVersion1IsRead(t *testing.T) {
	s := newState()
	value := []byte("\x01" + "\x00\x00\x00\x00\x00\x00\x00\x09" + "digest.." + "\x00\x00\x00\x01" + "payload")
	if d, err := s.apply(&kgo.Record{Value: value}); err != nil || d == nil || d.time != 9 || string(d.packed) != "payload" {
		t.Errorf("got %+v, %v", d, err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add(record{parts: 2}.header(), record{part: 1, parts: 2}.header())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := newState()
		for offset, value := range [][]byte{first, second} {
			if d, err := s.apply(&kgo.Record{Value: value, Offset: int64(offset)}); d != nil && err != nil {
				t.Errorf("a bad record gave a document: %v", err)
			}
		}
	})
}
