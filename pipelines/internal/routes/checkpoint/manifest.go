package checkpoint

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/schemas"
)

// The partitions of weir.rib. Manifests have their own, so that finding a
// checkpoint does not mean reading all of them.
const (
	manifestPartition = 0
	chunkPartition    = 1
)

const version = 1

// Manifest closes a checkpoint of the routers in one partition of weir.bmp.
//
// Routers are saved one by one while the log goes on. Each has all records
// before offset From, and none at or after To. It knows its own position, so
// reading on from From applies every record once.
type Manifest struct {
	Version   int               `json:"version"`
	ID        uint64            `json:"id,string"`
	Log       string            `json:"log"` // the id of weir.bmp, to which the offsets belong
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
	// foreign is set if it was written under another id of weir.bmp, as before a
	// broker's upgrade or a move to a mirror. Its offsets then mean nothing, but its
	// routers know their positions, so it can be read on from the start of the log.
	foreign bool
}

// Catalog is the manifests whose chunks are still there, oldest first.
type Catalog []Manifest

// List returns the checkpoints of the log.
func List(ctx context.Context, l *bmplog.Log) (found Catalog, err error) {
	trimmed := func(err error) bool { return errors.Is(err, kerr.OffsetOutOfRange) } // by another worker, meanwhile
	err = retry.While(ctx, trimmed, func() (err error) {
		found, err = readCatalog(ctx, l)
		return err
	})
	return found, err
}

func readCatalog(ctx context.Context, l *bmplog.Log) (Catalog, error) {
	spans, err := kafka.Spans(ctx, l.Client, schemas.TopicRIB)
	if err != nil {
		return nil, err
	}
	var found Catalog
	var unreadable error
	err = l.Kafka.Scan(ctx, schemas.TopicRIB, manifestPartition, spans[manifestPartition], func(record *kgo.Record) error {
		m := Manifest{offset: record.Offset}
		if err := json.Unmarshal(record.Value, &m); err != nil || m.Version != version {
			unreadable = cmp.Or(err, fmt.Errorf("format version %d, and this release reads %d", m.Version, version))
		} else if m.foreign = m.Log != logID(l); m.foreign {
			m.First, m.Last = spans[chunkPartition].Start, spans[chunkPartition].End-1 // a mirror has moved them too
			found = append(found, m)
		} else if m.First >= spans[chunkPartition].Start {
			found = append(found, m)
		}
		return nil
	})
	if unreadable != nil {
		l.Logger.Warn("skipped a checkpoint of routes", "error", unreadable)
	}
	return found, err
}

// Of returns a partition's checkpoints, newest first.
func (c Catalog) Of(partition int32) Catalog {
	var own Catalog
	for _, m := range slices.Backward(c) {
		if m.Partition == partition {
			own = append(own, m)
		}
	}
	return own
}

// choices lists the checkpoints from which to start a partition, best first. First come those
// that fit and have no gap in the log after them. Next come those that are too late, unless
// the log is whole from offset 0, since reading all of it is better. Last come those that are
// followed by a gap.
func (c Catalog) choices(partition int32, log kafka.Span, fits func(Manifest) bool) Catalog {
	var good, late, gapped Catalog
	for _, m := range c.Of(partition) {
		if m.foreign || m.To > log.End { // or Kafka has lost the end of the log
			m.foreign, m.From, m.To = true, log.Start, log.End
		}
		switch {
		case m.From < log.Start:
			gapped = append(gapped, m)
		case fits(m):
			good = append(good, m)
		case log.Start > 0 || m.foreign:
			late = append(late, m)
		}
	}
	slices.Reverse(late)
	return slices.Concat(good, late, gapped)
}

// needed returns the checkpoints to keep: those that the log still reaches back to, and each
// partition's newest. A foreign checkpoint has no valid offsets, so it is judged by its time.
func (c Catalog) needed(log []kafka.Span, since time.Time) Catalog {
	var keep Catalog
	for partition, span := range log {
		for i, m := range c.Of(int32(partition)) {
			if i == 0 || !m.foreign && m.From >= span.Start || m.foreign && m.Written.After(since) {
				keep = append(keep, m)
			}
		}
	}
	return keep
}

func logID(l *bmplog.Log) string { return hex.EncodeToString(l.Topic.ID[:]) }
