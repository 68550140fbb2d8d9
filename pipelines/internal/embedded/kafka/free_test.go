package kafka

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// checkpointAt is a record of weir.state, in format 1, for partition 0.
func checkpointAt(topic [16]byte, offset int64) *kgo.Record {
	header := struct {
		Version       uint8
		Topic         [16]byte
		Partition     int32
		Offset, Nonce int64
		Chunk, Chunks uint32
	}{Version: 1, Topic: topic, Offset: offset, Nonce: offset, Chunks: 1}
	return &kgo.Record{Topic: schemas.TopicState, Value: append(must(binary.Append(nil, binary.BigEndian, header)), "state"...)}
}

func TestFreeDiskDeletesOnlyWhatIsStoredAndOnlyEnough(t *testing.T) {
	t.Parallel()
	env, ctx := embeddedEnv(t), t.Context()
	env.Config.Kafka.Partitions = 32 // two records to a segment
	env.Config.Worker.Group = "workers"
	const record = 600 << 10
	// The disk holds the partition, and whatever else the test says.
	var other int64
	b := must(start(ctx, env, func(dir string) (space, error) {
		s := space{free: diskSize - other, size: diskSize}
		return s, unlessMissing(fs.WalkDir(os.DirFS(filepath.Join(dir, firstPartition)), ".", func(_ string, file fs.DirEntry, err error) error {
			if err == nil && !file.IsDir() {
				s.free -= must(file.Info()).Size()
			}
			return err
		}))
	}))
	defer b.lock.Close()
	defer b.running.Close()
	client := newClient(ctx, env)
	defer client.Close()
	createTopic(t, client, schemas.TopicFlows, 1)
	createTopic(t, client, schemas.TopicState, 1)
	first := time.Now().Add(-time.Hour).Truncate(time.Second)
	for i := range 20 {
		r := numbered(0, i, record)
		r.Timestamp = first.Add(time.Duration(i) * time.Minute)
		must(client.ProduceSync(ctx, r).First())
	}
	id := must(kafka.Describe(ctx, client, schemas.TopicFlows)).ID
	wantStart := func(why string, want int64) {
		t.Helper()
		must(0, b.freeDisk(ctx, client))
		if got := must(kafka.PartitionSpan(ctx, client, schemas.TopicFlows, 0)).Start; got != want {
			t.Fatalf("%s, the partition starts at %d, want %d", why, got, want)
		}
	}

	other = diskSize - 20*record - 1<<20
	must(client.ProduceSync(ctx, checkpointAt(id, 3), checkpointAt(id, 7), checkpointAt(id, 19)).First())
	must(0, commit(ctx, client, "weir.relay.weir.flows.ams.1.lease", 0, 0))
	must(0, commit(ctx, client, "output", 0, 5))
	wantStart("before a worker has stored anything", 0)
	must(0, commit(ctx, client, "workers", 0, 12))
	env.Config.Relay.Export = []string{schemas.TopicFlows}
	wantStart("while another site reads", 0)
	env.Config.Relay.Export = nil
	wantStart("with a slower group, whose checkpoint is at 3", 2)
	must(0, commit(ctx, client, "output", 0, 20))
	wantStart("with the workers' checkpoint at 7", 6)
	must(0, commit(ctx, client, "workers", 0, 20))
	wantStart("with 10 MiB free again", 16)
	wantRecords(t, env, client, 16, 20)
	must(0, b.disk.check())
	awaitProblem(t, env, "A replay reaches back to "+first.Add(16*time.Minute).UTC().Format(time.DateTime))
}
