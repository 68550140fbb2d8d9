//go:build suite

package overlay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
)

const (
	topic      = "records"
	partitions = 4
	edgeKafka  = "10.0.5.2:9092"
	coreKafka  = "10.0.6.2:9092"
)

// site is a host with a relay.
type site struct {
	*host
	sets  []string
	relay *weirtest.Process
}

func (s *site) weir(args ...string) []string {
	args = append([]string{weirtest.Binary(s.t)}, args...)
	for _, set := range s.sets {
		args = append(args, "--set", set)
	}
	return args
}

func (s *site) start() { s.relay = weirtest.Launch(s.t, s.command(s.weir("relay")...)) }

// awaitPaths waits until the site's first hops to the core are these, the one in use first.
func (s *site) awaitPaths(want ...string) {
	s.t.Helper()
	weirtest.Eventually(s.t, func() error {
		out, err := s.command(s.weir("overlay", "paths", "--format", "json")...).CombinedOutput()
		if s.relay.Exited() {
			s.t.Fatalf("the relay at %s has ended", s.name)
		}
		var got []string
		for line := range strings.Lines(string(out)) {
			if _, path, _ := strings.Cut(line, `"path":["`); strings.Contains(line, `"to":"core"`) {
				got = append(got, path[:strings.Index(path, `"`)])
			}
		}
		if err != nil || !slices.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("want paths by %v:\n%s", want, out))
		}
		return nil
	})
}

// diamond builds edge-left-core and edge-right-core. The test reaches the two
// Kafkas over wires of its own, which are never cut.
func diamond(t *testing.T) (edge, left, right, core *site) {
	certs := t.TempDir()
	here := &host{t, "test", os.Getpid()}
	here.run(weirtest.Binary(t), "overlay", "certs", "--dir", certs, "edge", "left", "right", "core")
	newSite := func(name string, sets ...string) *site {
		base := filepath.Join(certs, name)
		return &site{host: newHost(t, name), sets: append(sets, "site="+name, "data_dir="+t.TempDir(), "overlay.listen=:7400", "http.listen=",
			"overlay.tls.ca_file="+filepath.Join(certs, "ca.pem"), "overlay.tls.cert_file="+base+".pem", "overlay.tls.key_file="+base+".key")}
	}
	edge = newSite("edge", "kafka.embedded_listen="+edgeKafka, "relay.export="+topic, "overlay.peers=10.0.1.2:7400,10.0.2.2:7400")
	left, right = newSite("left", "overlay.peers=10.0.3.2:7400"), newSite("right", "overlay.peers=10.0.4.2:7400")
	core = newSite("core", "kafka.embedded_listen="+coreKafka, "relay.import="+topic, "overlay.peers=10.0.3.1:7400")
	for i, ends := range [][2]*host{{edge.host, left.host}, {edge.host, right.host}, {left.host, core.host}, {right.host, core.host}, {here, edge.host}, {here, core.host}} {
		wire(ends[0], ends[1], i+1)
	}
	for _, s := range []*site{edge, core} {
		weirtest.Launch(t, s.command(s.weir("engine", "kafka", "--open")...))
	}
	return edge, left, right, core
}

// log is a client that keeps reading the topic.
type log struct {
	*kgo.Client
	mu      sync.Mutex
	records [partitions][]string
	count   int
}

func openLog(t *testing.T, address string) *log {
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	weirtest.Eventually(t, func() error {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, topic)
		return err
	})
	l := &log{Client: client}
	var reader sync.WaitGroup
	reader.Go(func() {
		for t.Context().Err() == nil {
			client.PollFetches(t.Context()).EachRecord(l.add)
		}
	})
	t.Cleanup(func() {
		reader.Wait()
		client.Close()
	})
	return l
}

func (l *log) add(r *kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	l.records[r.Partition] = append(l.records[r.Partition], fmt.Sprintf("%d %s %s %s", r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers[0]))
}

func (l *log) size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int64(l.count)
}

func (l *log) await(t *testing.T, size int64) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := l.size(); got < size {
			return fmt.Errorf("%d of %d records", got, size)
		}
		return nil
	})
}

// stream produces 5,000 records a second until ctx ends.
func stream(ctx context.Context, t *testing.T, source *log, sent *atomic.Int64) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for ctx.Err() == nil {
		<-ticker.C
		for range 50 {
			n := sent.Add(1)
			source.Produce(t.Context(), &kgo.Record{
				Topic: topic, Key: strconv.AppendInt(nil, n%97, 10), Value: fmt.Appendf(nil, "%0200d", n),
				Headers: []kgo.RecordHeader{{Key: "n", Value: strconv.AppendInt(nil, n, 10)}},
			}, nil)
		}
	}
}

func TestDiamond(t *testing.T) {
	edge, left, right, core := diamond(t)
	source, destination := openLog(t, edgeKafka), openLog(t, coreKafka)
	for _, s := range []*site{core, left, right, edge} {
		s.start()
	}
	var sent atomic.Int64
	var producer sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	producer.Go(func() { stream(ctx, t, source, &sent) })
	defer producer.Wait()
	defer stop()
	// flowing returns once a record that is not yet made has arrived.
	flowing := func() { destination.await(t, sent.Load()+1) }
	whole := func() {
		edge.awaitPaths("left", "right")
		flowing()
	}

	for _, neighbour := range []string{"edge", "core"} {
		whole()
		left.cut(neighbour)
		began := time.Now()
		flowing()
		took := time.Since(began)
		if t.Logf("with left-%s cut, traffic resumed after %v", neighbour, took); took > 3*time.Second {
			t.Error("that is more than 3 s")
		}
		edge.awaitPaths("right")
		left.heal()
	}

	for _, s := range []*site{left, core, edge, right, core} {
		whole()
		s.relay.Kill()
		source.await(t, sent.Load()+2000)
		s.start()
	}

	whole()
	core.cut("left, right")
	edge.awaitPaths()
	before := destination.size()
	source.await(t, sent.Load()+25_000)
	// The backlog must come from Kafka: the relay that was sending it is gone.
	edge.relay.Kill()
	edge.start()
	if destination.size() != before {
		t.Fatal("records reached a site that is cut off")
	}
	core.heal()
	whole()

	stop()
	producer.Wait()
	source.await(t, sent.Load())
	destination.await(t, sent.Load())
	core.relay.Stop()
	ends, err := kadm.NewClient(destination.Client).ListEndOffsets(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	for p := range int32(partitions) {
		want, got := source.records[p], destination.records[p]
		if end, _ := ends.Lookup(topic, p); !slices.Equal(got, want) || end.Offset != int64(len(want)) {
			t.Errorf("partition %d has %d records, and not the source's %d in order", p, end.Offset, len(want))
		}
	}
	t.Logf("%d records arrived once and in order", sent.Load())
}
