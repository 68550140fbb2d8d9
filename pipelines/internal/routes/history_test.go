package routes

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// archive is a broker and a database.
type archive struct {
	*broker
	env   *stage.Env
	store *clickhouse.Store
}

func newArchive(t *testing.T, sets ...string) *archive {
	b := newBroker(t)
	env := clickhousetest.Env(t, append(sets, b.setting, "worker.batch_interval=20ms")...)
	return &archive{b, env, clickhousetest.OpenEnv(t, env)}
}

func (a *archive) startWriter() (stop func()) {
	r, err := StartHistory(a.t.Context(), stage.NewEnv("test", a.env.Live, a.t.Output()))
	must(a.t, err)
	return run(a.t, r)
}

func (a *archive) await(sql, want string) {
	a.t.Helper()
	weirtest.Eventually(a.t, func() error {
		if got := clickhousetest.Query(a.t, a.store, sql); got != want {
			return fmt.Errorf("%s gives %q, want %q", sql, got, want)
		}
		return nil
	})
}

func TestEachChangeIsStoredOnce(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), collected{router: edge}
	const origins = "SELECT arrayStringConcat(arraySort(groupArray(as_path[-1])), ' ') FROM routes"
	change := func(origin int) { a.produce(c.send(at(origin), announce("10.0.0.0/8", uint32(origin)))) }

	// The first writer stores its range, and is stopped before it can acknowledge it.
	var refuse atomic.Bool
	refuse.Store(true)
	a.cluster.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		a.cluster.KeepControl()
		request, _ := r.(*kmsg.OffsetCommitRequest)
		asked := request.Topics[0]
		response, _ := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{
			{Partition: asked.Partitions[0].Partition, ErrorCode: kerr.OffsetMetadataTooLarge.Code},
		}}}
		return response, nil, refuse.Load() && asked.Partitions[0].Offset > 0
	})
	a.produce(c.open(at(0)))
	repeated := c.send(at(1), announce("10.0.0.0/8", 1))
	a.produce(repeated)
	stop := a.startWriter()
	a.await(origins, "1")
	stop()
	refuse.Store(false)

	change(2)
	stop = a.startWriter()
	a.await(origins, "1 2")
	stop()

	// The next starts from a checkpoint, with no offsets, and meets a relay's repeat.
	m := a.checkpoint(a.follower())
	a.produce(repeated)
	change(3)
	a.expire(m.From)
	deleted, err := kadm.NewClient(a.client).DeleteGroup(t.Context(), groupName(a.env, historyGroup))
	must(t, errors.Join(err, deleted.Err))
	a.startWriter()
	a.await(origins, "1 2 3")
}

func TestHistoryWaitsForClickHouseAndTheFollowerDoesNot(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), collected{router: edge}
	a.startWriter()
	f := a.follower()
	clickhousetest.Query(t, a.store, "RENAME TABLE routes TO away")
	a.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)))
	must(t, f.catchUp(t.Context()))
	wantAS(t, f.RIB(), "10.0.0.1", at(1), 1)
	clickhousetest.Query(t, a.store, "RENAME TABLE away TO routes")
	a.await("SELECT action, prefix, as_path[-1] FROM routes", "announce\t10.0.0.0/8\t1")
}

// origins lists the candidates' origins, with a star on the winner.
func (a *archive) origins(q routeview.Query) string {
	a.t.Helper()
	answer, err := LookingGlass(a.env, a.store)(a.t.Context(), q)
	must(a.t, err)
	var words []string
	for _, c := range answer.Candidates {
		words = append(words, fmt.Sprint(map[bool]string{true: "*"}[c.Chosen], c.OriginAS))
	}
	return strings.Join(words, " ")
}

func TestLookingGlassAgreesWithTheFlows(t *testing.T) {
	t.Parallel()
	a, c, other := newArchive(t), collected{router: edge}, collected{router: core}
	preferred := announce("10.1.0.0/16", 3)
	preferred.Peer.Addr, preferred.Attributes.LocalPref = netip.MustParseAddr("198.51.100.7"), 200
	preferred.Attributes.LargeCommunities = []schemas.LargeCommunity{{Global: 4200000000, Local1: 1, Local2: 2}}
	a.produce(
		c.open(at(0)), c.record(at(0), schemas.BMPMessages, routegen.AppendInitiation(nil, "edge-1")),
		c.send(at(10), about(schemas.PeerUp), announce("10.0.0.0/8", 1), announce("10.2.0.0/16", 666)),
		c.send(at(20), announce("10.1.0.0/16", 666), withdraw("10.1.0.0/16"), announce("10.1.0.0/16", 2)),
		c.send(at(30), preferred),
		c.send(at(40), about(schemas.PeerDown), about(schemas.PeerUp), announce("10.0.0.0/8", 4)),
		c.close(at(50)), c.open(at(60)),
		c.send(at(70), about(schemas.PeerUp), about(schemas.EndOfRIB)),
		c.send(at(500), announce("10.0.0.0/8", 5)), c.close(at(600)),
		other.open(at(1000)), other.send(at(1010), announce("10.0.0.0/8", 6))) // its collector is then killed
	f := a.follower()
	f.tracker.expire(now())
	a.startWriter()
	a.await("SELECT count() FROM routes WHERE as_path[-1] = 6", "1")

	addr := netip.MustParseAddr("10.1.2.3")
	for second, want := range map[int]string{
		5: "", 15: "*1", 25: "*2 1", 35: "*3 2 1", 45: "*3 4", 55: "*3 4", 65: "*3 4", 75: "*3", 400: "",
		550: "*5", 850: "*5", 950: "", 1300: "*6", 1400: "",
	} {
		if got := a.origins(routeview.Query{Addr: addr, At: at(second).Time(), Exporter: edge.Addr}); got != want {
			t.Errorf("at second %d the routes are %q, want %q", second, got, want)
		}
		var winner uint32
		_, _ = fmt.Sscanf(want, "*%d", &winner) // with no route it stays 0
		wantAS(t, f.RIB(), addr.String(), at(second), winner)
	}

	answer, err := LookingGlass(a.env, a.store)(t.Context(), routeview.Query{Addr: addr, At: at(35).Time(), Exporter: netip.MustParseAddr("203.0.113.77")})
	must(t, err)
	best := answer.Candidates[0]
	got := fmt.Sprintln(answer.Match, best.RouterName, best.Peer, best.ASPath, best.Communities, best.LargeCommunities, best.LocalPref, best.Since.Sub(epoch.Time()))
	if want := "peer_up edge-1 198.51.100.7 [64500 3] [65000:1] [4200000000:1:2] 200 30s\n"; got != want || answer.Candidates[1].Reason == "" {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestRouteOlderThanTheRetentionIsStillKnown(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t, "clickhouse.retention.routes=2h"), collected{router: edge}
	recently := now().Add(-time.Minute)
	a.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 666)), c.send(at(2), announce("10.0.0.0/8", 1)), c.send(recently, announce("10.0.0.0/8", 2)))
	a.startWriter()
	a.await("SELECT count() FROM routes", "3")
	must(t, a.store.CarryRoutes(t.Context(), time.Time{}, time.Now()))
	clickhousetest.Query(t, a.store, "DELETE FROM routes WHERE time < now() - INTERVAL 2 HOUR")

	q := routeview.Query{Addr: netip.MustParseAddr("10.0.0.1"), At: recently.Add(-time.Hour).Time()}
	if got := a.origins(q); got != "*1" {
		t.Errorf("before the change the routes are %q", got)
	}
	q.At = at(10).Time()
	if _, err := LookingGlass(a.env, a.store)(t.Context(), q); !errors.Is(err, routeview.ErrQuery) {
		t.Errorf("a time before the retention gives %v", err)
	}
}

func TestLookingGlassTellsEBGPFromIBGP(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), collected{router: edge}
	inside := schemas.Peer{Addr: netip.MustParseAddr("10.9.9.9"), AS: 64496, BGPID: netip.MustParseAddr("10.9.9.9")}
	up, internal := about(schemas.PeerUp), announce("10.0.0.0/8", 2)
	up.Peer, internal.Peer = inside, inside
	a.produce(c.open(at(0)), c.send(at(10), up, internal, about(schemas.PeerUp), announce("10.0.0.0/8", 1)),
		c.send(at(20), about(schemas.PeerUp)), c.close(at(30)))
	f := a.follower()
	a.startWriter()
	a.await("SELECT count() FROM routes", "5")
	for _, second := range []int{15, 25} { // before and after the repeated Peer Up
		wantAS(t, f.RIB(), "10.0.0.1", at(second), 1)
		if got := a.origins(routeview.Query{Addr: netip.MustParseAddr("10.0.0.1"), At: at(second).Time()}); got != "*1 2" {
			t.Errorf("at second %d the routes are %q", second, got)
		}
	}
}

func TestRouterWithTwoCollectorsLosesOne(t *testing.T) {
	t.Parallel()
	a, first, second := newArchive(t), collected{router: edge}, collected{router: edge}
	a.produce(first.open(at(0)), first.send(at(1), announce("10.0.0.0/8", 1), announce("11.0.0.0/8", 2)),
		second.open(at(5)), second.send(at(6), announce("10.0.0.0/8", 1)), second.close(at(7)),
		first.send(at(20), announce("12.0.0.0/8", 3)), first.close(at(5000)))
	f := a.follower()
	a.startWriter()
	a.await("SELECT count() FROM bmp_sessions FINAL WHERE event = 'closed'", "2")
	for addr, as := range map[string]uint32{"10.0.0.1": 1, "11.0.0.1": 2, "12.0.0.1": 3} {
		wantAS(t, f.RIB(), addr, at(4000), as)
		if got := a.origins(routeview.Query{Addr: netip.MustParseAddr(addr), At: at(4000).Time()}); got != fmt.Sprint("*", as) {
			t.Errorf("the routes to %s are %q", addr, got)
		}
	}
}

func TestDumpOlderThanTheRetentionIsKnown(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	a.produce(dump(now().Add(-10*365*24*time.Hour), 10, 1))
	a.startWriter()
	a.await("SELECT count() FROM routes", "1")
	if got := a.origins(routeview.Query{Addr: netip.MustParseAddr("10.0.0.1")}); got != "*1" {
		t.Errorf("the routes are %q", got)
	}
}
