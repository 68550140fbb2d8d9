package kafka

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// writeOldLog has plain kfake write one oversized segment, in small batches of every codec.
func writeOldLog(t *testing.T) (dir string, records []*kgo.Record) {
	dir = t.TempDir()
	old := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(dir), kfake.SeedTopics(1, schemas.TopicFlows)))
	defer old.Close()
	random, began := rand.NewChaCha8([32]byte{}), time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	for _, codec := range []kgo.CompressionCodec{kgo.SnappyCompression(), kgo.NoCompression(), kgo.ZstdCompression(), kgo.Lz4Compression(), kgo.GzipCompression()} {
		client := must(kgo.NewClient(kgo.SeedBrokers(old.ListenAddrs()...), kgo.ProducerBatchCompression(codec)))
		for range 120 {
			for range 3 {
				r := numbered(0, len(records), 12_000)
				_, _ = random.Read(r.Value[:10_000])
				r.Timestamp = began.Add(time.Duration(len(records)*7-len(records)%2*20) * time.Millisecond) // not in order
				records = append(records, r)
			}
			must(0, client.ProduceSync(t.Context(), records[len(records)-3:]...).FirstErr())
		}
		client.Close()
	}
	return dir, records
}

func countBatches(dir string) (n int) {
	for _, s := range must(listSegments(dir)) {
		n += len(slices.Collect(wholeBatches(must(os.ReadFile(s.path(dir))))))
	}
	return n
}

func TestRepackKeepsEveryRecord(t *testing.T) {
	written, records := writeOldLog(t)
	whole := must(os.ReadFile(filepath.Join(written, firstPartition, "0.dat")))
	if len(whole) <= oversized {
		t.Fatalf("the segment has only %d bytes", len(whole))
	}
	// A kill leaves the marked file with pieces that have been moved out of it.
	killed := func(dir string, unmoved int) {
		must(0, repackPartition(dir, 4<<20, slog.New(slog.DiscardHandler)))
		for _, s := range must(listSegments(dir))[:unmoved] {
			must(0, s.remove(dir))
		}
		must(0, os.WriteFile(filepath.Join(dir, "0.dat"+repackSuffix), whole, 0o600))
	}
	for name, prepare := range map[string]func(dir string){
		"at one go": func(string) {},
		"with a torn end": func(dir string) {
			must(0, os.WriteFile(filepath.Join(dir, "0.dat"), slices.Concat(whole, stray), 0o600))
		},
		"killed half way":             func(dir string) { killed(dir, 2) },
		"killed after the last piece": func(dir string) { killed(dir, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			env := embeddedEnv(t)
			must(0, os.CopyFS(filepath.Join(env.Config.DataDir, "kafka"), os.DirFS(written)))
			dir, end := filepath.Join(env.Config.DataDir, "kafka", firstPartition), len(records)
			before := countBatches(dir)
			prepare(dir)
			withBroker(t, env, func(client *kgo.Client) {
				wantRecords(t, env, client, 0, int64(end))
				must(0, env.Kafka.Scan(t.Context(), schemas.TopicFlows, 0, kafka.Span{End: int64(end)}, func(r *kgo.Record) error {
					if want := records[r.Offset]; !bytes.Equal(r.Value, want.Value) || !r.Timestamp.Equal(want.Timestamp) {
						return fmt.Errorf("record %d has changed", r.Offset)
					}
					return nil
				}))
				if since := must(kafka.SpansSince(t.Context(), client, schemas.TopicFlows, records[1000].Timestamp)); since[0].Start != 1000 {
					t.Errorf("the time of record 1000 leads to %d", since[0].Start)
				}
				produce(t, client, end, end+1, 10)
			})
			withBroker(t, env, func(client *kgo.Client) { wantRecords(t, env, client, 0, int64(end)+1) })
			for _, s := range must(listSegments(dir)) {
				if s.Size > oversized {
					t.Errorf("segment %d has %d bytes", s.Base, s.Size)
				}
			}
			if left := must(filepath.Glob(filepath.Join(dir, "*"+repackSuffix))); len(left) > 0 || countBatches(dir) > before/5 {
				t.Errorf("%d batches have become %d, and %v is left", before, countBatches(dir), left)
			}
		})
	}
}

func FuzzAppendShifted(f *testing.F) {
	f.Add([]byte{12, 0, 2, 0, 1, 1, 0})
	f.Fuzz(func(t *testing.T, records []byte) {
		there, ok := appendShifted(nil, records, 1000, 70)
		if !ok {
			return
		}
		back, _ := appendShifted(nil, there, -1000, -70)
		if same, _ := appendShifted(nil, records, 0, 0); !bytes.Equal(back, same) {
			t.Errorf("%x has become %x", same, back)
		}
	})
}
