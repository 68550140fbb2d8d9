// Package checkpoint keeps decoder state in Kafka, so that whoever reads a flow
// partition next, a worker or a replay, can start at any offset with the
// templates, sampling rates and held data of that moment.
package checkpoint

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// Position is the place before a record of the flow topic.
type Position struct {
	TopicID   [16]byte
	Partition int32
	Offset    int64
}

// Log is the checkpoints of all flow partitions.
type Log struct {
	// Flows is the flow topic that the checkpoints belong to.
	Flows kafka.TopicInfo

	cluster  kafka.Cluster
	log      *slog.Logger
	client   *kgo.Client
	state    kafka.TopicInfo
	logLimit *rate.Sometimes
}

// Open connects to Kafka. The topics must exist.
func Open(ctx context.Context, cluster kafka.Cluster, log *slog.Logger) (*Log, error) {
	client, err := cluster.NewClient(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, err
	}
	l := &Log{cluster: cluster, log: log, client: client, logLimit: retry.Occasionally()}
	if l.Flows, err = kafka.Describe(ctx, client, schemas.TopicFlows); err == nil {
		l.state, err = kafka.Describe(ctx, client, schemas.TopicState)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return l, nil
}

// Close disconnects.
func (l *Log) Close() { l.client.Close() }

// Save stores the state of a Processor that has taken every record before a position.
func (l *Log) Save(ctx context.Context, p *processor.Processor, at Position) error {
	return p.Checkpoint(at.TopicID, func(c processor.Checkpoint) error { return l.write(ctx, c, at) })
}

func (l *Log) write(ctx context.Context, c processor.Checkpoint, at Position) error {
	key := strconv.AppendInt(nil, int64(at.Partition), 10)
	var records []*kgo.Record
	for _, value := range split(header{Position: at, Nonce: c.Series, Index: c.Index}, c.Data) {
		records = append(records, &kgo.Record{Topic: schemas.TopicState, Partition: l.home(at.Partition), Key: key, Value: value})
	}
	if err := kafka.Produce(ctx, l.client, records...); err != nil {
		return fmt.Errorf("saving decoder state: %w", err)
	}
	return nil
}

// Restore brings a new Processor to the state before a position. It
// loads the newest checkpoint at or before it, and decodes forward from there.
//
// The state is exact unless retention has removed records that lie between the
// two. It then lacks only the templates, options and held data of those records.
func (l *Log) Restore(ctx context.Context, p *processor.Processor, at Position) (exact bool, err error) {
	from, err := l.load(ctx, p, at)
	if err != nil {
		return false, err
	}
	whole, err := l.decodeForward(ctx, p, from, at)
	return whole || from == at.Offset, err
}

// RestoreNear is like Restore, but decodes forward over a limited number of records.
// It suits a reader that must start soon, however old the last checkpoint is. Routers
// resend the templates that it skips.
func (l *Log) RestoreNear(ctx context.Context, p *processor.Processor, at Position, records int64) error {
	from, err := l.load(ctx, p, at)
	if err == nil {
		_, err = l.decodeForward(ctx, p, max(from, at.Offset-records), at)
	}
	return err
}

// Inherit saves the first checkpoint of a new log id. It builds the state in a new
// Processor from the checkpoints of the previous id, whose record at offset n now
// lies at n+shift. It reports whether that state is exact, as Restore does.
func (l *Log) Inherit(ctx context.Context, p *processor.Processor, at Position, previous [16]byte, shift int64) (exact bool, err error) {
	from, err := l.load(ctx, p, Position{previous, at.Partition, at.Offset - shift})
	if err != nil {
		return false, err
	}
	whole, err := l.decodeForward(ctx, p, from+shift, at)
	if err != nil {
		return false, err
	}
	return from > 0 && whole, l.Save(ctx, p, at)
}

// decodeForward has p learn from the records between an offset and a position. It
// reports whether Kafka still holds the first of them.
func (l *Log) decodeForward(ctx context.Context, p *processor.Processor, from int64, to Position) (whole bool, err error) {
	held, err := kafka.PartitionSpan(ctx, l.client, schemas.TopicFlows, to.Partition)
	if err != nil {
		return false, err
	}
	span := kafka.Span{Start: max(from, held.Start), End: min(to.Offset, held.End)}
	return from >= held.Start, l.cluster.Scan(ctx, schemas.TopicFlows, to.Partition, span, func(r *kgo.Record) error {
		p.Skip(r)
		return nil
	})
}

// RestoresFrom returns the offset of the first flow record that Restore would
// read for a position. Those before it can be deleted at no cost to a worker.
func (l *Log) RestoresFrom(ctx context.Context, at Position) (int64, error) {
	found, err := l.find(ctx, at)
	if err != nil || found == nil {
		return 0, err
	}
	return found.Offset, nil
}

// load gives p the newest readable checkpoint that is not past a position, and returns
// its offset, or 0. An older one leads to the same state, only more slowly. After
// each failure it steps back twice as far, since a run of them may be unreadable.
func (l *Log) load(ctx context.Context, p *processor.Processor, at Position) (int64, error) {
	p.DivideMemory(l.Flows.Partitions)
	for latest := at; ; {
		found, err := l.find(ctx, latest)
		if err != nil || found == nil {
			return 0, err
		}
		if err = p.Restore(found.series()); err == nil {
			return found.Offset, nil
		}
		l.log.Warn("skipping an unreadable checkpoint of decoder state, and trying an older one", "partition", at.Partition, "offset", found.Offset, "error", err)
		latest.Offset = found.Offset - 1 - (at.Offset - latest.Offset)
	}
}

func (l *Log) home(partition int32) int32 { return partition % l.state.Partitions }

// find reads ever longer tails of the log, since a worker wants one of the last
// checkpoints. It returns nil if there is none.
func (l *Log) find(ctx context.Context, at Position) (*checkpoint, error) {
	all, err := kafka.PartitionSpan(ctx, l.client, schemas.TopicState, l.home(at.Partition))
	if err != nil {
		return nil, err
	}
	for length := int64(8); ; length *= 8 {
		tail := kafka.Span{Start: max(all.Start, all.End-length), End: all.End}
		f := finder{want: at}
		err := l.cluster.Scan(ctx, schemas.TopicState, l.home(at.Partition), tail, func(r *kgo.Record) error {
			if h, chunk, err := parse(r.Value); err == nil {
				f.add(h, chunk)
			} else {
				l.logLimit.Do(func() {
					l.log.Warn("skipping an unreadable record", "topic", schemas.TopicState, "offset", r.Offset, "error", err)
				})
			}
			return nil
		})
		if err != nil || f.isDone() || tail == all {
			return f.best, err
		}
	}
}
