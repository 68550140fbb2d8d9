// Package telemetry holds the ways in which a process tells what it is doing:
// its log, metrics, drop counters, status report and readiness.
package telemetry

import (
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
)

// Telemetry is shared by all components of a process.
type Telemetry struct {
	Log     *slog.Logger
	Metrics *prometheus.Registry
	Status  *status.Board
	Ready   *Readiness

	drops sync.Map // status.Drop without a count, to *Counter
}

// New returns a Telemetry that has no metrics yet.
func New(log *slog.Logger) *Telemetry {
	t := &Telemetry{Log: log, Metrics: prometheus.NewRegistry(), Status: &status.Board{}, Ready: &Readiness{}}
	t.Status.Add(t.reportDrops)
	return t
}

// Discard returns a Telemetry that logs nothing.
func Discard() *Telemetry { return New(slog.New(slog.DiscardHandler)) }
