package stage

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
)

type reloader struct {
	env     *Env
	hangups chan os.Signal
	file    *filewatch.Watch
	problem atomic.Pointer[status.Problem]
	refused prometheus.Gauge
}

// StartReload is the stage that reads the config again at SIGHUP, or when its
// file changes. List it first, so that an early SIGHUP does not end the process.
func StartReload(_ context.Context, env *Env) (Runner, error) {
	r := &reloader{
		env:     env,
		hangups: make(chan os.Signal, 1),
		file:    filewatch.New(env.Live.File()),
		refused: promauto.With(env.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "weir_config_refused",
			Help: "1 while the config has a mistake, so that an older one is in force.",
		}),
	}
	signal.Notify(r.hangups, syscall.SIGHUP)
	env.Status.Add(func(report *status.Report) {
		if p := r.problem.Load(); p != nil {
			report.Problems = append(report.Problems, status.Problem{
				Subject: "config of " + env.Node, What: p.What, Advice: p.Advice,
			})
		}
	})
	return r, nil
}

func (r *reloader) Run(ctx context.Context) error {
	defer signal.Stop(r.hangups)
	ticker := time.NewTicker(filewatch.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.hangups:
			r.reload()
		case <-ticker.C:
			if r.file.Changed() {
				r.reload()
			}
		}
	}
}

func (r *reloader) reload() {
	if info, err := os.Stat(r.env.Live.File()); err == nil && !info.Mode().IsRegular() {
		r.env.Log.Warn("the config came from a pipe, so it cannot be read again")
		return
	}
	needRestart, err := r.env.Live.Reload()
	r.refused.Set(0)
	switch {
	case err != nil:
		cause := strings.ReplaceAll(err.Error(), "\n", "; ")
		r.refused.Set(1)
		r.env.Log.Error("the new config was refused, and the old one stays", "error", cause)
		r.problem.Store(&status.Problem{
			What:   "The new config was refused, and the old one stays: " + cause,
			Advice: "Correct it, then save the file or send SIGHUP. `weir config check` tests it.",
		})
	case len(needRestart) > 0:
		keys := strings.Join(needRestart, ", ")
		r.env.Log.Warn("reloaded the config, but some keys need a restart", "keys", keys)
		r.problem.Store(&status.Problem{
			What:   "These keys have changed, but keep their old values: " + keys,
			Advice: "Restart the process.",
		})
	default:
		r.env.Log.Info("reloaded the config")
		r.problem.Store(nil)
	}
}
