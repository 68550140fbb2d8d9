// Package vrpfeed gives a worker the RPKI's validated prefixes. Every worker follows
// weir.rpki. The one that holds its partition in a consumer group also reads the
// caches and files, and writes what they say to it.
package vrpfeed

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/vrplog"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const (
	// updateDelay is the least time between writing an update and its coming into force. Every
	// worker has read it by then, so no flow waits, and a replay gives the same states.
	updateDelay = time.Second
	// firstWait is the longest that a starting worker holds flows back for a source's first set.
	firstWait = 15 * time.Second
	// minHistory is kept even where the flows in Kafka need less, for `weir route --at`.
	minHistory   = 7 * 24 * time.Hour
	writeTimeout = 30 * time.Second
	trimInterval = time.Hour
)

// started is the process's start, which is before any flow that its collector has received.
var started = time.Now()

// Feed keeps one worker's VRPs up to date.
type Feed struct {
	config    *config.Config
	kafka     kafka.Cluster
	telemetry *telemetry.Telemetry
	client    *kgo.Client
	log       *vrplog.Log
	refused   *telemetry.Counter
	keep      atomic.Int64 // a time.Duration

	ready    chan struct{}
	failures sync.Map // by source, an error or nil, while this worker reads it
	tried    notify.Signal
}

// Open reads the topic, and hands use each Table from then on. With no sources
// configured, the Feed does nothing.
func Open(ctx context.Context, c *config.Config, cluster kafka.Cluster, t *telemetry.Telemetry, use func(*rpki.Table)) (f *Feed, err error) {
	f = &Feed{config: c, kafka: cluster, telemetry: t, ready: make(chan struct{})}
	if len(f.sources()) == 0 {
		close(f.ready)
		return f, nil
	}
	if f.client, err = cluster.NewClient(ctx); err != nil {
		return nil, err
	}
	f.log = vrplog.New(cluster, f.client, t)
	f.log.OnTable = use
	if err = f.log.Create(ctx); err == nil {
		err = f.log.CatchUp(ctx)
	}
	if err != nil {
		f.client.Close()
		return nil, err
	}
	f.refused = t.Dropped("rpki", "refused_set", "A cache or file gave a set that is empty or looks cut off, so its last one stays. Look at that validator.")
	f.learnRetention(ctx)
	t.Status.Add(f.report)
	f.registerMetrics()
	return f, nil
}

func (f *Feed) sources() []string {
	return slices.Concat(f.config.Enrich.RPKI.Servers, f.config.Enrich.RPKI.Files)
}

// learnRetention makes the history reach past every flow that can be replayed.
func (f *Feed) learnRetention(ctx context.Context) {
	flows, err := kafka.Retention(ctx, f.client, schemas.TopicFlows)
	if err != nil {
		flows = f.config.Kafka.Retention
	}
	const margin = 2 * 24 * time.Hour // Kafka deletes whole segments
	f.keep.Store(int64(max(min(flows, kafka.Forever-margin)+margin, minHistory)))
}

func (f *Feed) history() time.Duration { return time.Duration(f.keep.Load()) }

// Ready closes once each source has a set in force or has failed, or after firstWait.
func (f *Feed) Ready() <-chan struct{} { return f.ready }

// Run works until ctx ends.
func (f *Feed) Run(ctx context.Context) error {
	if f.log == nil {
		return nil
	}
	defer f.client.Close()
	ctx, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stop()
	helpers.Go(func() { f.log.Follow(ctx, f.history) })
	helpers.Go(func() { f.awaitFirstSets(ctx) })
	helpers.Go(func() {
		for retry.Sleep(ctx, trimInterval) {
			f.learnRetention(ctx)
		}
	})
	return group.Run(ctx, f.kafka, f.telemetry.Log, group.Group{
		Name: f.config.Worker.Group + ".rpki", Topic: schemas.TopicRPKI, Session: f.config.Worker.SessionTimeout, Level: slog.LevelDebug, Work: f.readSources,
	})
}

func (f *Feed) awaitFirstSets(ctx context.Context) {
	defer close(f.ready)
	ctx, cancel := context.WithTimeout(ctx, firstWait)
	defer cancel()
	for ctx.Err() == nil {
		moved, tried := f.log.Moved(), f.tried.Next()
		if !slices.ContainsFunc(f.sources(), func(name string) bool {
			_, heard := f.failures.Load(name)
			return !heard && !f.log.Table().Source(name).Expires.After(time.Now())
		}) {
			return
		}
		select {
		case <-moved:
		case <-tried:
		case <-ctx.Done():
		}
	}
}

// readSources reads the caches and files for as long as this worker holds the topic's partition.
func (f *Feed) readSources(_ context.Context, a group.Assignment) {
	if a.Partition != 0 {
		return
	}
	ctx, c := a.Finishing, &f.config.Enrich.RPKI
	defer f.failures.Clear()
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, address := range c.Servers {
		readers.Go(func() { followCache(ctx, address, f.reporter(ctx, address)) })
	}
	for _, path := range c.Files {
		readers.Go(func() { followFile(ctx, path, c.MaxFileAge, f.reporter(ctx, path)) })
	}
	for running := true; running; running = retry.Sleep(ctx, trimInterval) {
		if err := f.removeOldData(ctx); err != nil && ctx.Err() == nil {
			f.telemetry.Log.Warn("cannot remove old data from "+schemas.TopicRPKI, "error", err)
		}
	}
}

// removeOldData ends the sources that are no longer configured, and trims the topic.
func (f *Feed) removeOldData(ctx context.Context) error {
	for _, s := range f.log.Table().Sources() {
		if end := nextUpdateTime(); !slices.Contains(f.sources(), s.Name) && s.Expires.After(end) {
			if err := f.log.Write(ctx, rpki.Snapshot(s.Name, nil, end, end)); err != nil {
				return err
			}
		}
	}
	return f.log.Trim(ctx, time.Now().Add(-f.history()))
}

func nextUpdateTime() time.Time {
	return time.Now().Add(updateDelay + time.Second).Truncate(time.Second)
}

func (f *Feed) reporter(ctx context.Context, source string) reportFunc {
	return func(set rpki.Set, expires time.Time, err error) {
		if err == nil {
			err = f.check(source, set)
		}
		if errors.Is(err, rpki.ErrEmpty) || errors.Is(err, rpki.ErrCutOff) {
			f.refused.Add(1)
		}
		if err == nil && retry.Logging(f.telemetry.Log, "store the RPKI's data").Do(ctx, func() error { return f.write(ctx, source, set, expires) }) != nil {
			return // ctx has ended
		}
		before, heard := f.failures.Swap(source, err)
		switch last, _ := before.(error); {
		case err != nil && (last == nil || last.Error() != err.Error()):
			f.telemetry.Log.Warn("no new RPKI data", "source", source, "error", err)
		case err == nil && (last != nil || !heard):
			f.telemetry.Log.Info("loaded RPKI data", "source", source, "vrps", len(set))
		}
		f.tried.Fire()
	}
}

func (f *Feed) check(source string, set rpki.Set) error {
	if last := f.log.Table().Source(source); last.Expires.After(time.Now()) {
		return rpki.CheckNext(last.VRPs, set)
	}
	return rpki.CheckNext(0, set)
}

// write appends the update that makes the topic hold a source's new set.
func (f *Feed) write(ctx context.Context, source string, set rpki.Set, expires time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	table := f.log.Table()
	last, old := table.Source(source), table.Latest(source)
	if slices.Equal(old, set) && last.Expires.Unix() == expires.Unix() {
		return nil
	}
	u := rpki.Snapshot(source, set, time.Time{}, expires)
	if time.Since(f.log.LastSnapshot(source)) < f.history() && last.Expires.After(time.Now()) {
		u = rpki.Change(source, old, set, time.Time{}, expires)
	}
	u.Time = nextUpdateTime()
	select {
	case <-f.ready:
	default:
		if !last.Expires.After(started) { // the flows since then have waited for it
			u.Time = started
		}
	}
	if err := f.log.Write(ctx, u); err != nil {
		return err
	}
	if !slices.Equal(f.log.Table().Latest(source), set) {
		return errors.New("another worker wrote to " + schemas.TopicRPKI + " at the same time")
	}
	return nil
}
