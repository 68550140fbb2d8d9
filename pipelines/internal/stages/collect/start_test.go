package collect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// another returns the surroundings of a second process with the same settings, after a change.
func (f *fixture) another(role string, change func(*config.Config)) *stage.Env {
	conf := *f.env.Config
	change(&conf)
	return stage.NewEnv(role, config.NewLive(config.Source{}, &conf), io.Discard)
}

// wantNumbers checks that Kafka holds the datagrams "0", "1" and so on, each once and in order.
func (f *fixture) wantNumbers(count int) (streams int) {
	f.Helper()
	values, seen := f.values(schemas.TopicFlows), map[uint64]bool{}
	if len(values) != count {
		f.Fatalf("%d of %d datagrams are in Kafka", len(values), count)
	}
	for i, value := range values {
		var d schemas.Datagram
		if err := d.ParseRecord(value); err != nil || string(d.Payload) != strconv.Itoa(i) {
			f.Fatalf("record %d holds %q, %v", i, d.Payload, err)
		}
		seen[d.Stream] = true
	}
	return len(seen)
}

func TestHandoverLosesNothingAndKeepsTheOrder(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a handover needs Linux")
	}
	f := bind(t)
	old := make(chan error, 1)
	go func() { old <- f.runner.Run(t.Context()) }()
	conn, sent := weirtest.Dial(t, "udp", "127.0.0.1", f.env.Config.Collect.FlowListen[0]), 0
	send := func(n int) {
		for range n {
			weirtest.Send(t, conn, []byte(strconv.Itoa(sent)))
			sent++
		}
	}

	// The old collector still has records on their way when the new one starts to read.
	slow, proceed := context.WithCancel(t.Context())
	stalled := make(chan struct{})
	var seenOne atomic.Bool
	f.broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		if !seenOne.Swap(true) {
			close(stalled)
			f.broker.SleepControl(func() { <-slow.Done() })
		}
		return nil, nil, false
	})
	send(20)
	<-stalled
	send(20)
	next := &fixture{T: t, env: f.another("collect", func(*config.Config) {}), broker: f.broker}
	var err error
	if next.runner, err = Start(t.Context(), next.env); err != nil {
		t.Fatal(err)
	}
	send(20) // neither reads now
	stop := next.run()
	send(20)
	time.Sleep(200 * time.Millisecond) // time for the new one to overtake, if it could
	proceed()
	if err := <-old; err != nil {
		t.Fatal(err)
	}
	send(20)
	bmp := f.dialBMP()
	weirtest.Send(t, bmp, []byte("GET / HTTP/1.1"))
	f.awaitClose(bmp)
	stop()
	if streams := f.wantNumbers(sent); streams != 2 || next.dropped("bmp_framing") != 1 {
		t.Errorf("%d collectors wrote, and the new one saw %d BMP connections", streams, next.dropped("bmp_framing"))
	}
}

func TestHandoverIsRefusedToAnotherWeirAndUndoneByAFailedStart(t *testing.T) {
	f := bind(t)
	stop := f.run()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for name, env := range map[string]*stage.Env{
		"another site":    f.another("collect", func(c *config.Config) { c.Site = "other" }),
		"another Kafka":   f.another("collect", func(c *config.Config) { c.Kafka.Brokers = []string{taken.Addr().String()} }),
		"several sockets": f.another("collect", func(c *config.Config) { c.Site, c.Collect.Sockets = "other", 2 }),
		"another command": f.another("up", func(*config.Config) {}),
		"a wrong port":    f.another("collect", func(c *config.Config) { c.Collect.BMPListen = taken.Addr().String() }),
	} {
		if _, err := Start(t.Context(), env); err == nil || !strings.Contains(err.Error(), "is in use") {
			t.Errorf("%s: %v", name, err)
		}
	}
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", f.env.Config.Collect.FlowListen[0]), []byte("0"))
	stop()
	f.wantNumbers(1)
}

func TestListenBuffersUntilTheBrokerHasStarted(t *testing.T) {
	conf := config.Default()
	conf.HTTP.Listen, conf.Kafka.EmbeddedListen = "", weirtest.FreeAddress(t)
	conf.Collect.FlowListen, conf.Collect.BMPListen = []string{weirtest.FreeAddress(t)}, ""
	conf.Collect.SocketBuffer = 1 // the kernel cannot hold the datagrams for it
	f := &fixture{T: t, env: stage.NewEnv("up", config.NewLive(config.Source{}, conf), io.Discard)}
	f.env.Kafka.Secret = func(string) (string, error) { return "secret", nil }
	const count = 3000
	var storedAtStop int64
	slowBroker := func(context.Context, *stage.Env) (stage.Runner, error) {
		conn := weirtest.Dial(t, "udp", "127.0.0.1", conf.Collect.FlowListen[0])
		for i := 1; i <= count; i++ {
			if weirtest.Send(t, conn, []byte(strconv.Itoa(i-1))); i%100 == 0 {
				weirtest.Eventually(t, func() error { return f.wantRead(i) })
			}
		}
		f.broker = kfake.MustCluster(kfake.NumBrokers(1), kfake.Superuser("SCRAM-SHA-256", "weir", "secret"), kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			return net.Listen(network, conf.Kafka.EmbeddedListen)
		}))
		t.Cleanup(f.broker.Close)
		return stage.RunFunc(func(ctx context.Context) error {
			<-ctx.Done()
			for _, p := range f.broker.PartitionInfos(schemas.TopicFlows) {
				storedAtStop += p.HighWatermark
			}
			return nil
		}), nil
	}
	ctx, stop := context.WithCancel(t.Context())
	listen, connect := StartAroundKafka()
	interrupt := func(context.Context, *stage.Env) (stage.Runner, error) {
		stop()
		return nil, nil
	}
	if err := f.env.Serve(ctx, listen, slowBroker, connect, interrupt); err != nil || storedAtStop != count {
		t.Fatalf("%d datagrams were stored when the broker was told to stop: %v", storedAtStop, err)
	}
	f.wantNumbers(count)
}

func (f *fixture) wantRead(count int) error {
	families, err := f.env.Metrics.Gather()
	for _, family := range families {
		if family.GetName() == "weir_collect_datagrams_total" && int(family.Metric[0].Counter.GetValue()) == count {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("it has not read %d datagrams", count), err)
}
