package load

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/schemas"
)

// BenchmarkKafkaDisk has the demo's routers send to a collector for each codec,
// at the demo's rate, and measures the broker's files.
func BenchmarkKafkaDisk(b *testing.B) {
	codecs := []string{"snappy", "lz4", "zstd"}
	var sites []*weirtest.Site
	var routers sync.WaitGroup
	for _, codec := range codecs {
		site := weirtest.NewSite(b, "kafka.compression="+codec)
		site.Start("up", "--stages", "collect")
		env, err := newEnv("collect.flow_listen="+site.Flows, "collect.bmp_listen="+site.BMP)
		isp.Must(b, err)
		network := demo.NewNetwork()
		runner, err := network.StartRouters(network.Routers...)(b.Context(), env)
		isp.Must(b, err)
		routers.Go(func() {
			ctx, cancel := context.WithTimeout(b.Context(), 8*time.Second)
			defer cancel()
			if err := runner.Run(ctx); err != nil {
				b.Error(err)
			}
		})
		sites = append(sites, site)
	}
	routers.Wait()
	for i, site := range sites {
		login, _ := site.Login()
		flows, payload := countFlows(connect(b, site.Kafka, login...))
		result.Report(b, "Kafka: bytes on disk a flow, with "+codecs[i], topicBytes(b, site, schemas.TopicFlows)/flows,
			"%.0f flows of the demo's mix, of %.1f bytes each in their datagrams; one replica", flows, payload/flows)
	}
}

// countFlows decodes the flow topic.
func countFlows(k *broker) (flows, payloadBytes float64) {
	k.awaitQuiet(schemas.TopicFlows, 300*time.Millisecond)
	decoder := ingest.NewDecoder(ingest.DecoderConfig{})
	k.scan(schemas.TopicFlows, math.MaxInt64, func(r *kgo.Record) error {
		var d schemas.Datagram
		if err := d.ParseRecord(r.Value); err != nil {
			return err
		}
		flows, payloadBytes = flows+float64(len(decoder.Decode(nil, &d))), payloadBytes+float64(len(d.Payload))
		return nil
	})
	return flows, payloadBytes
}

// topicBytes sums the embedded broker's log and index files of a topic.
func topicBytes(b *testing.B, site *weirtest.Site, topic string) (total float64) {
	files, err := filepath.Glob(filepath.Join(site.DataDir, "kafka", "partitions", topic+"-*", "*"))
	if err != nil || len(files) == 0 {
		b.Fatalf("the broker has no files of %s: %v", topic, err)
	}
	for _, file := range files {
		info, err := os.Stat(file)
		isp.Must(b, err)
		total += float64(info.Size())
	}
	return total
}
