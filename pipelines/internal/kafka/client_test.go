package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/schemas"
)

func TestCompressionIsAsConfigured(t *testing.T) {
	r := newRig(t, 1)
	r.migrate(false)
	codecs := []string{"none", "gzip", "snappy", "lz4", "zstd"} // by Kafka's numbers
	for _, name := range codecs {
		k, _ := r.process("kafka.compression=" + name)
		client, err := k.NewLazyClient()
		must(t, err)
		must(t, Produce(t.Context(), client, &kgo.Record{Topic: schemas.TopicStatus, Value: make([]byte, 4096)}))
		client.Close()
	}
	k, _ := r.process()
	must(t, k.Scan(t.Context(), schemas.TopicStatus, 0, Span{0, int64(len(codecs))}, func(record *kgo.Record) error {
		if got := record.Attrs.CompressionType(); int64(got) != record.Offset {
			t.Errorf("%s was written as %s", codecs[record.Offset], codecs[got])
		}
		return nil
	}))
}
