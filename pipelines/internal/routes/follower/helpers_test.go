package follower

import (
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
)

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
