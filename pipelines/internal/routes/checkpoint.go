package routes

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// A chunk is a header and a piece of one router's state.
//
//	version(1) checkpoint id(8) index(4) last of its router(1)
const (
	chunkHeaderLen = 14
	chunkSize      = 512 << 10
	maxSizeHint    = 1 << 30
)

// errDamaged marks a checkpoint that reading again will not mend.
var errDamaged = errors.New("damaged checkpoint")

// savedRouter is the head of a router's state. The RIB's own bytes follow it,
// after a line end.
type savedRouter struct {
	Site      string          `json:"site"`
	Addr      netip.Addr      `json:"address"`
	Session   session         `json:"session"`
	Positions []position      `json:"positions"`
	Parser    json.RawMessage `json:"parser"`
	Dumps     dumps           `json:"dumps,omitempty"`
}

// save appends the router's state to out.
func (r *router) save(out *bytes.Buffer) error {
	parser, err := r.parser.MarshalBinary()
	if err != nil {
		return err
	}
	if err := json.NewEncoder(out).Encode(savedRouter{r.id.Site, r.id.Addr, r.session, r.positions, parser, r.dumps}); err != nil {
		return err
	}
	routes, _ := r.routes.(*rib.Router)
	return routes.Checkpoint(out)
}

// load takes in what save wrote, and returns the router.
func (t *Tracker) load(state []byte) (loaded *router, err error) {
	head, table, _ := bytes.Cut(state, []byte{'\n'})
	var saved savedRouter
	if err := json.Unmarshal(head, &saved); err != nil {
		return nil, err
	}
	t.with(schemas.RouterID{Site: saved.Site, Addr: saved.Addr}, func(r *router) {
		loaded, err = r, r.parser.UnmarshalBinary(saved.Parser)
		if routes, ok := r.routes.(*rib.Router); ok && err == nil {
			err = routes.Restore(bytes.NewBuffer(table))
		}
		r.session, r.positions, r.dumps = saved.Session, saved.Positions, saved.Dumps
		r.changed = true
		r.publish()
	})
	return loaded, err
}

// checkpointWriter writes one checkpoint, router by router.
type checkpointWriter struct {
	log *bmpLog
	manifest
}

func (l *bmpLog) newCheckpoint(partition int32, from int64) *checkpointWriter {
	return &checkpointWriter{l, manifest{
		Version: checkpointVersion, ID: rand.Uint64(), Log: l.id, Partition: partition, From: from,
	}}
}

// add writes a router's state. With none it writes an empty chunk, so that a
// checkpoint of no routers has its place among the chunks too.
func (w *checkpointWriter) add(ctx context.Context, id schemas.RouterID, state []byte) error {
	w.Largest = max(w.Largest, len(state))
	var records []*kgo.Record
	for last := false; !last; w.Chunks++ {
		piece := state[:min(len(state), chunkSize)]
		state = state[len(piece):]
		value := binary.BigEndian.AppendUint64([]byte{checkpointVersion}, w.ID)
		value = append(binary.BigEndian.AppendUint32(value, w.Chunks), 0)
		if last = len(state) == 0; last {
			value[chunkHeaderLen-1] = 1
		}
		value = append(value, piece...)
		w.Bytes += int64(len(value))
		records = append(records, &kgo.Record{
			Topic: schemas.TopicRIB, Partition: chunkPartition, Key: schemas.AppendKey(nil, id.Site, id.Addr), Value: value,
		})
	}
	if err := w.log.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if int(w.Chunks) == len(records) {
		w.First = records[0].Offset
	}
	w.Last = records[len(records)-1].Offset
	return nil
}

// close writes the manifest, which makes the checkpoint count.
func (w *checkpointWriter) close(ctx context.Context, to int64) error {
	if w.Chunks == 0 {
		if err := w.add(ctx, imported, nil); err != nil {
			return err
		}
	}
	w.To, w.Written = to, time.Now().UTC()
	value, err := json.Marshal(w.manifest)
	if err != nil {
		return err
	}
	return w.log.client.ProduceSync(ctx, &kgo.Record{Topic: schemas.TopicRIB, Partition: manifestPartition, Value: value}).FirstErr()
}

// readCheckpoint calls visit with each router's state, which is valid only
// during the call.
func (l *bmpLog) readCheckpoint(ctx context.Context, m manifest, visit func(state []byte) error) error {
	state := make([]byte, 0, min(max(m.Largest, 0), maxSizeHint))
	var next uint32
	span := kafka.Span{Start: m.First, End: m.Last + 1}
	err := l.env.Kafka.Scan(ctx, schemas.TopicRIB, chunkPartition, span, func(record *kgo.Record) error {
		b := record.Value
		if len(b) < chunkHeaderLen || b[0] != checkpointVersion || binary.BigEndian.Uint64(b[1:]) != m.ID {
			return nil // another worker's, written at the same time
		}
		if binary.BigEndian.Uint32(b[9:]) != next {
			return fmt.Errorf("%w: chunk %d is missing", errDamaged, next)
		}
		state, next = append(state, b[chunkHeaderLen:]...), next+1
		if b[chunkHeaderLen-1] == 0 || len(state) == 0 {
			return nil
		}
		whole := state
		state = state[:0]
		if err := visit(whole); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		return nil
	})
	if err == nil && next != m.Chunks {
		err = fmt.Errorf("%w: it has %d of %d chunks", errDamaged, next, m.Chunks)
	}
	return err
}

// restore loads the first whole checkpoint among the choices. If there is
// none, the manifest that it returns says only to read from the log's start.
func (l *bmpLog) restore(ctx context.Context, t *Tracker, choices catalog, logStart int64) (manifest, []*router, error) {
	for _, m := range choices {
		var routers []*router
		err := l.readCheckpoint(ctx, m, func(state []byte) error {
			r, err := t.load(state)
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
			r.locked(t.remove)
		}
		if !errors.Is(err, errDamaged) {
			return manifest{}, nil, err
		}
		l.env.Log.Warn("passed over a checkpoint of routes", "partition", m.Partition, "written", m.Written, "error", err)
	}
	return manifest{From: logStart}, nil, nil
}

// trim deletes what comes before the oldest checkpoint that is still needed.
func (l *bmpLog) trim(ctx context.Context) error {
	all, err := l.catalog(ctx)
	if err != nil {
		return err
	}
	spans, err := l.spans(ctx)
	keep := all.needed(spans)
	if err != nil || len(keep) == 0 {
		return err
	}
	manifests, chunks := int64(math.MaxInt64), int64(math.MaxInt64)
	for _, m := range keep {
		manifests, chunks = min(manifests, m.offset), min(chunks, m.First)
	}
	if err := kafka.DeleteBefore(ctx, l.client, schemas.TopicRIB, manifestPartition, manifests); err != nil {
		return err
	}
	return kafka.DeleteBefore(ctx, l.client, schemas.TopicRIB, chunkPartition, chunks)
}

// resume loads the best checkpoint of a partition into t. The log goes on at
// the manifest's From.
func (l *bmpLog) resume(ctx context.Context, t *Tracker, partition int32, fits func(manifest) bool) (manifest, []*router, error) {
	all, err := l.catalog(ctx)
	if err != nil {
		return manifest{}, nil, err
	}
	span, err := kafka.PartitionSpan(ctx, l.client, schemas.TopicBMP, partition)
	if err != nil {
		return manifest{}, nil, err
	}
	return l.restore(ctx, t, all.choices(partition, span.Start, fits), span.Start)
}
