package checkpoint

import (
	"testing"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

func TestTrimKeepsAFirstCheckpointThatIsStillBeingWritten(t *testing.T) {
	b, ctx := rt.NewBroker(t), t.Context()
	b.Put(schemas.TopicBMP, 0, nil)
	b.Put(schemas.TopicBMP, 1, nil)
	b.Put(schemas.TopicRIB, chunkPartition, nil) // left by a writer that crashed

	slow, quick := NewWriter(b.Log, 0, 1), NewWriter(b.Log, 1, 1)
	rt.Must(t, slow.Add(ctx, rt.Edge, []byte("routes")))
	rt.Must(t, quick.Close(ctx, 1))
	rt.Must(t, Trim(ctx, b.Log))
	rt.Must(t, slow.Close(ctx, 1))
	all, err := List(ctx, b.Log)
	rt.Must(t, err)
	if len(all.Of(0)) != 1 || len(all.Of(1)) != 1 {
		t.Fatalf("the checkpoints are %+v, want one for each of partitions 0 and 1", all)
	}

	// The other partitions are empty, so they do not hold up the next Trim.
	rt.Must(t, Trim(ctx, b.Log))
	chunks, err := kafka.PartitionSpan(ctx, b.Client, schemas.TopicRIB, chunkPartition)
	rt.Must(t, err)
	if chunks.Start != slow.First {
		t.Errorf("the chunks start at offset %d, want %d", chunks.Start, slow.First)
	}
}
