package follower

import (
	"testing"

	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
)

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

func TestPastHasTheRoutesOfARemovedRouter(t *testing.T) {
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
