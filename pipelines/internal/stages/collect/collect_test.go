package collect

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

type fixture struct {
	*testing.T
	env    *stage.Env
	broker *kfake.Cluster
	runner stage.Runner
}

// bind starts a collector, which reads nothing until run.
func bind(t *testing.T, changes ...func(*config.Collect)) *fixture {
	broker := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(broker.Close)
	conf := config.Default()
	conf.Kafka.Brokers, conf.Collect.Buffer = broker.ListenAddrs(), 1<<20
	conf.Collect.FlowListen, conf.Collect.BMPListen = []string{weirtest.FreeAddress(t)}, weirtest.FreeAddress(t)
	for _, change := range changes {
		change(&conf.Collect)
	}
	env := stage.NewEnv("collect", config.NewLive(config.Source{}, conf), io.Discard)
	runner, err := Start(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	return &fixture{t, env, broker, runner}
}

func (f *fixture) run() (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	done := make(chan error)
	go func() { done <- f.runner.Run(ctx) }()
	return func() {
		cancel()
		if err := <-done; err != nil {
			f.Error(err)
		}
	}
}

func (f *fixture) dialBMP() net.Conn {
	return weirtest.Dial(f, "tcp", "127.0.0.1", f.env.Config.Collect.BMPListen)
}

func (f *fixture) values(topic string) (values [][]byte) {
	client, err := f.env.Kafka.NewClient(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	defer client.Close()
	spans, err := kafka.Spans(f.Context(), client, topic)
	for p, span := range spans {
		err = errors.Join(err, f.env.Kafka.Scan(f.Context(), topic, int32(p), span, func(r *kgo.Record) error {
			values = append(values, r.Value)
			return nil
		}))
	}
	if err != nil {
		f.Fatal(err)
	}
	return values
}

// session returns the events of the one BMP session in Kafka, and its bytes.
func (f *fixture) session() (events []schemas.BMPKind, stream []byte, reason string) {
	for i, value := range f.values(schemas.TopicBMP) {
		var r schemas.BMPRecord
		if err := r.ParseRecord(value); err != nil || r.Sequence != uint64(i) {
			f.Fatalf("record %d has sequence %d: %v", i, r.Sequence, err)
		}
		switch r.Kind {
		case schemas.BMPMessages:
			stream = append(stream, r.Payload...)
		case schemas.BMPOpened, schemas.BMPClosed:
			events, reason = append(events, r.Kind), string(r.Payload)
		}
	}
	return events, stream, reason
}

func (f *fixture) dropped(reason string) uint64 {
	var r status.Report
	f.env.Status.Fill(&r)
	for _, d := range r.Drops {
		if d.Reason == reason {
			return d.Count
		}
	}
	return 0
}

func (f *fixture) awaitClose(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(weirtest.Timeout))
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		f.Fatalf("the collector kept the connection: %v", err)
	}
}

func message(size int) []byte {
	b := bytes.Repeat([]byte{byte(size)}, size)
	b[0], b[5] = 3, 4
	binary.BigEndian.PutUint32(b[1:], uint32(size))
	return b
}

func TestStopDrainsTheSocketInOrder(t *testing.T) {
	f := bind(t)
	conn := weirtest.Dial(t, "udp", "127.0.0.1", f.env.Config.Collect.FlowListen[0])
	sent := [][]byte{bytes.Repeat([]byte{1}, 9000)}
	for i := range 100 {
		sent = append(sent, []byte(strconv.Itoa(i)))
	}
	weirtest.Send(t, conn, sent...)
	f.run()()
	values := f.values(schemas.TopicFlows)
	if len(values) != len(sent) {
		t.Fatalf("%d of %d datagrams are in Kafka", len(values), len(sent))
	}
	for i, value := range values {
		var d schemas.Datagram
		if err := d.ParseRecord(value); err != nil || !bytes.Equal(d.Payload, sent[i]) || d.Source.String() != conn.LocalAddr().String() {
			t.Fatalf("record %d: %+v, %v", i, d, err)
		}
	}
}

func TestBMPIsKeptWholeUpToBadFraming(t *testing.T) {
	f := bind(t)
	stop := f.run()
	f.dialBMP().Close() // a health check opens no session
	good := slices.Concat(message(6), message(ingest.MaxBMPMessage), message(77))
	conn := f.dialBMP()
	weirtest.Send(t, conn, slices.Collect(slices.Chunk(slices.Concat(good, []byte("GET / HTTP/1.1")), 4093))...)
	f.awaitClose(conn)
	stop()
	events, stream, _ := f.session()
	if !slices.Equal(events, []schemas.BMPKind{schemas.BMPOpened, schemas.BMPClosed}) || !bytes.Equal(stream, good) || f.dropped("bmp_framing") != 1 {
		t.Errorf("events %v, %d of %d bytes, %d counted", events, len(stream), len(good), f.dropped("bmp_framing"))
	}
}

func TestBMPSessionEndsWhenTheBufferIsFull(t *testing.T) {
	f := bind(t)
	away, back := context.WithCancel(t.Context())
	f.broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.SleepControl(func() { <-away.Done() })
		return nil, nil, false
	})
	stop := f.run()
	conn, table := f.dialBMP(), bytes.Repeat(message(1000), 3000)
	var sender sync.WaitGroup
	sender.Go(func() { _, _ = conn.Write(table) })
	f.awaitClose(conn)
	sender.Wait()
	back()
	stop()
	_, stream, reason := f.session()
	if len(stream) == 0 || !bytes.HasPrefix(table, stream) || reason != errNoRoom.Error() || f.dropped("bmp_buffer_full") != 1 {
		t.Errorf("%d bytes stored, closed for %q, %d counted", len(stream), reason, f.dropped("bmp_buffer_full"))
	}
}
