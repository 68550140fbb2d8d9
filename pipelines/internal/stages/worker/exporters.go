package worker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// knownInterval is how soon a worker learns that an exporter has been forgotten.
const knownInterval = 10 * time.Second

type knownExporters map[schemas.ExporterID]clickhouse.KnownExporter

// forgotten returns when `weir status forget` last retired each exporter.
func (k knownExporters) forgotten() map[schemas.ExporterID]time.Time {
	at := map[schemas.ExporterID]time.Time{}
	for id, e := range k {
		if e.Forgotten.After(e.LastSeen) {
			at[id] = e.Forgotten
		}
	}
	return at
}

// watchKnown follows what exporter_health remembers, until ctx ends. It reads all of it once, and then the last day.
func (w *worker) watchKnown(ctx context.Context) error {
	known := knownExporters{}
	var since time.Time
	logLimit := retry.Occasionally()
	for running := true; running; running = retry.Sleep(ctx, knownInterval) {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		list, err := w.store.KnownExporters(limited, since)
		if cancel(); err != nil {
			if ctx.Err() == nil {
				logLimit.Do(func() { w.env.Log.Warn("cannot read which exporters are known", "error", err) })
			}
			continue
		}
		known, since = maps.Clone(known), time.Now().Add(-25*time.Hour)
		for _, e := range list {
			old := known[e.ID()]
			forgotten := slices.MaxFunc([]time.Time{old.Forgotten, e.Forgotten}, time.Time.Compare)
			if old.Live && !e.Live { // the day holds only an import, or that it was forgotten
				e = old
			}
			e.HadFlows, e.Forgotten = e.HadFlows || old.HadFlows, forgotten
			known[e.ID()] = e
		}
		w.known.Store(new(known))
		w.routes.SetForgotten(known.forgotten())
	}
	return ctx.Err()
}

// ownExporter is an exporter of an owned partition.
type ownExporter struct {
	status.Exporter
	partition  int32
	remembered bool   // a collector has had flows from it, so its silence matters
	missed     uint64 // since this worker took the partition
}

func (e *ownExporter) id() schemas.ExporterID { return schemas.ExporterID{Site: e.Site, Addr: e.Addr} }

// ownExporters lists the exporters that the decoders have heard, and those that
// exporter_health remembers from earlier. It leaves out the forgotten ones.
func (w *worker) ownExporters() (list []ownExporter) {
	var known knownExporters
	if loaded := w.known.Load(); loaded != nil {
		known = *loaded
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	heard := map[schemas.ExporterID]bool{}
	for _, n := range slices.Sorted(maps.Keys(w.owned)) {
		if exporters := w.owned[n].exporters.Load(); exporters != nil {
			for _, e := range *exporters {
				own := ownExporter{Exporter: e, partition: n, missed: e.Missed}
				if !e.Imported || !known[own.id()].HadFlows { // an import says nothing of a router that has been live
					list, heard[own.id()] = append(list, own), true
				}
			}
		}
	}
	for id, k := range known {
		if k.HadFlows && !heard[id] && w.owned[k.Partition] != nil {
			list = append(list, ownExporter{partition: k.Partition, Exporter: status.Exporter{
				Site: id.Site, Addr: id.Addr, Protocol: k.Protocol, LastSeen: k.LastSeen, SamplingRate: k.SamplingRate, SamplingSource: k.SamplingSource,
			}})
		}
	}
	for i := range list {
		e := &list[i]
		if k := known[e.id()]; k.HadFlows && k.Partition == e.partition {
			e.remembered, e.Missed, e.DroppedSamples = true, max(e.Missed, k.Missed), max(e.DroppedSamples, k.DroppedSamples)
		}
	}
	return slices.DeleteFunc(list, func(e ownExporter) bool { return !e.LastSeen.Truncate(time.Millisecond).After(known[e.id()].Forgotten) })
}
