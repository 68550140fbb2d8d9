package routes

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

var (
	edge     = schemas.RouterID{Site: "default", Addr: netip.MustParseAddr("192.0.2.1")}
	core     = schemas.RouterID{Site: "default", Addr: netip.MustParseAddr("192.0.2.2")}
	upstream = schemas.Peer{Addr: netip.MustParseAddr("198.51.100.1"), AS: 64500, BGPID: netip.MustParseAddr("198.51.100.1")}
	epoch    = schemas.At(time.Now().Add(-6 * time.Hour).Truncate(time.Second))
)

// at is a number of seconds into a test's story.
func at(seconds int) schemas.Timestamp { return epoch.Add(time.Duration(seconds) * time.Second) }

func now() schemas.Timestamp { return schemas.At(time.Now()) }

func newEnv(t *testing.T, sets ...string) *stage.Env {
	t.Helper()
	source := config.Source{Sets: sets}
	loaded, err := source.Load()
	must(t, err)
	return stage.NewEnv("test", config.NewLive(source, loaded), t.Output())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func announce(prefix string, origin uint32) *schemas.RouteUpdate {
	return &schemas.RouteUpdate{
		Action: schemas.Announce, Peer: upstream, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		Routes: []schemas.NLRI{{Prefix: netip.MustParsePrefix(prefix)}}, NextHop: upstream.Addr,
		Attributes: &schemas.Attributes{ASPath: []uint32{upstream.AS, origin}, PathLength: 2, LocalPref: 100, Communities: []schemas.Community{65000<<16 | 1}},
	}
}

func withdraw(prefix string) *schemas.RouteUpdate {
	u := announce(prefix, 0)
	u.Action, u.Attributes = schemas.Withdraw, nil
	return u
}

func about(action schemas.Action) *schemas.RouteUpdate {
	return &schemas.RouteUpdate{
		Action: action, Peer: upstream, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		LocalAddr: netip.MustParseAddr("198.51.100.2"), LocalAS: 64496, LocalBGPID: netip.MustParseAddr("203.0.113.77"),
	}
}

// collected makes the records of one session, as a collector would.
type collected struct {
	router   schemas.RouterID
	id, next uint64
}

func (c *collected) record(t schemas.Timestamp, kind schemas.BMPKind, payload []byte) *schemas.BMPRecord {
	c.next++
	return &schemas.BMPRecord{Time: t, Router: c.router, Kind: kind, Session: c.id, Sequence: c.next - 1, Payload: payload}
}

func (c *collected) open(t schemas.Timestamp) *schemas.BMPRecord {
	c.id, c.next = uint64(t), 0
	return c.record(t, schemas.BMPOpened, nil)
}

func (c *collected) alive(t schemas.Timestamp) *schemas.BMPRecord {
	return c.record(t, schemas.BMPAlive, nil)
}

func (c *collected) close(t schemas.Timestamp) *schemas.BMPRecord {
	return c.record(t, schemas.BMPClosed, nil)
}

func (c *collected) send(t schemas.Timestamp, updates ...*schemas.RouteUpdate) *schemas.BMPRecord {
	var b []byte
	for _, u := range updates {
		b = routegen.AppendBMP(b, u)
	}
	return c.record(t, schemas.BMPMessages, b)
}

func flowTo(addr string, t schemas.Timestamp) []schemas.Flow {
	return []schemas.Flow{{Time: t, Site: edge.Site, Exporter: edge.Addr, DstAddr: netip.MustParseAddr(addr)}}
}

// wantAS checks the AS that a flow from edge gets. Zero means no route.
func wantAS(t *testing.T, table *rib.RIB, addr string, when schemas.Timestamp, want uint32) {
	t.Helper()
	flows := flowTo(addr, when)
	if table.NewReader().Enrich(flows); flows[0].DstAS != want {
		t.Errorf("%s at %v is in AS %d, want %d", addr, when.Sub(epoch), flows[0].DstAS, want)
	}
}

func reportOf(env *stage.Env) *status.Report {
	var r status.Report
	env.Status.Fill(&r)
	return &r
}

func wantDrops(t *testing.T, env *stage.Env, want string) {
	t.Helper()
	counts := map[string]uint64{}
	for _, d := range reportOf(env).Drops {
		counts[d.Reason] = d.Count
	}
	if got := fmt.Sprint(counts); got != "map["+want+"]" {
		t.Errorf("drops are %s, want %s", got, want)
	}
}

// broker is a Kafka with Weir's topics. All BMP goes to partition 0.
type broker struct {
	*bmpLog
	t       *testing.T
	cluster *kfake.Cluster
	setting string
	flows   int64
}

func newBroker(t *testing.T) *broker {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
	must(t, err)
	t.Cleanup(cluster.Close)
	b := &broker{t: t, cluster: cluster, setting: "kafka.brokers=" + cluster.ListenAddrs()[0]}
	b.bmpLog, err = openLog(t.Context(), newEnv(t, b.setting))
	must(t, err)
	t.Cleanup(b.client.Close)
	return b
}

func (b *broker) put(topic string, partition int32, value []byte) {
	b.t.Helper()
	must(b.t, b.client.ProduceSync(b.t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: value}).FirstErr())
}

func (b *broker) produce(records ...*schemas.BMPRecord) {
	for _, r := range records {
		b.put(schemas.TopicBMP, 0, r.AppendRecord(nil))
	}
}

// flow produces a datagram, and returns its flow as a worker would have it.
func (b *broker) flow(addr string, t schemas.Timestamp) []schemas.Flow {
	b.put(schemas.TopicFlows, 0, (&schemas.Datagram{Time: t, Site: edge.Site}).AppendRecord(nil))
	flows := flowTo(addr, t)
	flows[0].KafkaOffset = b.flows
	b.flows++
	return flows
}

// expire does what retention would to the log before an offset.
func (b *broker) expire(before int64) {
	must(b.t, kafka.DeleteBefore(b.t.Context(), b.client, schemas.TopicBMP, 0, before))
}

// run runs a stage until the test ends, or stop is called.
func run(t *testing.T, r stage.Runner) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// follower returns a Follower that is ready.
func (b *broker) follower(sets ...string) *Follower {
	b.t.Helper()
	env := newEnv(b.t, append(sets, b.setting)...)
	f, err := NewFollower(b.t.Context(), env)
	must(b.t, err)
	if len(env.Ready.Waiting()) == 0 {
		b.t.Error("the process is ready before it has any route")
	}
	run(b.t, f)
	select {
	case <-f.Ready():
	case <-time.After(weirtest.Patience):
		b.t.Fatal("the follower never became ready")
	}
	return f
}

// checkpoint has f save all that partition 0 holds.
func (b *broker) checkpoint(f *Follower) manifest {
	b.t.Helper()
	must(b.t, f.catchUp(b.t.Context()))
	m, err := f.save(b.t.Context(), f.parts[0])
	must(b.t, err)
	return m
}
