package history_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/routes/history"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

// archive is a broker and a database.
type archive struct {
	*rt.Broker
	env   *stage.Env
	store *clickhouse.Store
}

func newArchive(t *testing.T, sets ...string) *archive {
	b := rt.NewBroker(t)
	env := clickhousetest.Env(t, append(sets, b.Setting, "worker.batch_interval=20ms")...)
	return &archive{b, env, clickhousetest.OpenEnv(t, env)}
}

func (a *archive) startWriter() (stop func()) {
	r, err := history.Open(a.T.Context(), a.env.Kafka, a.env.Live, telemetry.Discard(), clickhousetest.OpenEnv(a.T, a.env))
	rt.Must(a.T, err)
	return rt.Run(a.T, r)
}

// follower returns a Follower that has applied all of the log.
func (a *archive) follower() *follower.Follower {
	f, err := follower.New(a.T.Context(), a.Kafka, a.Config, telemetry.Discard())
	rt.Must(a.T, err)
	rt.Run(a.T, f)
	rt.Must(a.T, f.CatchUp(a.T.Context()))
	return f
}

func (a *archive) await(sql, want string) {
	a.T.Helper()
	weirtest.Eventually(a.T, func() error {
		if got := clickhousetest.Query(a.T, a.store, sql); got != want {
			return fmt.Errorf("%s gives %q, want %q", sql, got, want)
		}
		return nil
	})
}

func TestHistoryStoresEachChangeOnce(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), rt.Session{Router: rt.Edge}
	change := func(origin int) { a.Produce(c.Send(rt.At(origin), rt.Announce("10.0.0.0/8", uint32(origin)))) }

	// The first writer stores its range, and is stopped before it can acknowledge it.
	var refuse atomic.Bool
	refuse.Store(true)
	a.Cluster.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		a.Cluster.KeepControl()
		request, _ := r.(*kmsg.OffsetCommitRequest)
		asked := request.Topics[0]
		response, _ := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{
			{Partition: asked.Partitions[0].Partition, ErrorCode: kerr.OffsetMetadataTooLarge.Code},
		}}}
		return response, nil, refuse.Load() && asked.Partitions[0].Offset > 0
	})
	a.Produce(c.Open(rt.At(0)))
	repeated := c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1))
	a.Produce(repeated)
	stop := a.startWriter()
	a.await(storedOrigins, "1")
	stop()
	refuse.Store(false)

	change(2)
	stop = a.startWriter()
	a.await(storedOrigins, "1 2")
	stop()

	// The next starts from a checkpoint, with no offsets, and meets a relay's repeat.
	m, err := a.follower().Save(t.Context(), 0)
	rt.Must(t, err)
	a.Produce(repeated)
	change(3)
	a.Expire(m.From)
	deleted, err := kadm.NewClient(a.Client).DeleteGroup(t.Context(), a.env.Config.Worker.Group+".routes")
	rt.Must(t, errors.Join(err, deleted.Err))
	a.startWriter()
	a.await(storedOrigins, "1 2 3")
}

func TestHistoryWaitsForClickHouseAndTheFollowerDoesNot(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), rt.Session{Router: rt.Edge}
	a.startWriter()
	f := a.follower()
	clickhousetest.Query(t, a.store, "RENAME TABLE routes TO away")
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)))
	rt.Must(t, f.CatchUp(t.Context()))
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(1), 1)
	clickhousetest.Query(t, a.store, "RENAME TABLE away TO routes")
	a.await("SELECT action, prefix, as_path[-1] FROM routes", "announce\t10.0.0.0/8\t1")
}

const storedOrigins = "SELECT arrayStringConcat(arraySort(groupArray(as_path[-1])), ' ') FROM routes"

// changes returns a session that announces one prefix from the origins 1 to n.
func changes(n int) []*schemas.BMPRecord {
	c := rt.Session{Router: rt.Edge}
	records := []*schemas.BMPRecord{c.Open(rt.At(0))}
	for origin := 1; origin <= n; origin++ {
		records = append(records, c.Send(rt.At(origin), rt.Announce("10.0.0.0/8", uint32(origin))))
	}
	return records
}

func TestHistoryIsNotDoubledWhenOffsetsGoBack(t *testing.T) {
	t.Parallel()
	a, records := newArchive(t), changes(4)
	admin, group := kadm.NewClient(a.Client), a.env.Config.Worker.Group+".routes"
	a.Produce(records[:2]...)
	stop := a.startWriter()
	a.await(storedOrigins, "1")
	stop()
	early, err := admin.FetchOffsets(t.Context(), group)
	rt.Must(t, err)

	a.Produce(records[2:4]...)
	stop = a.startWriter()
	a.await(storedOrigins, "1 2 3")
	stop()
	rt.Must(t, admin.CommitAllOffsets(t.Context(), group, early.Offsets()))
	a.Produce(records[4])
	a.startWriter()
	a.await(storedOrigins, "1 2 3 4")
}

func TestHistoryGoesOnInAMirroredLog(t *testing.T) {
	t.Parallel()
	a, records := newArchive(t), changes(5)
	a.Produce(records[:4]...)
	stop := a.startWriter()
	a.await(storedOrigins, "1 2 3")
	stop()

	a.Broker = rt.NewBroker(t) // with another topic id, lower offsets and no commits
	a.env.Config.Kafka.Brokers = a.Cluster.ListenAddrs()
	a.Produce(records[2:]...)
	a.startWriter()
	a.await(storedOrigins, "1 2 3 4 5")
}
