package overlay

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

const (
	relayTopic   = "records"
	relayRecords = 400_000
	recordSize   = 1400
)

// delayed returns an address that leads to another, with a delay in each direction.
func delayed(b *testing.B, to string, delay time.Duration) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	isp.Must(b, err)
	b.Cleanup(func() { l.Close() })
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go carry(near, far, delay)
			go carry(far, near, delay)
		}
	}()
	return l.Addr().String()
}

func carry(from, to net.Conn, delay time.Duration) {
	type piece struct {
		due   time.Time
		bytes []byte
	}
	line := make(chan piece, 1<<16)
	defer close(line)
	go func() {
		defer to.Close()
		for p := range line {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.bytes) // the other direction's read sees a failure
		}
	}()
	for buffer := make([]byte, frameSize); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		line <- piece{time.Now().Add(delay), bytes.Clone(buffer[:n])}
	}
}

// newSite makes a Kafka, and the settings of a relay beside it.
func newSite(b *testing.B, name string) (c *config.Config, client *kgo.Client, closeAll func()) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, relayTopic))
	isp.Must(b, err)
	c = config.Default()
	c.Site, c.Kafka.Brokers, c.Kafka.Compression, c.Overlay.LinkTimeout = name, cluster.ListenAddrs(), "none", time.Minute
	client, err = kgo.NewClient(kgo.SeedBrokers(c.Kafka.Brokers...), kgo.ProducerBatchCompression(kgo.NoCompression()))
	isp.Must(b, err)
	return c, client, func() { client.Close(); cluster.Close() }
}

func runRelay(b *testing.B, c *config.Config) (stop func()) {
	runner, err := relay.Start(b.Context(), stage.NewEnv("relay", config.NewLive(config.Source{}, c), io.Discard))
	isp.Must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = runner.Run(ctx) })
	return func() { cancel(); running.Wait() }
}

// copyRate has a new core import from the edge.
func copyRate(b *testing.B, edge string, roundTrip time.Duration) float64 {
	core, client, closeAll := newSite(b, "core")
	defer closeAll()
	core.Overlay.Peers, core.Relay.Import = []string{delayed(b, edge, roundTrip/2)}, []string{relayTopic}
	defer runRelay(b, core)()
	return arrivalRate(b, client)
}

// arrivalRate returns records per second, from the first one's arrival to the last one's.
func arrivalRate(b *testing.B, client *kgo.Client) float64 {
	var first int64
	began := time.Now()
	for time.Since(began) < weirtest.Timeout {
		time.Sleep(10 * time.Millisecond)
		spans, err := kafka.Spans(b.Context(), client, relayTopic)
		isp.Must(b, err)
		var held int64
		for _, span := range spans {
			held += span.End
		}
		if first == 0 && held > 0 {
			first, began = held, time.Now()
		}
		if held == relayRecords {
			return float64(held-first) / time.Since(began).Seconds()
		}
	}
	b.Fatal("the copy did not finish")
	return 0
}

func BenchmarkRelay(b *testing.B) {
	edge, client, closeAll := newSite(b, "edge")
	defer closeAll()
	edge.Overlay.Listen, edge.Relay.Export = weirtest.FreeAddress(b), []string{relayTopic}
	fill(b, client)
	defer runRelay(b, edge)()
	var near, far []float64
	for range 3 {
		near = append(near, copyRate(b, edge.Overlay.Listen, 0))
		far = append(far, copyRate(b, edge.Overlay.Listen, 100*time.Millisecond))
	}
	without, with := result.Median(near), result.Median(far)
	result.AtLeast(b, "relay, Kafka to Kafka, 100 ms round trip against none", with/without, 0.8,
		"%.0f and %.0f MB/s of %d-byte records", with*recordSize/1e6, without*recordSize/1e6, recordSize)
}
