// Package overlay compares the overlay with NATS and with plain TCP. It needs nats-server.
package overlay

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const (
	prefix    = "bench."
	rounds    = 21
	roundTime = 60 * time.Millisecond
	warmTime  = 20 * time.Millisecond
	// Every contender gets the same window, as none of them pushes back end to end.
	window = 4 << 20
	burst  = 256 // messages between looks at the window
)

// sink counts what arrives, and gives a credit for each burst.
type sink struct {
	_        [64]byte // keeps the counts off the publisher's cache lines
	messages int
	bytes    int
	credits  chan int
	handle   func(topic string, payload []byte)
	_        [64]byte
}

func newSink() *sink {
	s := &sink{credits: make(chan int, window)}
	s.handle = s.count
	return s
}

func (s *sink) count(_ string, payload []byte) {
	s.bytes += len(payload)
	if s.messages++; s.messages == burst {
		s.credits <- s.bytes
		s.messages, s.bytes = 0, 0
	}
}

type publisher func(topic string, payload []byte) error

type contender struct {
	*sink
	publish publisher
	flush   func() error // nil if it flushes by itself
	helpers []int        // processes whose time counts as its own
}

// rate is messages per second of wall time and of processor time.
type rate struct{ wall, cpu float64 }

// run times one round. The garbage collections before the others' rounds have
// emptied the contender's pools of buffers, so it first fills them again.
func (c *contender) run(b *testing.B, size int, topics []string) rate {
	var sent int
	var wall time.Duration
	c.send(b, size, topics, warmTime)
	before := c.helpersCPU(b)
	cpu := result.CPU(func() { sent, wall = c.send(b, size, topics, roundTime) })
	cpu += c.helpersCPU(b) - before
	return rate{float64(sent) / wall.Seconds(), float64(sent) / cpu.Seconds()}
}

func (c *contender) helpersCPU(b *testing.B) time.Duration {
	if len(c.helpers) == 0 {
		return 0
	}
	return time.Duration(result.TreeCPU(b, c.helpers...) * float64(time.Second))
}

// send publishes for a while, and waits until all has arrived.
func (c *contender) send(b *testing.B, size int, topics []string, while time.Duration) (sent int, wall time.Duration) {
	payload, limit := make([]byte, size), window/(size+16)/burst
	deadline := time.NewTimer(weirtest.Timeout)
	defer deadline.Stop()
	collect := func() {
		if len(c.credits) == 0 && c.flush != nil {
			isp.Must(b, c.flush())
		}
		select {
		case got := <-c.credits:
			if got != burst*size {
				b.Fatalf("a burst of %d messages of %d bytes had %d", burst, size, got)
			}
		case <-deadline.C:
			b.Fatal("messages were lost")
		}
	}
	began, open, next := time.Now(), 0, 0
	for ; time.Since(began) < while; sent += burst {
		for range burst {
			isp.Must(b, c.publish(topics[next], payload))
			if next++; next == len(topics) {
				next = 0
			}
		}
		if open++; open == limit {
			collect()
			open--
		}
	}
	for range open {
		collect()
	}
	return sent, time.Since(began)
}

func startOverlay(b *testing.B, hops int) *contender {
	s := newSink()
	var node *overlay.Node
	var peers []string
	for i := range hops + 1 {
		next, err := overlay.Start(overlay.Config{ID: fmt.Sprint("node", i), Listen: "127.0.0.1:0", Peers: peers, LinkTimeout: time.Minute})
		isp.Must(b, err)
		b.Cleanup(next.Close)
		if node, peers = next, []string{next.Addr()}; i == 0 {
			_, err := node.Subscribe(prefix, func(m overlay.Message) { s.count(m.Topic, m.Payload) })
			isp.Must(b, err)
		}
	}
	ctx := b.Context()
	isp.Must(b, node.AwaitSubscribers(ctx, prefix, 1))
	return &contender{sink: s, publish: func(topic string, payload []byte) error { return node.Publish(ctx, topic, payload) }}
}

// duel compares two contenders.
type duel struct {
	wall, cpu float64 // the median of the rounds' ratios
	detail    string
}

// race runs the contenders in turn, round after round, and compares the first with each.
func race(b *testing.B, contenders []*contender, size, topicCount int) []duel {
	topics := make([]string, topicCount)
	for i := range topics {
		topics[i] = prefix + strconv.Itoa(i)
	}
	walls, cpus := make([][]float64, len(contenders)), make([][]float64, len(contenders))
	for range rounds {
		for i, c := range contenders {
			r := c.run(b, size, topics)
			walls[i], cpus[i] = append(walls[i], r.wall), append(cpus[i], r.cpu)
		}
	}
	ratio := func(ours, theirs []float64) float64 {
		ratios := make([]float64, rounds)
		for i := range ratios {
			ratios[i] = ours[i] / theirs[i]
		}
		return result.Median(ratios)
	}
	duels := make([]duel, len(contenders))
	for i := range duels {
		duels[i] = duel{ratio(walls[0], walls[i]), ratio(cpus[0], cpus[i]), fmt.Sprintf("%.2f and %.2f M messages/s; %.2f and %.2f M per CPU second",
			result.Median(walls[0])/1e6, result.Median(walls[i])/1e6, result.Median(cpus[0])/1e6, result.Median(cpus[i])/1e6)}
	}
	return duels
}

func BenchmarkMessages(b *testing.B) {
	for _, hops := range []int{1, 3} {
		same, plain := &contender{sink: newSink()}, &contender{sink: newSink()}
		same.publish = startUnrouted(b, hops, same.sink)
		writer := startFramed(b, hops, plain.sink)
		plain.publish, plain.flush = writer.publish, writer.Flush
		contenders := []*contender{startOverlay(b, hops), same, plain}
		if hops == 3 {
			contenders = append(contenders, startNATS(b, newSink()))
		}
		for _, size := range []int{16, 200, 1400} {
			for _, topics := range []int{1, 1000} {
				duels := race(b, contenders, size, topics)
				name := fmt.Sprintf("overlay, %d B, %s, %s, against ", size,
					map[int]string{1: "one hop", 3: "three hops"}[hops], map[int]string{1: "one topic", 1000: "1,000 topics"}[topics])
				result.AtLeast(b, name+"no routing", duels[1].cpu, 0.87, "%s", duels[1].detail)
				result.Report(b, name+"framed TCP", duels[2].cpu, "%s", duels[2].detail)
				if hops == 3 {
					goal := map[int]float64{16: 3, 200: 3, 1400: 1.5}[size]
					result.AtLeast(b, name+"NATS", min(duels[3].wall, duels[3].cpu), goal, "%s", duels[3].detail)
				}
			}
		}
	}
}

// BenchmarkParts reports the micro-benchmarks, which live beside the internal packages that they measure.
func BenchmarkParts(b *testing.B) {
	cmd := exec.Command("go", "test", "-run", "^$", "-bench", ".", "-benchtime", "300ms", "-p", "1", "./overlay/internal/wire", "./overlay/internal/routing")
	cmd.Dir = weirtest.Root()
	out, err := cmd.CombinedOutput()
	lines := regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s.*\s([\d.]+) (ns/\w+)$`).FindAllStringSubmatch(string(out), -1)
	if err != nil || len(lines) == 0 {
		b.Fatalf("%v\n%s", err, out)
	}
	for _, line := range lines {
		value, err := strconv.ParseFloat(line[2], 64)
		isp.Must(b, err)
		result.Report(b, "overlay, "+line[1], value, "%s", line[3])
	}
}
