package routes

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

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

func TestCheckpointOutlivesTheStartOfTheSession(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), about(schemas.PeerUp)), dump(at(1), 12, 7))
	const routes = 100_000 // more than one chunk
	for from := 0; from < routes; from += 1000 {
		var updates []*schemas.RouteUpdate
		for i := from; i < from+1000; i++ {
			updates = append(updates, announce(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}).String()+"/32", uint32(i+1)))
		}
		b.produce(c.send(at(2), updates...))
	}
	m := b.checkpoint(b.follower())
	b.produce(c.send(at(3), announce("11.0.0.0/8", 2)))
	b.expire(m.From)

	f := b.follower()
	wantAS(t, f.RIB(), "10.1.0.0", at(3), 65537)
	wantAS(t, f.RIB(), "11.0.0.1", at(3), 2)
	wantAS(t, f.RIB(), "12.0.0.1", at(3), 7)
	if r := reportOf(f.env); len(r.Routers) != 2 || r.Routers[0].State != "up" || r.Routers[0].Routes != routes+1 || len(r.Problems)+len(r.Drops) > 0 || m.Chunks < 3 {
		t.Errorf("from %d chunks: %+v", m.Chunks, r)
	}
}

func TestWithoutACheckpointTheLossShows(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), c.send(at(2), announce("11.0.0.0/8", 2)))
	b.expire(2)
	f := b.follower()
	wantAS(t, f.RIB(), "11.0.0.1", at(2), 2)
	f.env.Status.Add(func(r *status.Report) { r.Exporters = []status.Exporter{{Site: edge.Site, Addr: edge.Addr}} })
	if r := reportOf(f.env); r.Routers[0].State != "incomplete" || len(r.Problems) != 1 || r.Exporters[0].Router != edge.Addr {
		t.Errorf("%+v", r)
	}
	must(t, testutil.GatherAndCompare(f.env.Metrics, strings.NewReader(`# HELP weir_rib_peer_routes The peer's present routes.
# TYPE weir_rib_peer_routes gauge
weir_rib_peer_routes{peer="198.51.100.1",peer_rd="0:0",peer_type="0",router="192.0.2.1",site="default"} 1
`), "weir_rib_peer_routes"))
}

func TestBrokenCheckpointsAreIgnored(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)))
	good := b.checkpoint(b.follower())
	b.produce(c.alive(at(2)))
	b.expire(good.From)

	// Each of these would bring in a route that the log never had.
	tracker, other := NewTracker(newEnv(t), Hooks{}), collected{router: core}
	tracker.applyAll(other.open(at(0)), other.send(at(1), announce("11.0.0.0/8", 666)))
	var state bytes.Buffer
	must(t, tracker.find(core).save(&state))
	for _, finish := range []func(*checkpointWriter) error{
		func(*checkpointWriter) error { return nil }, // its writer died
		func(w *checkpointWriter) error { w.Chunks++; return w.close(t.Context(), 3) },
		func(w *checkpointWriter) error { w.Version++; return w.close(t.Context(), 3) },
		func(w *checkpointWriter) error { w.Log = "another topic"; return w.close(t.Context(), 3) },
		func(w *checkpointWriter) error {
			must(t, w.add(t.Context(), core, state.Bytes()[:state.Len()-1]))
			return w.close(t.Context(), 3)
		},
	} {
		w := b.newCheckpoint(0, 3)
		must(t, w.add(t.Context(), core, state.Bytes()))
		must(t, finish(w))
	}
	f := b.follower()
	wantAS(t, f.RIB(), "10.0.0.1", at(2), 1)
	wantAS(t, f.RIB(), "11.0.0.1", at(2), 0)
}

// moved returns a broker whose log moves 10/8 from AS 1 to 2 at second 100 and
// to 3 at second 200, with a checkpoint after each and the start removed.
func moved(t *testing.T) (*broker, []manifest) {
	b, c := newBroker(t), collected{router: edge}
	f := b.follower()
	b.produce(c.open(at(0)))
	var checkpoints []manifest
	for i := range 3 {
		b.produce(c.send(at(100*i), announce("10.0.0.0/8", uint32(i+1))), c.alive(at(100*i+50)))
		checkpoints = append(checkpoints, b.checkpoint(f))
	}
	b.expire(checkpoints[0].From)
	return b, checkpoints
}

func TestBacklogGetsTheRoutesOfItsTimeAfterARestart(t *testing.T) {
	t.Parallel()
	b, _ := moved(t)
	b.flow("10.0.0.1", at(60))
	f := b.follower()
	for range recentRounds + 1 {
		must(t, f.tidy(t.Context()))
	}
	wantAS(t, f.RIB(), "10.0.0.1", at(60), 1)
	wantAS(t, f.RIB(), "10.0.0.1", at(160), 2)
	wantAS(t, f.RIB(), "10.0.0.1", at(260), 3)
}

func TestHistoryIsReleased(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), c.close(at(2)))
	f := b.follower()
	held := func(f *Follower, rounds int) bool {
		for range rounds {
			must(t, f.tidy(t.Context()))
		}
		return len(f.RIB().Stats().Routers) > 0
	}
	if !held(f, 2) {
		t.Error("an import's routes went before its flows could come")
	}
	if held(f, recentRounds) {
		t.Error("with no flow waiting, a router that closed hours ago is still held")
	}
	b.flow("10.0.0.1", at(1))
	if !held(b.follower(), recentRounds+2) {
		t.Error("a waiting flow's routes went")
	}
	if f := b.follower("rib.memory_limit=1"); held(f, 2) || len(reportOf(f.env).Problems) != 1 {
		t.Error("rib.memory_limit had no effect")
	}
}

func TestKilledCollectorsSessionExpires(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)))
	f := b.follower()
	must(t, f.tidy(t.Context()))
	must(t, f.tidy(t.Context()))
	wantAS(t, f.RIB(), "10.0.0.1", now(), 1)
	f.tracker.find(edge).feed.heard.Add(-int64(2 * time.Minute))
	must(t, f.tidy(t.Context()))
	wantAS(t, f.RIB(), "10.0.0.1", now(), 0)
	if state := reportOf(f.env).Routers[0].State; state != "down" {
		t.Errorf("the router is %s", state)
	}
}

func TestPast(t *testing.T) {
	t.Parallel()
	b, _ := moved(t)
	late := collected{router: core} // relayed long after its time
	b.produce(late.open(at(55)), late.send(at(56), announce("11.0.0.0/8", 9)))
	p, err := OpenPast(t.Context(), b.env, at(60))
	must(t, err)
	defer p.Close()
	for i := range 3 {
		must(t, p.Advance(t.Context(), at(100*i+60)))
		wantAS(t, p.RIB(), "10.0.0.1", at(100*i+60), uint32(i+1))
		wantAS(t, p.RIB(), "11.0.0.1", at(100*i+60), 9)
		p.Release(at(100*i + 60))
	}
	early, err := OpenPast(t.Context(), b.env, at(10))
	must(t, err)
	defer early.Close()
	if !p.Exact() || early.Exact() {
		t.Errorf("exact after the first checkpoint: %v; before it: %v", p.Exact(), early.Exact())
	}
}

func TestPastHasARouterThatIsLongGone(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), c.close(at(1000)))
	f := b.follower()
	for range recentRounds + 2 {
		must(t, f.tidy(t.Context()))
	}
	if m := b.checkpoint(f); m.Routers != 0 {
		t.Fatalf("the checkpoint has %d routers", m.Routers)
	}
	for _, second := range []int{900, 1100} { // in a silence of the session, and in its grace time
		p, err := OpenPast(t.Context(), b.env, at(second))
		must(t, err)
		must(t, p.Advance(t.Context(), at(second)))
		wantAS(t, p.RIB(), "10.0.0.1", at(second), 1)
		p.Close()
	}
}

func TestTrimKeepsWhatTheLogCanStillFollow(t *testing.T) {
	t.Parallel()
	b, checkpoints := moved(t)
	for _, want := range checkpoints[:2] {
		b.expire(want.From)
		must(t, b.trim(t.Context()))
		left, err := b.catalog(t.Context())
		must(t, err)
		chunks, err := kafka.PartitionSpan(t.Context(), b.client, schemas.TopicRIB, chunkPartition)
		must(t, err)
		if left[0].ID != want.ID || chunks.Start != want.First {
			t.Errorf("the oldest checkpoint is %+v and chunks start at %d; want %+v", left[0], chunks.Start, want)
		}
	}
}

func TestCheckpointsAreWrittenOnSchedule(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)))
	b.follower("rib.checkpoint_interval=1s")
	weirtest.Eventually(t, func() error {
		if all, err := b.catalog(t.Context()); len(all) < 2 || all[1].Routers != 1 || all[1].From != 2 {
			return fmt.Errorf("the checkpoints are %+v (%w)", all, err)
		}
		return nil
	})
}

// wait fails the test if Wait takes all of a long worker.route_wait.
func wait(t *testing.T, f *Follower, flows []schemas.Flow) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Patience)
	defer cancel()
	if f.Wait(ctx, flows); ctx.Err() != nil {
		t.Error("Wait did not return")
	}
}

func TestWaitForTheRoutersMark(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	f := b.follower("worker.route_wait=1h")
	b.produce(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)))
	flows := b.flow("10.0.0.1", at(10))
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait(t, f, flows)
		wantAS(t, f.RIB(), "10.0.0.1", at(10), 2)
	}()
	weirtest.Eventually(t, func() error { // it has caught up, so only the mark holds it
		if !f.gate.covered.past(&flows[0]) {
			return errors.New("it has not caught up")
		}
		return nil
	})
	b.produce(c.send(at(9), announce("10.0.0.0/8", 2)), c.alive(at(11)))
	<-done
}

func TestWaitForAnImportOfAnUnknownRouter(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	f := b.follower("worker.route_wait=1h")
	for i := range 20 {
		past := epoch.Add(-1000*24*time.Hour + time.Duration(i)*time.Hour)
		b.produce(c.open(past), c.send(past, announce("10.0.0.0/8", uint32(i+1))), c.close(past+5))
		wait(t, f, b.flow("10.0.0.1", past+1))
		wantAS(t, f.RIB(), "10.0.0.1", past+1, uint32(i+1))
	}
}

func TestNoWaitForARouterThatIsAbsentDownOrSilent(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	f := b.follower("worker.route_wait=1h")
	check := func(state string) {
		must(t, f.catchUp(t.Context()))
		flows := b.flow("10.0.0.1", at(100))
		if f.awaited(flows) != nil {
			t.Errorf("a router that is %s is awaited", state)
		}
		wait(t, f, flows)
	}
	check("absent")
	b.produce(c.open(at(0)), c.close(at(1)))
	check("down")
	b.produce(c.open(at(2)))
	must(t, f.catchUp(t.Context()))
	f.tracker.find(edge).feed.heard.Add(-int64(markPatience))
	check("silent")
}

func TestOneTimeoutServesAWholeBacklog(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), collected{router: edge}
	f := b.follower("worker.route_wait=1s")
	backlog := [][]schemas.Flow{b.flow("10.0.0.1", at(10)), b.flow("10.0.0.1", at(11)), b.flow("10.0.0.1", at(12))}
	b.produce(c.open(at(0))) // its marks lag behind
	for _, flows := range backlog {
		wait(t, f, flows)
	}
	if n := testutil.ToFloat64(f.metrics.timeouts); n != 1 {
		t.Errorf("%v waits ran out", n)
	}
}
