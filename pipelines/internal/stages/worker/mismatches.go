package worker

import (
	"context"
	"net/netip"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/reconcile"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	mismatchInterval = 30 * time.Second
	// minCompared keeps a verdict out of the status while an exporter's first long flows are still to come.
	minCompared = 2 * time.Minute
)

// watchMismatches reports where the last hour's flows differ from the counters, until ctx
// ends. The owner of partition 0 does so for all exporters.
func (w *worker) watchMismatches(ctx context.Context) error {
	engine := &query.Engine{Database: w.store, Columns: w.store.Columns(), Oldest: w.store.Oldest, Timeout: time.Minute}
	logLimit := retry.Occasionally()
	for pause := mismatchInterval / 3; retry.Sleep(ctx, pause); {
		w.mu.Lock()
		responsible := w.owned[0] != nil
		w.mu.Unlock()
		answer, now := &query.Interfaces{}, time.Now()
		var err error
		if responsible {
			question := query.InterfacesQuestion{Period: query.Period{From: now.Add(-time.Hour).Unix(), To: now.Unix()}, Counted: true}
			limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
			answer, err = engine.Interfaces(limited, question, now)
			cancel()
		}
		// On a large network it pauses for longer, and so keeps ClickHouse busy for little of the time.
		pause = min(max(mismatchInterval, 30*time.Since(now)), 5*time.Minute)
		if err == nil {
			w.publishMismatches(answer.Mismatches)
		} else if ctx.Err() == nil {
			logLimit.Do(func() { w.env.Log.Warn("cannot compare flows with counters", "error", err) })
		}
	}
	return ctx.Err()
}

func (w *worker) publishMismatches(mismatches []query.Mismatch) {
	var problems []status.Problem
	directions := map[reconcile.Verdict]int{}
	for _, m := range mismatches {
		if m.ComparedSeconds > 0 && m.ComparedSeconds < int64(minCompared.Seconds()) {
			continue
		}
		addr, _ := netip.ParseAddr(m.Exporter) // the engine wrote it
		problems = append(problems, status.Problem{
			Subject: metadata.ExporterSubject(schemas.ExporterID{Site: m.Site, Addr: addr}), What: m.What, Advice: m.Advice + " `weir interfaces` has the figures.",
		})
		directions[m.Cause] += m.Directions
	}
	for _, cause := range reconcile.Causes {
		w.metrics.mismatches.WithLabelValues(string(cause)).Set(float64(directions[cause]))
	}
	w.problems.Set("reconcile", problems...)
}
