package follower

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/kafka"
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

func TestTrimKeepsCheckpointsThatTheLogStillCovers(t *testing.T) {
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
