package follower

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

func TestCheckpointOutlivesTheStartOfTheSession(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.About(schemas.PeerUp)), rt.Dump(rt.At(1), 12, 7))
	const routes = 100_000 // more than one chunk
	for from := 0; from < routes; from += 1000 {
		var updates []*schemas.RouteUpdate
		for i := from; i < from+1000; i++ {
			updates = append(updates, rt.Announce(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}).String()+"/32", uint32(i+1)))
		}
		b.Produce(c.Send(rt.At(2), updates...))
	}
	m := b.checkpoint(b.follower())
	b.Produce(c.Send(rt.At(3), rt.Announce("11.0.0.0/8", 2)))
	b.Expire(m.From)

	f := b.follower()
	rt.WantAS(t, f.RIB(), "10.1.0.0", rt.At(3), 65537)
	rt.WantAS(t, f.RIB(), "11.0.0.1", rt.At(3), 2)
	rt.WantAS(t, f.RIB(), "12.0.0.1", rt.At(3), 7)
	if r := rt.ReportOf(f.telemetry); len(r.Routers) != 2 || r.Routers[0].State != "up" || r.Routers[0].Routes != routes+1 || len(r.Problems)+len(r.Drops) > 0 || m.Chunks < 3 {
		t.Errorf("from %d chunks: %+v", m.Chunks, r)
	}
}

func TestFollowerWithoutCheckpointReportsIncomplete(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Send(rt.At(2), rt.Announce("11.0.0.0/8", 2)))
	b.Expire(2)
	f := b.follower()
	rt.WantAS(t, f.RIB(), "11.0.0.1", rt.At(2), 2)
	f.telemetry.Status.Add(func(r *status.Report) { r.Exporters = []status.Exporter{{Site: rt.Edge.Site, Addr: rt.Edge.Addr}} })
	if r := rt.ReportOf(f.telemetry); r.Routers[0].State != "incomplete" || len(r.Problems) != 1 || r.Exporters[0].Router != rt.Edge.Addr {
		t.Errorf("%+v", r)
	}
	rt.Must(t, testutil.GatherAndCompare(f.telemetry.Metrics, strings.NewReader(`# HELP weir_rib_peer_routes The peer's present routes.
# TYPE weir_rib_peer_routes gauge
weir_rib_peer_routes{peer="198.51.100.1",peer_rd="0:0",peer_type="0",router="192.0.2.1",site="default"} 1
`), "weir_rib_peer_routes"))
}

func TestRestoreIgnoresBrokenCheckpoints(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)))
	good := b.checkpoint(b.follower())
	b.Produce(c.Alive(rt.At(2)))
	b.Expire(good.From)

	// Each of these would bring in a route that the log never had.
	routers, other := tracker.New(&b.Config.RIB, tracker.NewRIB(&b.Config.RIB), nil, nil), rt.Session{Router: rt.Core}
	routers.Apply(other.Open(rt.At(0)))
	routers.Apply(other.Send(rt.At(1), rt.Announce("11.0.0.0/8", 666)))
	routers.Publish()
	var state bytes.Buffer
	rt.Must(t, routers.Find(rt.Core).Save(&state))
	for _, finish := range []func(*checkpoint.Writer) error{
		func(*checkpoint.Writer) error { return nil }, // its writer died
		func(w *checkpoint.Writer) error { w.Chunks++; return w.Close(t.Context(), 3) },
		func(w *checkpoint.Writer) error { w.Version++; return w.Close(t.Context(), 3) },
		func(w *checkpoint.Writer) error {
			rt.Must(t, w.Add(t.Context(), rt.Core, state.Bytes()[:state.Len()-1]))
			return w.Close(t.Context(), 3)
		},
	} {
		w := checkpoint.NewWriter(b.Log, 0, 3)
		rt.Must(t, w.Add(t.Context(), rt.Core, state.Bytes()))
		rt.Must(t, finish(w))
	}
	f := b.follower()
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(2), 1)
	rt.WantAS(t, f.RIB(), "11.0.0.1", rt.At(2), 0)
}

// moved returns a broker whose log moves 10/8 from AS 1 to 2 at second 100 and
// to 3 at second 200, with a checkpoint after each and the start removed.
func moved(t *testing.T) (broker, []checkpoint.Manifest) {
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	f := b.follower()
	b.Produce(c.Open(rt.At(0)))
	var checkpoints []checkpoint.Manifest
	for i := range 3 {
		b.Produce(c.Send(rt.At(100*i), rt.Announce("10.0.0.0/8", uint32(i+1))), c.Alive(rt.At(100*i+50)))
		checkpoints = append(checkpoints, b.checkpoint(f))
	}
	b.Expire(checkpoints[0].From)
	return b, checkpoints
}

func TestBacklogGetsTheRoutesOfItsTimeAfterARestart(t *testing.T) {
	t.Parallel()
	b, _ := moved(t)
	b.Flow("10.0.0.1", rt.At(60))
	f := b.follower()
	for range recentRounds + 1 {
		rt.Must(t, f.housekeep(t.Context()))
	}
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(60), 1)
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(160), 2)
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(260), 3)
}

func TestHistoryIsReleased(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Close(rt.At(2)))
	f := b.follower()
	held := func(f *Follower, rounds int) bool {
		for range rounds {
			rt.Must(t, f.housekeep(t.Context()))
		}
		return len(f.RIB().Stats().Routers) > 0
	}
	if !held(f, 2) {
		t.Error("an import's routes went before its flows could come")
	}
	if held(f, recentRounds) {
		t.Error("with no flow waiting, a router that closed hours ago is still held")
	}
	b.Flow("10.0.0.1", rt.At(1))
	if !held(b.follower(), recentRounds+2) {
		t.Error("a waiting flow's routes went")
	}
	if f := b.follower("rib.memory_limit=1"); held(f, 2) || len(rt.ReportOf(f.telemetry).Problems) != 1 {
		t.Error("rib.memory_limit had no effect")
	}
}

func TestSessionExpiresWhenItsCollectorIsKilled(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)))
	f := b.follower()
	rt.Must(t, f.housekeep(t.Context()))
	rt.Must(t, f.housekeep(t.Context()))
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.Now(), 1)
	f.feed(f.tracker.Find(rt.Edge)).heard.Add(-int64(2 * time.Minute))
	rt.Must(t, f.housekeep(t.Context()))
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.Now(), 0)
	if state := rt.ReportOf(f.telemetry).Routers[0].State; state != "down" {
		t.Errorf("the router is %s", state)
	}
}

func TestPast(t *testing.T) {
	t.Parallel()
	b, _ := moved(t)
	late := rt.Session{Router: rt.Core} // relayed long after its time
	b.Produce(late.Open(rt.At(55)), late.Send(rt.At(56), rt.Announce("11.0.0.0/8", 9)))
	p, err := OpenPast(t.Context(), b.Kafka, b.Config, b.Logger, rt.At(60))
	rt.Must(t, err)
	defer p.Close()
	for i := range 3 {
		rt.Must(t, p.Advance(t.Context(), rt.At(100*i+60)))
		rt.WantAS(t, p.RIB(), "10.0.0.1", rt.At(100*i+60), uint32(i+1))
		rt.WantAS(t, p.RIB(), "11.0.0.1", rt.At(100*i+60), 9)
		p.Release(rt.At(100*i + 60))
	}
	early, err := OpenPast(t.Context(), b.Kafka, b.Config, b.Logger, rt.At(10))
	rt.Must(t, err)
	defer early.Close()
	if !p.Exact() || early.Exact() {
		t.Errorf("exact after the first checkpoint: %v; before it: %v", p.Exact(), early.Exact())
	}
}

func TestPastHasARouterThatIsLongGone(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Close(rt.At(1000)))
	f := b.follower()
	for range recentRounds + 2 {
		rt.Must(t, f.housekeep(t.Context()))
	}
	if m := b.checkpoint(f); m.Routers != 0 {
		t.Fatalf("the checkpoint has %d routers", m.Routers)
	}
	for _, second := range []int{900, 1100} { // in a silence of the session, and in its grace time
		p, err := OpenPast(t.Context(), b.Kafka, b.Config, b.Logger, rt.At(second))
		rt.Must(t, err)
		rt.Must(t, p.Advance(t.Context(), rt.At(second)))
		rt.WantAS(t, p.RIB(), "10.0.0.1", rt.At(second), 1)
		p.Close()
	}
}

func TestTrimKeepsWhatTheLogCanStillFollow(t *testing.T) {
	t.Parallel()
	b, checkpoints := moved(t)
	for _, want := range checkpoints[:2] {
		b.Expire(want.From)
		rt.Must(t, checkpoint.Trim(t.Context(), b.Log))
		left, err := checkpoint.List(t.Context(), b.Log)
		rt.Must(t, err)
		chunks, err := kafka.PartitionSpan(t.Context(), b.Client, schemas.TopicRIB, 1)
		rt.Must(t, err)
		if left[0].ID != want.ID || chunks.Start != want.First {
			t.Errorf("the oldest checkpoint is %+v and chunks start at %d; want %+v", left[0], chunks.Start, want)
		}
	}
}

func TestCheckpointsAreWrittenOnSchedule(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)))
	b.follower("rib.checkpoint_interval=1s")
	weirtest.Eventually(t, func() error {
		if all, err := checkpoint.List(t.Context(), b.Log); len(all) < 2 || all[1].Routers != 1 || all[1].From != 2 {
			return fmt.Errorf("the checkpoints are %+v (%w)", all, err)
		}
		return nil
	})
}

// wait fails the test if Wait takes all of a long worker.route_wait.
func wait(t *testing.T, f *Follower, flows []schemas.Flow) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	if f.Wait(ctx, flows); ctx.Err() != nil {
		t.Error("Wait did not return")
	}
}

func TestWaitForTheRoutersWatermark(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	f := b.follower("worker.route_wait=1h")
	b.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)))
	flows := b.Flow("10.0.0.1", rt.At(10))
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait(t, f, flows)
		rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(10), 2)
	}()
	weirtest.Eventually(t, func() error { // it has caught up, so only the watermark holds it
		if !f.gate.covered.past(&flows[0]) {
			return errors.New("it has not caught up")
		}
		return nil
	})
	b.Produce(c.Send(rt.At(9), rt.Announce("10.0.0.0/8", 2)), c.Alive(rt.At(11)))
	<-done
}

func TestWaitForAnImportOfAnUnknownRouter(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	f := b.follower("worker.route_wait=1h")
	for i := range 20 {
		past := rt.Epoch.Add(-1000*24*time.Hour + time.Duration(i)*time.Hour)
		b.Produce(c.Open(past), c.Send(past, rt.Announce("10.0.0.0/8", uint32(i+1))), c.Close(past+5))
		wait(t, f, b.Flow("10.0.0.1", past+1))
		rt.WantAS(t, f.RIB(), "10.0.0.1", past+1, uint32(i+1))
	}
}

func TestWaitSkipsAbsentDownOrSilentRouter(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	f := b.follower("worker.route_wait=1h")
	check := func(state string) {
		rt.Must(t, f.CatchUp(t.Context()))
		flows := b.Flow("10.0.0.1", rt.At(100))
		if f.awaited(flows) != nil {
			t.Errorf("a router that is %s is awaited", state)
		}
		wait(t, f, flows)
	}
	check("absent")
	b.Produce(c.Open(rt.At(0)), c.Close(rt.At(1)))
	check("down")
	b.Produce(c.Open(rt.At(2)))
	rt.Must(t, f.CatchUp(t.Context()))
	f.feed(f.tracker.Find(rt.Edge)).heard.Add(-int64(quietTimeout))
	check("silent")
}

func TestWaitTimesOutOnceForABacklog(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	f := b.follower("worker.route_wait=1s")
	backlog := [][]schemas.Flow{b.Flow("10.0.0.1", rt.At(10)), b.Flow("10.0.0.1", rt.At(11)), b.Flow("10.0.0.1", rt.At(12))}
	b.Produce(c.Open(rt.At(0))) // its watermark lags behind
	for _, flows := range backlog {
		wait(t, f, flows)
	}
	if n := testutil.ToFloat64(f.metrics.timeouts); n != 1 {
		t.Errorf("%v waits ran out", n)
	}
}

type broker struct{ *rt.Broker }

func newBroker(t *testing.T) broker { return broker{rt.NewBroker(t)} }

// follower returns a Follower that is ready.
func (b broker) follower(sets ...string) *Follower {
	b.T.Helper()
	env := rt.NewEnv(b.T, append(sets, b.Setting)...)
	f, err := New(b.T.Context(), env.Kafka, env.Config, env.Telemetry)
	rt.Must(b.T, err)
	if len(env.Ready.Waiting()) == 0 {
		b.T.Error("the process is ready before it has any route")
	}
	rt.Run(b.T, f)
	select {
	case <-f.Ready():
	case <-time.After(weirtest.Timeout):
		b.T.Fatal("the follower never became ready")
	}
	return f
}

// checkpoint has f save all that partition 0 holds.
func (b broker) checkpoint(f *Follower) checkpoint.Manifest {
	b.T.Helper()
	rt.Must(b.T, f.CatchUp(b.T.Context()))
	m, err := f.Save(b.T.Context(), 0)
	rt.Must(b.T, err)
	return m
}

func TestCheckpointServesAMirroredLog(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), rt.Session{Router: rt.Edge}
	records := []*schemas.BMPRecord{
		c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Send(rt.At(2), rt.Announce("11.0.0.0/8", 2)),
		c.Send(rt.At(3), rt.Announce("12.0.0.0/8", 3)), c.Send(rt.At(4), rt.Withdraw("11.0.0.0/8")),
	}
	b.Produce(records[:3]...)
	b.checkpoint(b.follower())

	// The mirror began after the session's start had expired, so its offsets are lower.
	mirror := newBroker(t)
	mirror.Produce(records[2:]...)
	for partition := range int32(2) {
		mirror.Put(schemas.TopicRIB, 1, nil)
		span, err := kafka.PartitionSpan(t.Context(), b.Client, schemas.TopicRIB, partition)
		rt.Must(t, errors.Join(err, b.Kafka.Scan(t.Context(), schemas.TopicRIB, partition, span, func(r *kgo.Record) error {
			mirror.Put(schemas.TopicRIB, partition, r.Value)
			return nil
		})))
	}
	for range 2 { // from that checkpoint, and then from one of the mirror's own
		f := mirror.follower()
		for addr, as := range map[string]uint32{"10.0.0.1": 1, "11.0.0.1": 0, "12.0.0.1": 3} {
			rt.WantAS(t, f.RIB(), addr, rt.At(5), as)
		}
		if r := rt.ReportOf(f.telemetry); r.Routers[0].State != "up" || len(r.Drops) > 0 {
			t.Errorf("%+v", r)
		}
		mirror.checkpoint(f)
		rt.Must(t, checkpoint.Trim(t.Context(), mirror.Log))
	}
	past, err := OpenPast(t.Context(), mirror.Kafka, mirror.Config, mirror.Logger, rt.At(3))
	rt.Must(t, err)
	defer past.Close()
	rt.Must(t, past.Advance(t.Context(), rt.At(3)))
	rt.WantAS(t, past.RIB(), "10.0.0.1", rt.At(3), 1)
	rt.WantAS(t, past.RIB(), "11.0.0.1", rt.At(3), 2)
}

func TestIncompleteRouterIsAskedOnceToResend(t *testing.T) {
	t.Parallel()
	b, c, whole := newBroker(t), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Core}
	opened, _ := c.Open(rt.Now()), c.Alive(rt.Now()) // the second is lost
	b.Produce(opened, c.Alive(rt.Now()), whole.Open(rt.Now()))
	f := b.follower()
	for range 4 {
		rt.Must(t, f.housekeep(t.Context()))
	}
	span, err := kafka.PartitionSpan(t.Context(), b.Client, schemas.TopicResend, 0)
	rt.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	var asked string
	_ = bmplog.FollowResendRequests(ctx, b.Kafka, func(router schemas.RouterID, session uint64) {
		asked = fmt.Sprint(router, session)
		cancel()
	})
	if span.End != 1 || asked != fmt.Sprint(rt.Edge, opened.Session) {
		t.Errorf("%d requests, for %s", span.End, asked)
	}
}

// Trim waits for every partition that has had records, so one that is idle must get a checkpoint too.
func TestPartitionWhoseRecordsHaveExpiredGetsACheckpoint(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.Put(schemas.TopicBMP, 0, nil)
	b.Expire(1)
	b.follower("rib.checkpoint_interval=1s")
	weirtest.Eventually(t, func() error {
		all, err := checkpoint.List(t.Context(), b.Log)
		if len(all.Of(0)) == 0 {
			return errors.Join(errors.New("partition 0 has no checkpoint"), err)
		}
		return nil
	})
}
