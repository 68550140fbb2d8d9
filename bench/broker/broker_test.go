// Package broker measures the memory of the embedded Kafka. It needs Linux, and
// 10 GB of temporary disk.
package broker

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"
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
	rate       = 400 // datagrams a second
	// batchSize is what that rate gives, at 1,500 bytes a datagram and 8 batches a second.
	batchSize   = 75_000
	segmentSize = 8 << 20
)

// BenchmarkStartAfterAKill gives the peak memory of a start, as a share of the goal.
func BenchmarkStartAfterAKill(b *testing.B) {
	for _, c := range []struct {
		name          string
		size, segment int
	}{{"1 GB", 1e9, segmentSize}, {"10 GB", 10e9, segmentSize}, {"1 GB in segments of 100 MiB", 1e9, 100 << 20}} {
		b.Run(c.name, func(b *testing.B) {
			site := killedSite(b)
			writeLog(b, site, schemas.TopicFlows, c.size/batchSize, batchSize, c.segment)
			began := time.Now()
			peak, now := memory(b, site.Start("up", "--stages", "collect"))
			result.AtMost(b, "embedded Kafka: memory to start after a kill, with "+c.name+", to 500 MB", peak/goal, 1,
				"%.0f MB at the peak, and %.0f MB once ready, after %.1f s", peak/1e6, now/1e6, time.Since(began).Seconds())
		})
	}
}

// BenchmarkFullRetention counts the batches that a collector makes at 400
// datagrams a second. The broker's memory follows their number and not their
// size, so it is then given a day's worth of small ones, in the flow topic and
// again in the route topic, and serves them all.
func BenchmarkFullRetention(b *testing.B) {
	const seconds, exporters = 10, 32
	site := weirtest.NewSite(b)
	up := site.Start("up", "--stages", "collect")
	var conns []net.Conn
	for i := range exporters {
		conns = append(conns, weirtest.Dial(b, "udp", fmt.Sprint("127.0.0.", 1+i), site.Flows))
	}
	began := time.Now()
	for i := range rate * seconds {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / rate)))
		weirtest.Send(b, conns[i%exporters], make([]byte, 1400))
	}
	up.Stop()
	indexes, _ := filepath.Glob(filepath.Join(site.DataDir, "kafka", "partitions", schemas.TopicFlows+"-*", "*.idx"))
	var perSecond float64
	for _, index := range indexes {
		info, err := os.Stat(index)
		isp.Must(b, err)
		perSecond += float64(info.Size()) / 15 / seconds // 15 bytes for each batch
	}

	const small = 200
	day := int(perSecond*24*3600) / partitions * partitions
	site = killedSite(b)
	for _, topic := range []string{schemas.TopicFlows, schemas.TopicBMP} {
		writeLog(b, site, topic, day, small, segmentSize/batchSize*small)
	}
	up = site.Start("up", "--stages", "collect")
	client, err := kgo.NewClient(kgo.SeedBrokers(site.Kafka), kgo.ConsumeTopics(schemas.TopicFlows, schemas.TopicBMP))
	isp.Must(b, err)
	defer client.Close()
	for read := 0; read < 2*day; {
		fetches := client.PollFetches(b.Context())
		isp.Must(b, fetches.Err())
		read += fetches.NumRecords()
	}
	peak, _ := memory(b, up)
	result.AtMost(b, "embedded Kafka: memory with a day at 400 datagrams a second, to 500 MB", peak/goal, 1,
		"%.0f MB at the peak, for %d batches; the collector makes %.1f a second", peak/1e6, 2*day, perSecond)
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

// memory returns a process's highest and present resident bytes.
func memory(b *testing.B, p *weirtest.Process) (peak, now float64) {
	proc, err := procfs.NewProc(p.PID())
	isp.Must(b, err)
	s, err := proc.NewStatus()
	isp.Must(b, err)
	return float64(s.VmHWM), float64(s.VmRSS)
}
