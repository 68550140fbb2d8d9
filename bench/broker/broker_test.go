// Package broker measures the memory of the embedded Kafka. It needs Linux, and
// 10 GB of temporary disk.
package broker

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

const (
	goal       = 500e6 // bytes of memory
	partitions = 4
	// batchSize is what 400 datagrams a second give, at 1,500 bytes a datagram and 8 batches a second.
	batchSize   = 75_000
	segmentSize = 8 << 20

	// The first release wrote a batch for every datagram or two.
	oldBatchSize   = 1500
	oldSegmentSize = 100 << 20
)

// BenchmarkStartAfterAKill gives the peak memory of a start, as a share of the goal.
func BenchmarkStartAfterAKill(b *testing.B) {
	for _, c := range []struct {
		name                 string
		size, batch, segment int
	}{
		{"1 GB", 1e9, batchSize, segmentSize},
		{"10 GB", 10e9, batchSize, segmentSize},
		{"1 GB of the first release", 1e9, oldBatchSize, oldSegmentSize},
		{"10 GB of the first release", 10e9, oldBatchSize, oldSegmentSize},
	} {
		b.Run(c.name, func(b *testing.B) {
			site := killedSite(b)
			writeLog(b, site, schemas.TopicFlows, c.size/c.batch, c.batch, c.segment)
			began := time.Now()
			peak, now := result.Resident(b, site.Start("up", "--stages", "collect"))
			result.AtMost(b, "embedded Kafka: memory to start after a kill, with "+c.name+", to 500 MB", peak/goal, 1,
				"%.0f MB at the peak, and %.0f MB once ready, after %.1f s", peak/1e6, now/1e6, time.Since(began).Seconds())
		})
	}
}

// BenchmarkFullRetention gives the broker a day's batches at 400 datagrams a second,
// in the flow topic and again in the route topic, and has it serve them all. Its
// memory follows their number and not their size, so they are small ones.
func BenchmarkFullRetention(b *testing.B) {
	const perSecond = 8.5 // the collector's ration, with what it has saved up and a margin
	const small = 200
	day := int(perSecond*24*3600) / partitions * partitions
	site := killedSite(b)
	for _, topic := range []string{schemas.TopicFlows, schemas.TopicBMP} {
		writeLog(b, site, topic, day, small, segmentSize/batchSize*small)
	}
	up := site.Start("up", "--stages", "collect")
	client, err := site.KafkaClient(kgo.ConsumeTopics(schemas.TopicFlows, schemas.TopicBMP))
	isp.Must(b, err)
	defer client.Close()
	for read := 0; read < 2*day; {
		fetches := client.PollFetches(b.Context())
		isp.Must(b, fetches.Err())
		read += fetches.NumRecords()
	}
	peak, _ := result.Resident(b, up)
	result.AtMost(b, "embedded Kafka: memory with a day at 400 datagrams a second, to 500 MB", peak/goal, 1,
		"%.0f MB at the peak, for %d batches", peak/1e6, 2*day)
}

// killedSite has Weir's topics, with no datagram yet.
func killedSite(b *testing.B) *weirtest.Site {
	site := weirtest.NewSite(b)
	site.Start("up", "--stages", "collect").Kill()
	return site
}

// writeLog fills a topic's files directly, with batches of one record.
func writeLog(b *testing.B, site *weirtest.Site, topic string, batches, size, segmentSize int) {
	record, now := kmsg.Record{Value: make([]byte, size-70)}, time.Now().UnixMilli()
	record.Length = int32(len(record.AppendTo(nil)) - 1) // less the length itself, which is one byte so far
	batch := (&kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	var segment []byte
	for p := range partitions {
		dir := filepath.Join(site.DataDir, "kafka", "partitions", fmt.Sprint(topic, "-", p))
		isp.Must(b, os.MkdirAll(dir, 0o750))
		for offset := 0; offset < batches/partitions; {
			name := filepath.Join(dir, fmt.Sprint(offset, ".dat"))
			for segment = segment[:0]; len(segment) < segmentSize && offset < batches/partitions; offset++ {
				binary.BigEndian.PutUint64(batch, uint64(offset))
				segment = append(segment, batch...)
			}
			isp.Must(b, os.WriteFile(name, segment, 0o600))
		}
	}
}
