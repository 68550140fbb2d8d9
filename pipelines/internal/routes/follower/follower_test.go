package follower

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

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
