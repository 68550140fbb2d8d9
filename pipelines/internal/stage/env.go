// Package stage holds what every stage of a process shares: settings, logs,
// metrics, readiness and the HTTP listener.
package stage

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"

	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/sockets"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// Env is one process's surroundings.
type Env struct {
	*telemetry.Telemetry

	Role    string // the command, such as "collect" or "up"; only a label, since Runs says what it does
	Runs    Runs
	Node    string         // this process's name in status reports and in Kafka
	Config  *config.Config // the settings at start
	Live    *config.Live   // the settings now, for those that can change
	Kafka   kafka.Cluster
	Stderr  io.Writer // for progress bars
	Mux     *http.ServeMux
	Monitor access.Monitor // guards what is on Mux besides the console and the probes
	Sockets *sockets.Set   // what the process listens on
	Control *Control

	tls *tls.Config // the HTTP listener's, or nil
}

// Runs says what runs in a process, for a stage that depends on its neighbours.
type Runs struct {
	Worker   bool // it takes partitions
	Registry bool // it serves a registry
	Kafka    bool // it is a client of Kafka, unlike a relay that only forwards
	Broker   bool // it runs the embedded Kafka, which stops with it

	OpenEngines bool // its embedded engines stand in for servers in a test, and need no secret
}

// NewEnv makes the surroundings of a process that logs to stderr.
func NewEnv(role string, live *config.Live, stderr io.Writer) *Env {
	host, _ := os.Hostname() // without one, the name is only less telling
	e := &Env{
		Role:      role,
		Node:      fmt.Sprintf("%s-%s-%d", host, role, os.Getpid()),
		Control:   &Control{},
		Config:    live.Current(),
		Live:      live,
		Telemetry: telemetry.New(newLogger(live.Current().Log, stderr)),
		Stderr:    stderr,
		Mux:       http.NewServeMux(),
	}
	e.Kafka = kafka.Cluster{Config: &e.Config.Kafka, ClientID: e.Node, Secret: e.Config.EngineSecret}
	e.Monitor = access.NewMonitor(e.Config.Access(), string(e.Config.HTTP.MetricsToken))
	e.Sockets = sockets.New(e.Log, identity(role, e.Config))
	e.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return e
}

// identity is what a process must share with one that it replaces, so that an
// unrelated Weir is told that the ports are in use.
func identity(role string, c *config.Config) string {
	return fmt.Sprintf("%q %q %q %q", role, c.Site, slices.Sorted(slices.Values(c.Kafka.Seeds())), c.Collect.FlowListen[:min(1, len(c.Collect.FlowListen))])
}

func newLogger(c config.Log, w io.Writer) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}
	opts := &slog.HandlerOptions{Level: levels[c.Level]}
	if c.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}
