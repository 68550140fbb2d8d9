// Package routestest makes records of routes, and a Kafka to hold them, for tests.
package routestest

import (
	"context"
	"encoding/binary"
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
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// Two routers, a peer of theirs, and when the tests' stories begin.
var (
	Edge     = schemas.RouterID{Site: "default", Addr: netip.MustParseAddr("192.0.2.1")}
	Core     = schemas.RouterID{Site: "default", Addr: netip.MustParseAddr("192.0.2.2")}
	Upstream = schemas.Peer{Addr: netip.MustParseAddr("198.51.100.1"), AS: 64500, BGPID: netip.MustParseAddr("198.51.100.1")}
	Epoch    = schemas.At(time.Now().Add(-6 * time.Hour).Truncate(time.Second))
)

// At is a number of seconds into a test's story.
func At(seconds int) schemas.Timestamp { return Epoch.Add(time.Duration(seconds) * time.Second) }

// Now is the present time.
func Now() schemas.Timestamp { return schemas.At(time.Now()) }

// NewEnv returns a process with these settings.
func NewEnv(t *testing.T, sets ...string) *stage.Env {
	t.Helper()
	source := config.Source{Sets: sets}
	loaded, err := source.Load()
	Must(t, err)
	return stage.NewEnv("test", config.NewLive(source, loaded), t.Output())
}

// Must fails the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Announce is a route from Upstream.
func Announce(prefix string, origin uint32) *schemas.RouteUpdate {
	return &schemas.RouteUpdate{
		Action: schemas.Announce, Peer: Upstream, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		Routes: []schemas.NLRI{{Prefix: netip.MustParsePrefix(prefix)}}, NextHop: Upstream.Addr,
		Attributes: &schemas.Attributes{ASPath: []uint32{Upstream.AS, origin}, PathLength: 2, LocalPref: 100, Communities: []schemas.Community{65000<<16 | 1}},
	}
}

// AnnounceVPN is a VPN route from Upstream.
func AnnounceVPN(prefix string, origin uint32, rd schemas.RD, targets ...schemas.RouteTarget) *schemas.RouteUpdate {
	u := Announce(prefix, origin)
	u.Family, u.Routes[0].RD, u.Routes[0].Label, u.RouteTargets = schemas.IPv4VPN, rd, 16, targets
	return u
}

// Withdraw takes back what Announce said.
func Withdraw(prefix string) *schemas.RouteUpdate {
	u := Announce(prefix, 0)
	u.Action, u.Attributes = schemas.Withdraw, nil
	return u
}

// About is news of Upstream itself.
func About(action schemas.Action) *schemas.RouteUpdate {
	return &schemas.RouteUpdate{
		Action: action, Peer: Upstream, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		LocalAddr: netip.MustParseAddr("198.51.100.2"), LocalAS: 64496, LocalBGPID: netip.MustParseAddr("203.0.113.77"),
	}
}

// Session makes the records of one session, as a collector would.
type Session struct {
	Router   schemas.RouterID
	id, next uint64
}

// Record returns the next record.
func (c *Session) Record(t schemas.Timestamp, kind schemas.BMPKind, payload []byte) *schemas.BMPRecord {
	c.next++
	return &schemas.BMPRecord{Time: t, Router: c.Router, Kind: kind, Session: c.id, Sequence: c.next - 1, Payload: payload}
}

// Open begins the session.
func (c *Session) Open(t schemas.Timestamp) *schemas.BMPRecord {
	c.id, c.next = uint64(t), 0
	return c.Record(t, schemas.BMPOpened, nil)
}

// Alive returns an alive event.
func (c *Session) Alive(t schemas.Timestamp) *schemas.BMPRecord {
	return c.Record(t, schemas.BMPAlive, nil)
}

// Close ends the session.
func (c *Session) Close(t schemas.Timestamp) *schemas.BMPRecord {
	return c.Record(t, schemas.BMPClosed, nil)
}

// Send returns updates as BMP messages.
func (c *Session) Send(t schemas.Timestamp, updates ...*schemas.RouteUpdate) *schemas.BMPRecord {
	var b []byte
	for _, u := range updates {
		b = routegen.AppendBMP(b, u)
	}
	return c.Record(t, schemas.BMPMessages, b)
}

// FlowTo is one flow from Edge.
func FlowTo(addr string, t schemas.Timestamp) []schemas.Flow {
	return []schemas.Flow{{Time: t, Site: Edge.Site, Exporter: Edge.Addr, DstAddr: netip.MustParseAddr(addr)}}
}

// WantAS checks the AS that a flow from edge gets. Zero means no route.
func WantAS(t *testing.T, table *rib.RIB, addr string, when schemas.Timestamp, want uint32) {
	t.Helper()
	flows := FlowTo(addr, when)
	if table.NewReader().Enrich(flows); flows[0].DstAS != want {
		t.Errorf("%s at %v is in AS %d, want %d", addr, when.Sub(Epoch), flows[0].DstAS, want)
	}
}

// ReportOf returns what `weir status` would be told.
func ReportOf(t *telemetry.Telemetry) *status.Report {
	var r status.Report
	t.Status.Fill(&r)
	return &r
}

// WantDrops checks the drops, written as "reason:count".
func WantDrops(t *testing.T, env *stage.Env, want string) {
	t.Helper()
	counts := map[string]uint64{}
	for _, d := range ReportOf(env.Telemetry).Drops {
		counts[d.Reason] = d.Count
	}
	if got := fmt.Sprint(counts); got != "map["+want+"]" {
		t.Errorf("drops are %s, want %s", got, want)
	}
}

// Broker is a Kafka with Weir's topics. All BMP goes to partition 0.
type Broker struct {
	*bmplog.Log
	T       *testing.T
	Cluster *kfake.Cluster
	Setting string
	flows   int64
}

// NewBroker starts a Broker for one test.
func NewBroker(t *testing.T) *Broker {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
	Must(t, err)
	t.Cleanup(cluster.Close)
	b := &Broker{T: t, Cluster: cluster, Setting: "kafka.brokers=" + cluster.ListenAddrs()[0]}
	env := NewEnv(t, b.Setting)
	b.Log, err = bmplog.Open(t.Context(), env.Kafka, env.Config, env.Log)
	Must(t, err)
	t.Cleanup(b.Client.Close)
	return b
}

// Put produces any record.
func (b *Broker) Put(topic string, partition int32, value []byte) {
	b.T.Helper()
	Must(b.T, b.Client.ProduceSync(b.T.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: value}).FirstErr())
}

// Produce appends records to weir.bmp.
func (b *Broker) Produce(records ...*schemas.BMPRecord) {
	for _, r := range records {
		b.Put(schemas.TopicBMP, 0, r.AppendRecord(nil))
	}
}

// Flow produces a datagram, and returns its flow as a worker would have it.
func (b *Broker) Flow(addr string, t schemas.Timestamp) []schemas.Flow {
	b.Put(schemas.TopicFlows, 0, (&schemas.Datagram{Time: t, Site: Edge.Site}).AppendRecord(nil))
	flows := FlowTo(addr, t)
	flows[0].KafkaOffset = b.flows
	b.flows++
	return flows
}

// Expire does what retention would to the log before an offset.
func (b *Broker) Expire(before int64) {
	Must(b.T, kafka.DeleteBefore(b.T.Context(), b.Client, schemas.TopicBMP, 0, before))
}

// Run runs a stage until the test ends, or stop is called.
func Run(t *testing.T, r stage.Runner) (stop func()) {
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

// Dump is a TABLE_DUMP file's one record: firstByte.0.0.0/8 from an origin.
func Dump(t schemas.Timestamp, firstByte, origin byte) *schemas.BMPRecord {
	body := []byte{0, 0, 0, 0, firstByte, 0, 0, 0, 8, 1, 0, 0, 0, 0, 198, 51, 100, 1, 0, 1, 0, 7, 0x40, 2, 4, 2, 1, 0, origin}
	payload := append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 0, 0, 12, 0, 1}, uint32(len(body))), body...)
	return &schemas.BMPRecord{Time: t, Kind: schemas.BMPTable, Session: uint64(t), Payload: payload}
}
