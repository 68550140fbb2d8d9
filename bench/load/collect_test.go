package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/net/ipv4"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/stages/collect"
	"github.com/weirflow/weir/schemas"
)

// With bareVariable set, this binary is the bare loop, so that both sides are processes.
const bareVariable = "BENCH_BARE_LOOP"

// bareLoop reads a socket in batches, as the collector does, and produces each
// datagram with the collector's settings, keyed by its sender. It does nothing else.
func bareLoop(listen, brokers string) error {
	env, err := newEnv("kafka.brokers=" + brokers)
	if err != nil {
		return err
	}
	ctx := context.Background()
	client, err := collect.NewProducer(env, schemas.TopicFlows)
	if err != nil {
		return err
	}
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", listen)
	if err != nil {
		return err
	}
	socket, _ := conn.(*net.UDPConn)
	if err := socket.SetReadBuffer(int(env.Config.Collect.SocketBuffer)); err != nil {
		return err
	}
	fmt.Println("listening")
	reader, messages := ipv4.NewPacketConn(socket), make([]ipv4.Message, 64)
	for i := range messages {
		messages[i].Buffers = [][]byte{make([]byte, math.MaxUint16)}
	}
	for {
		n, err := reader.ReadBatch(messages, 0)
		if err != nil {
			return err
		}
		for _, m := range messages[:n] {
			source, _ := m.Addr.(*net.UDPAddr)
			client.Produce(ctx, &kgo.Record{Key: source.IP, Value: bytes.Clone(m.Buffers[0][:m.N])}, nil)
		}
	}
}

func startBareLoop(b *testing.B, listen, brokers string) *weirtest.Process {
	cmd := exec.CommandContext(b.Context(), os.Args[0], listen, brokers)
	cmd.Env = append(os.Environ(), bareVariable+"=1")
	p := weirtest.Launch(b, cmd)
	weirtest.Eventually(b, func() error {
		if log := p.Log(); log != "listening\n" {
			return errors.New("the bare loop does not listen: " + log)
		}
		return nil
	})
	return p
}

func BenchmarkCollect(b *testing.B) {
	const rounds, length, rate = 5, 1500 * time.Millisecond, 300_000 // flows a second
	n, k := flows(b), newBroker(b)
	site, bareAddress := weirtest.NewSite(b, "kafka.brokers="+k.Address), weirtest.FreeAddress(b)
	processes := []*weirtest.Process{site.Start("collect"), startBareLoop(b, bareAddress, k.Address)}
	senders := []*isp.Sender{isp.NewSender(b, site.Flows, isp.Routers, n.datagrams), isp.NewSender(b, bareAddress, isp.Routers, n.datagrams)}

	var costs [2][]float64 // microseconds a datagram
	var sent, stored int
	for range 1 + rounds {
		for i, sender := range senders {
			cpu, before := result.TreeCPU(b, processes[i].PID()), k.records(schemas.TopicFlows)
			_, err := sender.Pace(rate, length)
			isp.Must(b, err)
			// A busy machine can make either side lose some, so each pays for those that arrived.
			sent, stored = senders[0].Sent.Datagrams+senders[1].Sent.Datagrams, k.awaitQuiet(schemas.TopicFlows, 300*time.Millisecond)
			costs[i] = append(costs[i], (result.TreeCPU(b, processes[i].PID())-cpu)*1e6/float64(stored-before))
		}
	}
	if stored < sent*9/10 {
		b.Fatalf("only %d of %d datagrams reached Kafka", stored, sent)
	}
	weir, bare := result.Median(costs[0][1:]), result.Median(costs[1][1:]) // the first round warms up
	result.AtMost(b, "collect: CPU a datagram / a bare loop's", weir/bare, 1.5,
		"%.1f and %.1f µs, at %.0f datagrams a second; %d of %d lost", weir, bare, float64(sent)/2/(1+rounds)/length.Seconds(), sent-stored, sent)
}

// awaitQuiet returns a topic's records once none has come for a time.
func (k *broker) awaitQuiet(topic string, quiet time.Duration) int {
	for last := -1; ; time.Sleep(quiet) {
		now := k.records(topic)
		if now == last {
			return now
		}
		last = now
	}
}
