package worker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// stallThreshold keeps the brief failures of a rebalance out of the status.
const stallThreshold = 2 * time.Second

func (p *partition) lastingStall() *retry.Stall {
	if t := p.retrier.Stall(); t != nil && (time.Since(t.Since) > stallThreshold || clickhouse.Permanent(t.Err)) {
		return t
	}
	return nil
}

func (w *worker) report(r *status.Report) {
	for _, e := range w.ownExporters() {
		r.Exporters = append(r.Exporters, e.Exporter)
	}
	w.problems.Report(r)
	w.mu.Lock()
	defer w.mu.Unlock()
	var all gaps.List
	for _, n := range slices.Sorted(maps.Keys(w.owned)) {
		p := w.owned[n]
		if gap := p.repairable.Load(); gap != nil {
			all.Add(*gap)
		}
		if t := p.lastingStall(); t != nil {
			r.Problems = append(r.Problems, problem(n, t))
		}
	}
	if gap, found := all.Repairable(); found {
		r.AddProblem("early flows",
			"Some flows were stored before their exporter's first poll or their router's first table arrived, so they lack names, providers or routes.",
			"The poll or table has now arrived. To repair them, run `"+gap.Command()+"`.")
	}
}

func problem(partition int32, t *retry.Stall) status.Problem {
	p := status.Problem{Subject: fmt.Sprintf("partition %d", partition)}
	since := t.Since.UTC().Format(time.RFC3339)
	_, inserting := errors.AsType[insertError](t.Err)
	unrecognized, stopped := errors.AsType[*exactlyonce.UnrecognizedError](t.Err)
	switch {
	case stopped:
		p.What = fmt.Sprintf("Stopped since %s: it is unclear which of its records are stored: %s.", since, unrecognized.Reason)
		p.Advice = unrecognized.Advice()
	case clickhouse.Permanent(t.Err):
		p.What = fmt.Sprintf("Stopped since %s: ClickHouse refuses its batch: %v", since, t.Err)
		p.Advice = "Remove the cause in ClickHouse, or run `weir migrate`. Kafka keeps the flows, and the worker then continues by itself."
	case inserting || errors.Is(t.Err, exactlyonce.ErrLedger):
		p.What = fmt.Sprintf("Waiting for ClickHouse since %s: %v", since, t.Err)
		p.Advice = "Bring ClickHouse back within kafka.retention, and nothing is lost."
	default:
		p.What = fmt.Sprintf("Waiting since %s: %v", since, t.Err)
		p.Advice = "Check Kafka and ClickHouse. The worker keeps trying."
	}
	return p
}
