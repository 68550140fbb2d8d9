package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const firstPartition = "partitions/weir.flows-0/"

var stray = bytes.Repeat([]byte{0x25}, 37)

// edit changes a file of the broker, which need not exist.
func edit(env *stage.Env, name string, change func([]byte) []byte) {
	path := filepath.Join(env.Config.DataDir, "kafka", name)
	data, err := os.ReadFile(path)
	must(0, unlessMissing(err))
	must(0, os.WriteFile(path, change(data), 0o600))
}

func appending(more []byte) func([]byte) []byte {
	return func(data []byte) []byte { return append(data, more...) }
}

func TestRepairKeepsWhatIsWrittenAfterATornWrite(t *testing.T) {
	lessOne := func(data []byte) []byte { return data[:len(data)-1] }
	for _, c := range []struct {
		name, file         string
		tear               func([]byte) []byte
		records, committed int64
	}{
		{"stray bytes after the commits", "groups.log", appending(stray), 5, 2},
		{"zeros after the commits", "groups.log", appending(make([]byte, 4096)), 5, 2},
		{"half a commit", "groups.log", lessOne, 5, 1},
		{"commits behind a tear", "groups.log", func(data []byte) []byte { return slices.Concat(data[:20], data) }, 5, 2},
		{"stray bytes after the producers", "pids.log", appending(stray), 5, 2},
		{"stray bytes after the batches", firstPartition + "0.dat", appending(stray), 5, 2},
		{"zeros after the batches", firstPartition + "0.dat", appending(make([]byte, 4096)), 5, 2},
		{"half a batch", firstPartition + "0.dat", lessOne, 4, 2},
		{"a new segment that is empty", firstPartition + "5.dat", appending(nil), 5, 2},
		{"a new segment that is torn", firstPartition + "5.dat", appending(stray), 5, 2},
		{"half an index entry", firstPartition + "0.idx", lessOne, 5, 2},
		{"an index that never reached the disk", firstPartition + "0.idx", func([]byte) []byte { return nil }, 5, 2},
		{"an index of zeros", firstPartition + "0.idx", func(data []byte) []byte { return make([]byte, len(data)) }, 5, 2},
		{"a torn snapshot", firstPartition + snapshotFile, appending(stray), 5, 2},
		{"torn sequence numbers", sequencesFile, appending(stray), 5, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			env := embeddedEnv(t)
			untilKilled(t, env, func(client *kgo.Client) {
				createTopic(t, client, schemas.TopicFlows, 1)
				produce(t, client, 0, 5, 100)
				must(0, commit(t.Context(), client, "group", 0, 1))
				must(0, commit(t.Context(), client, "group", 0, 2))
			})
			edit(env, c.file, c.tear)
			untilKilled(t, env, func(client *kgo.Client) {
				wantCommitted(t, client, c.committed)
				produce(t, client, int(c.records), 9, 100)
				wantRecords(t, env, client, 0, 9)
				must(0, commit(t.Context(), client, "group", 0, 8))
			})
			edit(env, "pids.log", func(data []byte) []byte {
				if !bytes.Equal(wholeEntries(data), data) {
					t.Error("pids.log is still torn")
				}
				return data
			})
			edit(env, firstPartition+"0.idx", func(data []byte) []byte {
				if len(data)%indexEntrySize != 0 {
					t.Error("the index is still torn")
				}
				return data
			})
			withBroker(t, env, func(client *kgo.Client) {
				wantCommitted(t, client, 8)
				wantRecords(t, env, client, 0, 9)
			})
		})
	}
}

// Only the way of opening that holds one segment at a time knows a start that lies inside a segment.
func TestStartAfterAKillOpensFromASnapshot(t *testing.T) {
	env := embeddedEnv(t)
	env.Config.Kafka.Partitions = 32 // for small segments
	withBroker(t, env, func(client *kgo.Client) {
		createTopic(t, client, schemas.TopicFlows, 1)
		produce(t, client, 0, 5, 100)
		must(0, kafka.DeleteBefore(t.Context(), client, schemas.TopicFlows, 0, 3))
	})
	untilKilled(t, env, func(client *kgo.Client) { produce(t, client, 5, 15, 600<<10) })
	if segments := must(listSegments(filepath.Join(env.Config.DataDir, "kafka", firstPartition))); len(segments) != 5 {
		t.Errorf("6 MB lie in the segments %v", segments)
	}
	withBroker(t, env, func(client *kgo.Client) { wantRecords(t, env, client, 3, 15) })
}

func TestRepairKeepsTheOffsetsOfAPartitionThatLostEveryBatch(t *testing.T) {
	env := embeddedEnv(t)
	env.Config.Kafka.Partitions = 32
	untilKilled(t, env, func(client *kgo.Client) {
		createTopic(t, client, schemas.TopicFlows, 1)
		produce(t, client, 0, 3, 600<<10)
		must(0, kafka.DeleteBefore(t.Context(), client, schemas.TopicFlows, 0, 2))
	})
	edit(env, firstPartition+"2.dat", func([]byte) []byte { return stray })
	withBroker(t, env, func(client *kgo.Client) {
		produce(t, client, 2, 4, 100)
		wantRecords(t, env, client, 2, 4)
	})
}

func FuzzWholeEntriesAndBatches(f *testing.F) {
	entry := []byte{3, 0, 0, 0, 0, 0, 0, 0, 1, 0, 'x'}
	binary.LittleEndian.PutUint32(entry[4:], crc32.Checksum(entry[entryHeader:], castagnoli))
	batch := make([]byte, batchHeader)
	binary.BigEndian.PutUint32(batch[batchLength:], batchHeader-batchLengthEnd)
	binary.BigEndian.PutUint32(batch[batchCRC:], crc32.Checksum(batch[batchCRCEnd:], castagnoli))
	f.Add(stray)
	f.Add(entry[:9])
	f.Add(batch)
	f.Fuzz(func(t *testing.T, tail []byte) {
		whole := wholeEntries(slices.Concat(entry, tail))
		if !bytes.HasPrefix(whole, entry) || !bytes.Equal(wholeEntries(whole), whole) {
			t.Errorf("the entries become %x", whole)
		}
		data := slices.Concat(batch, tail)
		if kept := slices.Concat(slices.Collect(wholeBatches(data))...); len(kept) < len(batch) || !bytes.HasPrefix(data, kept) {
			t.Errorf("the batches become %x", kept)
		}
	})
}
