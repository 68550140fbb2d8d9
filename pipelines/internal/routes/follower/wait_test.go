package follower

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weirflow/weir/internal/weirtest"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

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
