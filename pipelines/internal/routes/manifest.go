package routes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// The partitions of weir.rib. Manifests have their own, so that finding a
// checkpoint does not mean reading all of them.
const (
	manifestPartition = 0
	chunkPartition    = 1
)

const checkpointVersion = 1

// manifest closes a checkpoint of the routers in one partition of weir.bmp.
//
// Routers are saved one by one while the log goes on. Each has all records
// before offset From, and none at or after To. It knows its own position, so
// reading on from From applies every record once.
type manifest struct {
	Version   int               `json:"version"`
	ID        uint64            `json:"id,string"`
	Log       string            `json:"log"` // the id of weir.bmp, without which offsets mean nothing
	Partition int32             `json:"partition"`
	From      int64             `json:"from"`
	To        int64             `json:"to"`
	Time      schemas.Timestamp `json:"time"` // it is right for flows from this time on
	Written   time.Time         `json:"written"`
	Routers   int               `json:"routers"`
	Chunks    uint32            `json:"chunks"`
	Bytes     int64             `json:"bytes"`
	Largest   int               `json:"largest"` // the size of the largest router's state
	First     int64             `json:"first"`   // the offsets of its first and last chunk
	Last      int64             `json:"last"`

	offset int64 // its own
}

// catalog is the manifests whose chunks are still there, oldest first.
type catalog []manifest

func (l *bmpLog) catalog(ctx context.Context) (catalog, error) {
	for {
		found, err := l.readCatalog(ctx)
		if !errors.Is(err, kerr.OffsetOutOfRange) { // else another worker has just trimmed it
			return found, err
		}
	}
}

func (l *bmpLog) readCatalog(ctx context.Context) (catalog, error) {
	spans, err := kafka.Spans(ctx, l.client, schemas.TopicRIB)
	if err != nil {
		return nil, err
	}
	var found catalog
	var foreign error
	err = l.env.Kafka.Scan(ctx, schemas.TopicRIB, manifestPartition, spans[manifestPartition], func(record *kgo.Record) error {
		m := manifest{offset: record.Offset}
		if err := json.Unmarshal(record.Value, &m); err != nil || m.Version != checkpointVersion {
			foreign = cmp.Or(err, fmt.Errorf("format version %d, and this release reads %d", m.Version, checkpointVersion))
		} else if m.Log == l.id && m.First >= spans[chunkPartition].Start {
			found = append(found, m)
		}
		return nil
	})
	if foreign != nil {
		l.env.Log.Warn("passed over a checkpoint of routes", "error", foreign)
	}
	return found, err
}

// of returns a partition's checkpoints, newest first.
func (c catalog) of(partition int32) catalog {
	var own catalog
	for _, m := range slices.Backward(c) {
		if m.Partition == partition {
			own = append(own, m)
		}
	}
	return own
}

// choices lists the checkpoints from which to start a partition, best first.
// Those that fit come first, if the log after them is whole. If the log is
// whole from its very start, that beats the rest. Otherwise a checkpoint that
// is too late beats one with a gap after it, which beats none.
func (c catalog) choices(partition int32, logStart int64, fits func(manifest) bool) catalog {
	var good, late, gapped catalog
	for _, m := range c.of(partition) {
		switch {
		case m.From < logStart:
			gapped = append(gapped, m)
		case fits(m):
			good = append(good, m)
		case logStart > 0:
			late = append(late, m)
		}
	}
	slices.Reverse(late)
	return slices.Concat(good, late, gapped)
}

// needed returns the checkpoints that are worth keeping: those from which the
// log can be read on, and each partition's newest.
func (c catalog) needed(log []kafka.Span) catalog {
	var keep catalog
	for partition, span := range log {
		for i, m := range c.of(int32(partition)) {
			if i == 0 || m.From >= span.Start {
				keep = append(keep, m)
			}
		}
	}
	return keep
}
