package history_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/routestest/archive"
	"github.com/weirflow/weir/schemas"
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

func TestHistoryStoresEachChangeOnce(t *testing.T) {
	t.Parallel()
	a, c := archive.New(t), rt.Session{Router: rt.Edge}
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
	stop := a.StartWriter()
	a.Await(storedOrigins, "1")
	stop()
	refuse.Store(false)

	change(2)
	stop = a.StartWriter()
	a.Await(storedOrigins, "1 2")
	stop()

	// The next starts from a checkpoint, with no offsets, and meets a relay's repeat.
	m, err := a.Follower().Save(t.Context(), 0)
	rt.Must(t, err)
	a.Produce(repeated)
	change(3)
	a.Expire(m.From)
	deleted, err := kadm.NewClient(a.Client).DeleteGroup(t.Context(), a.Env.Config.Worker.Group+".routes")
	rt.Must(t, errors.Join(err, deleted.Err))
	a.StartWriter()
	a.Await(storedOrigins, "1 2 3")
}

func TestHistoryWaitsForClickHouseAndTheFollowerDoesNot(t *testing.T) {
	t.Parallel()
	a, c := archive.New(t), rt.Session{Router: rt.Edge}
	a.StartWriter()
	f := a.Follower()
	clickhousetest.Query(t, a.Store, "RENAME TABLE routes TO away")
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)))
	rt.Must(t, f.CatchUp(t.Context()))
	rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(1), 1)
	clickhousetest.Query(t, a.Store, "RENAME TABLE away TO routes")
	a.Await("SELECT action, prefix, as_path[-1] FROM routes", "announce\t10.0.0.0/8\t1")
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
	a, records := archive.New(t), changes(4)
	admin, group := kadm.NewClient(a.Client), a.Env.Config.Worker.Group+".routes"
	a.Produce(records[:2]...)
	stop := a.StartWriter()
	a.Await(storedOrigins, "1")
	stop()
	early, err := admin.FetchOffsets(t.Context(), group)
	rt.Must(t, err)

	a.Produce(records[2:4]...)
	stop = a.StartWriter()
	a.Await(storedOrigins, "1 2 3")
	stop()
	rt.Must(t, admin.CommitAllOffsets(t.Context(), group, early.Offsets()))
	a.Produce(records[4])
	a.StartWriter()
	a.Await(storedOrigins, "1 2 3 4")
}

func TestHistoryContinuesInAMirroredLog(t *testing.T) {
	t.Parallel()
	a, records := archive.New(t), changes(5)
	a.Produce(records[:4]...)
	stop := a.StartWriter()
	a.Await(storedOrigins, "1 2 3")
	stop()

	a.Broker = rt.NewBroker(t) // with another topic id, lower offsets and no commits
	a.Env.Config.Kafka.Brokers = a.Cluster.ListenAddrs()
	a.Produce(records[2:]...)
	a.StartWriter()
	a.Await(storedOrigins, "1 2 3 4 5")
}
