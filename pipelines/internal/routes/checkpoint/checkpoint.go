// Package checkpoint saves routers' routes to weir.rib and restores them, so that
// no router has to resend. docs/reference/routes.md gives the format.
package checkpoint

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/hugepage"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// A chunk is a header and a piece of one router's state.
//
//	version(1) checkpoint id(8) index(4) last of its router(1)
const (
	chunkHeaderLen = 14
	maxSizeHint    = 1 << 30
)

// errDamaged marks a checkpoint that reading again will not repair.
var errDamaged = errors.New("damaged checkpoint")

// Writer writes one checkpoint, router by router.
type Writer struct {
	log *bmplog.Log
	Manifest
}

// NewWriter begins a checkpoint of routers that have all records before an offset.
func NewWriter(l *bmplog.Log, partition int32, from int64) *Writer {
	return &Writer{l, Manifest{
		Version: version, ID: rand.Uint64(), Log: logID(l), Partition: partition, From: from,
	}}
}

// Add writes a router's state. For an empty state it writes an empty chunk, so that a
// checkpoint with no routers has offsets too.
func (w *Writer) Add(ctx context.Context, id schemas.RouterID, state []byte) error {
	w.Largest = max(w.Largest, len(state))
	var records []*kgo.Record
	for _, value := range statelog.Split(state, w.header) {
		w.Bytes += int64(len(value))
		records = append(records, &kgo.Record{
			Topic: schemas.TopicRIB, Partition: chunkPartition, Key: schemas.AppendKey(nil, id.Site, id.Addr), Value: value,
		})
	}
	if err := kafka.Produce(ctx, w.log.Client, records...); err != nil {
		return err
	}
	if w.Chunks == 0 {
		w.First = records[0].Offset
	}
	w.Chunks += uint32(len(records))
	w.Last = records[len(records)-1].Offset
	return nil
}

func (w *Writer) header(index, count int) []byte {
	b := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64([]byte{version}, w.ID), w.Chunks+uint32(index))
	if index == count-1 {
		return append(b, 1)
	}
	return append(b, 0)
}

// Close writes the manifest, which makes the checkpoint count.
func (w *Writer) Close(ctx context.Context, to int64) error {
	if w.Chunks == 0 {
		if err := w.Add(ctx, schemas.RouterID{}, nil); err != nil {
			return err
		}
	}
	w.To, w.Written = to, time.Now().UTC()
	value, err := json.Marshal(w.Manifest)
	if err != nil {
		return err
	}
	return kafka.Produce(ctx, w.log.Client, &kgo.Record{Topic: schemas.TopicRIB, Partition: manifestPartition, Value: value})
}

// chunkPool lets chunks be unpacked into the same few buffers. Along with small
// fetches, that halves the memory that a restore touches.
type chunkPool struct{ sync.Pool }

var chunkBuffers = chunkPool{sync.Pool{New: func() any { return new(make([]byte, statelog.ChunkSize+4096)) }}}

func (p *chunkPool) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	b, _ := p.Get().(*[]byte)
	return *b
}

func (p *chunkPool) PutDecompressBytes(b []byte) { p.Put(&b) }

// readCheckpoint calls visit with each router's state, which is valid only
// during the call.
func readCheckpoint(ctx context.Context, l *bmplog.Log, m Manifest, visit func(state []byte) error) error {
	state := statelog.Joiner{Data: hugepage.Make[byte](0, min(max(m.Largest, 0), maxSizeHint))}
	span := kafka.Span{Start: m.First, End: m.Last + 1}
	err := l.Kafka.Scan(ctx, schemas.TopicRIB, chunkPartition, span, func(record *kgo.Record) error {
		defer record.Recycle()
		b := record.Value
		if len(b) < chunkHeaderLen || b[0] != version || binary.BigEndian.Uint64(b[1:]) != m.ID {
			return nil // another worker's, written at the same time
		}
		if !state.Add(int(binary.BigEndian.Uint32(b[9:])), b[chunkHeaderLen:]) {
			return fmt.Errorf("%w: chunk %d is missing", errDamaged, state.Chunks)
		}
		if b[chunkHeaderLen-1] == 0 || len(state.Data) == 0 {
			return nil
		}
		whole := state.Data
		state.Data = whole[:0]
		if err := visit(whole); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		return nil
	}, kgo.FetchMaxPartitionBytes(2*statelog.ChunkSize), kgo.WithPools(&chunkBuffers))
	if err == nil && state.Chunks != int(m.Chunks) {
		err = fmt.Errorf("%w: it has %d of %d chunks", errDamaged, state.Chunks, m.Chunks)
	}
	return err
}

// restoreFirst loads the first whole checkpoint among the choices. If there is
// none, the manifest that it returns says only to read from the log's start.
func restoreFirst(ctx context.Context, l *bmplog.Log, t *tracker.Tracker, choices Catalog, logStart int64) (Manifest, []*tracker.Router, error) {
	for _, m := range choices {
		var routers []*tracker.Router
		err := readCheckpoint(ctx, l, m, func(state []byte) error {
			r, err := t.Load(state)
			if r != nil {
				routers = append(routers, r)
			}
			return err
		})
		if err == nil {
			m.From = max(m.From, logStart)
			return m, routers, nil
		}
		for _, r := range routers {
			r.Locked((*tracker.Router).Remove)
		}
		if !errors.Is(err, errDamaged) {
			return Manifest{}, nil, err
		}
		l.Logger.Warn("skipped a checkpoint of routes", "partition", m.Partition, "written", m.Written, "error", err)
	}
	return Manifest{From: logStart}, nil, nil
}

// Trim deletes what comes before the oldest checkpoint that is still needed.
//
// A checkpoint that is being written has no manifest yet, so Trim cannot see it. Its
// chunks are safe because they follow those of its partition's newest checkpoint, which
// is always kept. So Trim deletes nothing while a partition awaits its first checkpoint.
func Trim(ctx context.Context, l *bmplog.Log) error {
	all, err := List(ctx, l)
	if err != nil {
		return err
	}
	spans, err := kafka.Spans(ctx, l.Client, schemas.TopicBMP)
	keep := all.needed(spans, time.Now().Add(-l.FlowRetention(ctx)))
	if err != nil || len(keep) == 0 {
		return err
	}
	for partition, span := range spans {
		if span.End > 0 && len(keep.Of(int32(partition))) == 0 {
			return nil
		}
	}
	manifests, chunks := int64(math.MaxInt64), int64(math.MaxInt64)
	for _, m := range keep {
		manifests, chunks = min(manifests, m.offset), min(chunks, m.First)
	}
	if err := kafka.DeleteBefore(ctx, l.Client, schemas.TopicRIB, manifestPartition, manifests); err != nil {
		return err
	}
	return kafka.DeleteBefore(ctx, l.Client, schemas.TopicRIB, chunkPartition, chunks)
}

// Restore loads the best checkpoint of a partition into t. The log goes on at
// the manifest's From.
func Restore(ctx context.Context, l *bmplog.Log, t *tracker.Tracker, partition int32, fits func(Manifest) bool) (Manifest, []*tracker.Router, error) {
	all, err := List(ctx, l)
	if err != nil {
		return Manifest{}, nil, err
	}
	span, err := kafka.PartitionSpan(ctx, l.Client, schemas.TopicBMP, partition)
	if err != nil {
		return Manifest{}, nil, err
	}
	return restoreFirst(ctx, l, t, all.choices(partition, span, fits), span.Start)
}
