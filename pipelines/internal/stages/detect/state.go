package detect

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/pipelines/internal/flow/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

// weir.detect has the keys "position" and "memory/N". A value is a version byte and
// gzipped JSON. The parts of the memory together are one gzip stream.
const (
	stateVersion   = 1
	positionKey    = "position"
	memoryKey      = "memory/"
	memoryInterval = 5 * time.Minute

	restoreRecords = 100_000 // that are read for their templates at a start, in each partition
)

// position is how far the detector has read weir.flows. The slices are by partition.
type position struct {
	Topic   [16]byte     `json:"topic"`
	Next    []int64      `json:"next"`
	Backlog []kafka.Span `json:"backlog,omitempty"` // passed over at a start, and not yet read
}

func pack(value any) ([][]byte, error) {
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	err := errors.Join(json.NewEncoder(zipped).Encode(value), zipped.Close())
	return statelog.Split(b.Bytes(), func(int, int) []byte { return []byte{stateVersion} }), err
}

func unpack(value any, parts ...[]byte) error {
	var b []byte
	for _, part := range parts {
		if len(part) == 0 || part[0] != stateVersion {
			return errors.New("it is from a newer release")
		}
		b = append(b, part[1:]...)
	}
	zipped, err := gzip.NewReader(bytes.NewReader(b))
	if err != nil {
		return err
	}
	return json.NewDecoder(zipped).Decode(value)
}

// load sets the position to start at, and returns what earlier terms have learned.
func (w *watch) load(ctx context.Context) (memory detection.Memory, err error) {
	if w.state, err = statelog.OpenTable(ctx, w.topic(schemas.TopicDetect)); err != nil {
		return memory, err
	}
	var parts [][]byte
	for w.state.Values[memoryKey+strconv.Itoa(len(parts))] != nil {
		parts = append(parts, w.state.Values[memoryKey+strconv.Itoa(len(parts))])
	}
	if err := unpack(&memory, parts...); err != nil && parts != nil {
		w.env.Log.Warn("cannot read the stored baselines; learning them again", "error", err)
		memory = detection.Memory{}
	}
	var stored position
	if value := w.state.Values[positionKey]; value != nil {
		if err := unpack(&stored, value); err != nil {
			w.env.Log.Warn("cannot read the detector's position; going back by detect.catch_up", "error", err)
			stored = position{}
		}
	}
	return memory, w.locate(ctx, stored)
}

// locate goes on at a stored position if that is recent. Otherwise it starts near
// the end, so that what happens now is seen now.
func (w *watch) locate(ctx context.Context, stored position) error {
	topic, err := kafka.Describe(ctx, w.client, schemas.TopicFlows)
	if err != nil {
		return err
	}
	recent, err := kafka.SpansSince(ctx, w.client, schemas.TopicFlows, time.Now().Add(-rewind))
	if err != nil {
		return err
	}
	oldest, err := kafka.SpansSince(ctx, w.client, schemas.TopicFlows, time.Now().Add(-max(w.env.Config.Detect.CatchUp, rewind)))
	if err != nil {
		return err
	}
	w.position = position{Topic: topic.ID}
	for i := range min(len(recent), len(oldest)) {
		next, unread := oldest[i].Start, oldest[i].Start
		if stored.Topic == topic.ID && i < len(stored.Next) && stored.Next[i] <= oldest[i].End {
			next = max(next, stored.Next[i])
			if unread = next; i < len(stored.Backlog) && stored.Backlog[i].Start < stored.Backlog[i].End {
				unread = max(oldest[i].Start, stored.Backlog[i].Start)
			}
		}
		next = max(next, recent[i].Start)
		w.position.Next, w.position.Backlog = append(w.position.Next, next), append(w.position.Backlog, kafka.Span{Start: unread, End: next})
	}
	return nil
}

// save stores the position, and now and then the memory. It also does the housekeeping.
func (w *watch) save(ctx context.Context) error {
	if err := w.confirm(ctx); err != nil {
		return err
	}
	w.saved = time.Now()
	parts, err := pack(w.position)
	if err != nil {
		return err
	}
	changes := map[string][]byte{}
	if !bytes.Equal(parts[0], w.state.Values[positionKey]) {
		changes[positionKey] = parts[0]
	}
	if time.Since(w.memorySaved) >= memoryInterval {
		if parts, err = pack(w.engine.Memory()); err != nil {
			return err
		}
		for i, part := range append(parts, nil) {
			changes[memoryKey+strconv.Itoa(i)] = part
		}
		w.memorySaved = w.saved
	}
	if err := w.state.Save(ctx, changes); err != nil {
		return err
	}
	if err := w.log.Trim(ctx, w.saved.Add(-w.env.Config.Detect.Retention)); err != nil {
		return err
	}
	topic, err := kafka.Describe(ctx, w.client, schemas.TopicFlows)
	if err == nil && (topic.ID != w.position.Topic || int(topic.Partitions) != len(w.position.Next)) {
		err = fmt.Errorf("%s has new partitions", schemas.TopicFlows)
	}
	return err
}

// restoreDecoders returns a decoder for each partition that knows the templates before an offset.
func (d *detector) restoreDecoders(ctx context.Context, offsets []int64) ([]*processor.Processor, error) {
	checkpoints, err := checkpoint.Open(ctx, d.env.Kafka, d.env.Log)
	if err != nil {
		return nil, err
	}
	defer checkpoints.Close()
	decoders := make([]*processor.Processor, len(offsets))
	restoring, ctx := errgroup.WithContext(ctx)
	restoring.SetLimit(4)
	for i, offset := range offsets {
		decoders[i] = processor.NewBare(d.env.Live, d.sources.Metadata.NewQuietEnricher())
		restoring.Go(func() error {
			workers := group.Offsets{Client: d.client, Group: d.env.Config.Worker.Group, Topic: schemas.TopicFlows, Partition: int32(i)}
			commit, _ := workers.Read(ctx) // without it, the topic's own id is the best guess
			at := checkpoint.Position{TopicID: commit.LogID(checkpoints.Flows.ID), Partition: int32(i), Offset: offset}
			return checkpoints.RestoreNear(ctx, decoders[i], at, restoreRecords)
		})
	}
	return decoders, restoring.Wait()
}
