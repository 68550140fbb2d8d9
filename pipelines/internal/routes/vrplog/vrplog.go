// Package vrplog keeps the history of the RPKI's validated prefixes in the topic
// weir.rpki: for each source a snapshot, then its changes.
package vrplog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// Log is the topic, as far as it has been read. CatchUp and Follow must not run at the same
// time. The other methods are safe for concurrent use.
type Log struct {
	// OnTable, if set, is given each new Table.
	OnTable func(*rpki.Table)

	reader     statelog.Reader
	unreadable *telemetry.Counter
	state      atomic.Pointer[state]
	moved      notify.Signal

	// These belong to the goroutine that reads.
	history   *rpki.History
	joiner    joiner
	snapshots map[string][]snapshot
	next      int64
}

type snapshot struct {
	offset int64
	time   time.Time
}

// state never changes.
type state struct {
	table     *rpki.Table
	snapshots map[string][]snapshot // by source, oldest first
	next      int64
}

// New returns a Log that has read nothing. The client must consume nothing.
func New(cluster kafka.Cluster, client *kgo.Client, t *telemetry.Telemetry) *Log {
	l := &Log{unreadable: t.Dropped("rpki", "unreadable_record",
		"A record of "+schemas.TopicRPKI+" is damaged, or from a newer release. The log has the cause.")}
	l.reader = statelog.Reader{
		Topic: statelog.Topic{Kafka: cluster, Client: client, Log: t.Log, Name: schemas.TopicRPKI},
		Take:  l.take, Restart: l.restart, CaughtUp: l.publish,
	}
	l.restart()
	l.state.Store(&state{table: l.history.Table()})
	return l
}

func (l *Log) restart() {
	l.history, l.joiner, l.snapshots, l.next = &rpki.History{}, joiner{}, map[string][]snapshot{}, 0
}

func (l *Log) take(r *kgo.Record) {
	l.next = r.Offset + 1
	u, first, err := l.joiner.take(r)
	if u != nil && err == nil {
		if err = l.history.Apply(u); err == nil && u.Snapshot {
			l.snapshots[u.Source] = append(slices.Clip(l.snapshots[u.Source]), snapshot{first, u.Time})
		}
	}
	// ErrOtherBase is no fault: either the change's snapshot has been trimmed, or the change lost
	// a race with another writer and will be written again.
	if err != nil && !errors.Is(err, rpki.ErrOtherBase) {
		l.unreadable.Add(1)
		l.reader.Log.Warn("skipping a record of "+schemas.TopicRPKI, "offset", r.Offset, "error", err)
	}
}

func (l *Log) publish() {
	st := &state{table: l.history.Table(), snapshots: maps.Clone(l.snapshots), next: l.next}
	if l.state.Store(st); l.OnTable != nil {
		l.OnTable(st.table)
	}
	l.moved.Fire()
}

// Table returns what has been read.
func (l *Log) Table() *rpki.Table { return l.state.Load().table }

// Moved returns a channel that closes when more has been read.
func (l *Log) Moved() <-chan struct{} { return l.moved.Next() }

// Create makes the topic, unless it exists.
func (l *Log) Create(ctx context.Context) error { return l.reader.Create(ctx) }

// CatchUp reads what the topic holds now. One that does not exist is empty.
func (l *Log) CatchUp(ctx context.Context) error {
	if err := l.reader.CatchUp(ctx); err != nil {
		return fmt.Errorf("reading %s: %w", schemas.TopicRPKI, err)
	}
	return nil
}

// Follow reads the topic until ctx ends. It lets go of the history that is older than keep says.
func (l *Log) Follow(ctx context.Context, keep func() time.Duration) {
	l.reader.CaughtUp = func() {
		l.history.Forget(time.Now().Add(-keep()))
		l.publish()
	}
	l.reader.Follow(ctx)
}

// Write appends an update, and returns once Follow has read it.
func (l *Log) Write(ctx context.Context, u *rpki.Update) error {
	chunks := records(u)
	if err := l.reader.Client.ProduceSync(ctx, chunks...).FirstErr(); err != nil {
		return fmt.Errorf("writing to %s: %w", schemas.TopicRPKI, kafka.Denied(err, "Write", schemas.TopicRPKI))
	}
	for last := chunks[len(chunks)-1].Offset; ; {
		moved := l.Moved()
		if l.state.Load().next > last {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// LastSnapshot returns the time of a source's last snapshot, or zero.
func (l *Log) LastSnapshot(source string) time.Time {
	if all := l.state.Load().snapshots[source]; len(all) > 0 {
		return all[len(all)-1].time
	}
	return time.Time{}
}

// Trim deletes the records that are only needed for times before the horizon.
func (l *Log) Trim(ctx context.Context, horizon time.Time) error {
	st := l.state.Load()
	cut := st.next - 1 // an emptied partition may restart at offset 0
	for source, all := range st.snapshots {
		if st.table.Source(source).Expires.Before(horizon) {
			continue
		}
		for len(all) > 1 && !all[1].time.After(horizon) {
			all = all[1:]
		}
		cut = min(cut, all[0].offset)
	}
	span, err := l.reader.Span(ctx)
	if err != nil || cut <= span.Start {
		return err
	}
	return kafka.DeleteBefore(ctx, l.reader.Client, schemas.TopicRPKI, 0, cut)
}

// readTimeout is how long a question waits for the topic.
const readTimeout = 10 * time.Second

// OnDemand reads the topic whenever it is asked, for commands and the console. Its zero value is ready to use.
type OnDemand struct {
	mu  sync.Mutex
	log *Log
}

// Read returns all that the topic holds now.
func (d *OnDemand) Read(ctx context.Context, cluster kafka.Cluster, t *telemetry.Telemetry) (*rpki.Table, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	client, err := cluster.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.log == nil {
		d.log = New(cluster, client, t)
	}
	d.log.reader.Client = client
	if err := d.log.CatchUp(ctx); err != nil {
		return nil, err
	}
	return d.log.Table(), nil
}
