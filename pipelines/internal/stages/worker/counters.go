package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/schemas"
)

const (
	// countersInterval is how often counters and health are stored between checkpoints.
	countersInterval = 10 * time.Second
	// maxPendingRows is how many readings and rows may wait, before the partition waits with them.
	maxPendingRows = 50_000
)

// counterLog stores a partition's interface counters and its exporters' health.
//
// They need no declared range, because a row that is stored twice replaces itself. All
// rows are stored before each checkpoint of the decoder, and the next owner reads the log
// again from there. It loads the stored series and rows, and skips what they already include.
type counterLog struct {
	*consumer
	readings []keyedReading // that the tracker has yet to take
	tracker  counters.Tracker
	health   counters.HealthLog
	enricher *enrich.Enricher
	storedAt time.Time
	lost     bool // some rows were discarded, so no checkpoint may be saved after them
}

type keyedReading struct {
	counters.Key
	schemas.CounterReading
}

// openCounters must come before the processor reads any record.
func (c *consumer) openCounters(ctx context.Context) error {
	if c.store == nil {
		return nil
	}
	l := &counterLog{consumer: c, enricher: c.metadata.NewQuietEnricher()}
	c.counterLog = l
	c.processor.OnCounters = func(r *schemas.CounterReport) {
		for _, reading := range r.Readings {
			l.readings = append(l.readings, keyedReading{counters.Key{Exporter: r.Exporter, Source: r.Source, Origin: r.Origin, Index: reading.Index}, reading})
		}
		l.limitMemory(ctx)
	}
	c.processor.OnReceipt = func(r *schemas.Receipt, offset int64) {
		l.health.Add(r, offset)
		l.limitMemory(ctx)
	}
	c.processor.OnRejected = l.health.Reject
	since := time.Now().Add(-max(c.env.Config.Kafka.Retention, 7*24*time.Hour))
	if err := c.store.LoadHealth(c.finishing, c.number, since, &l.health); err != nil {
		return insertError{err}
	}
	return nil
}

// limitMemory holds the partition up until the pending rows are stored, if there are too many.
func (l *counterLog) limitMemory(ctx context.Context) {
	if len(l.readings)+l.tracker.Pending()+len(l.health.Rows()) < maxPendingRows {
		return
	}
	if l.lost || l.retry(func() error { return l.write(ctx) }) != nil { // the partition is finishing
		l.lost, l.readings = true, nil
		l.tracker.RowsStored()
		l.health.RowsStored()
	}
}

// storeDue stores the rows that have waited long enough, and keeps them if that fails. Health
// changes with every datagram, so in a busy partition it is stored only with counters or a checkpoint.
func (l *counterLog) storeDue(ctx context.Context, idle bool) {
	if l != nil && !l.lost && time.Since(l.storedAt) >= countersInterval && (idle || len(l.readings)+l.tracker.Pending() > 0) {
		if err := l.write(ctx); err != nil && ctx.Err() == nil {
			l.env.Log.Warn("cannot store interface counters and exporter health; trying again later", "partition", l.number, "error", err)
		}
	}
}

// flush stores all that the records so far have given, so that a checkpoint may pass them.
func (l *counterLog) flush(ctx context.Context) error {
	if l == nil {
		return nil
	} else if l.lost {
		return errors.New("some counters could not be stored")
	}
	err := l.write(ctx)
	if err == nil {
		err = l.store.SaveSeries(ctx, l.number, l.tracker.Unsaved())
	}
	if err == nil {
		l.tracker.Saved(time.Now())
	}
	return err
}

func (l *counterLog) write(ctx context.Context) error {
	if len(l.readings)+l.tracker.Pending()+len(l.health.Rows()) == 0 {
		return nil
	}
	l.storedAt = time.Now()
	if err := l.store.SaveHealth(ctx, l.number, l.health.Rows()); err != nil {
		return insertError{err}
	}
	l.health.RowsStored()
	err := l.track(ctx)
	if err == nil {
		err = l.store.SaveCounters(ctx, l.number, l.tracker.Rows(), l.describer())
	}
	if err != nil {
		return insertError{err}
	}
	l.tracker.RowsStored()
	return nil
}

// track gives the tracker the readings, after the stored series of the exporters that are new to it.
func (l *counterLog) track(ctx context.Context) error {
	unfollowed, oldest := map[schemas.ExporterID]bool{}, schemas.At(time.Now())
	for i := range l.readings {
		if r := &l.readings[i]; !l.tracker.Follows(r.Exporter) {
			unfollowed[r.Exporter], oldest = true, min(oldest, r.Time)
		}
	}
	if len(unfollowed) > 0 {
		if err := l.store.LoadSeries(ctx, l.number, unfollowed, oldest.Time().Add(-counters.MaxInterval*time.Second), &l.tracker); err != nil {
			return err
		}
	}
	now := time.Now()
	for i := range l.readings {
		switch gap := l.tracker.Add(l.readings[i].Key, &l.readings[i].CounterReading, now); gap {
		case "":
		case counters.Ambiguous:
			l.env.Dropped("counters", "ambiguous_wrap",
				"A port has only 32-bit counters, which may have wrapped twice between polls. Shorten enrich.snmp.counter_interval, or let Weir read ifXTable.").Add(1)
		case counters.OverLimit:
			l.env.Dropped("counters", "interface_limit", "A partition's exporters have counters for too many interfaces. Raise kafka.partitions, or set collect.allow.").Add(1)
		default:
			l.metrics.counterGaps.WithLabelValues(string(gap)).Inc()
		}
	}
	l.metrics.readings.Add(float64(len(l.readings)))
	l.readings = nil
	return nil
}

func (l *counterLog) describer() func(*counters.Row) (string, schemas.Interface) {
	reported := map[schemas.ExporterID]*schemas.ExporterInfo{}
	for _, e := range l.processor.Exporters() {
		reported[schemas.ExporterID{Site: e.Site, Addr: e.Addr}] = &schemas.ExporterInfo{Name: e.Name}
	}
	flows := make([]schemas.Flow, 1)
	return func(r *counters.Row) (string, schemas.Interface) {
		f := &flows[0]
		*f = schemas.Flow{}
		f.Site, f.Exporter, f.ExporterInfo, f.InIf = r.Exporter.Site, r.Exporter.Addr, reported[r.Exporter], r.Index
		if r.Source == schemas.CountersSFlow && r.Name != "" { // as its flows have it
			f.InInterface = &schemas.Interface{Name: r.Name, Speed: r.Speed}
		}
		l.enricher.Before(flows)
		port := *cmp.Or(f.InInterface, &schemas.Interface{})
		port.Name, port.Speed = cmp.Or(port.Name, r.Name), cmp.Or(port.Speed, r.Speed)
		return f.ExporterInfo.Name, port
	}
}
