package stage

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

type reloader struct {
	env      *Env
	hangups  chan os.Signal
	file     *filewatch.Watch
	problems status.Problems
	refused  prometheus.Gauge
}

// StartReload is the stage that reads the config again at SIGHUP, or when its
// file changes. List it first, so that an early SIGHUP does not end the process.
func StartReload(_ context.Context, env *Env) (Runner, error) {
	r := &reloader{
		env:     env,
		hangups: make(chan os.Signal, 1),
		file:    filewatch.New(env.Live.File()),
		refused: env.NewGauge("weir_config_refused", "1 while the config has a mistake, so that an older one is in force."),
	}
	signal.Notify(r.hangups, syscall.SIGHUP)
	env.Status.Add(r.problems.Report)
	return r, nil
}

func (r *reloader) Run(ctx context.Context) error {
	defer signal.Stop(r.hangups)
	ticks := time.Tick(filewatch.Interval)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.hangups:
			r.reload()
		case <-ticks:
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
	r.refused.Set(telemetry.OneIf(err != nil))
	subject := "config of " + r.env.Node
	switch {
	case err != nil:
		cause := strings.ReplaceAll(err.Error(), "\n", "; ")
		r.env.Log.Error("the new config was refused, and the old one stays", "error", cause)
		r.problems.Set(subject, status.Problem{
			Subject: subject,
			What:    "The new config was refused, and the old one stays: " + cause,
			Advice:  "Correct it, then save the file or send SIGHUP. `weir config check` tests it.",
		})
	case len(needRestart) > 0:
		keys := strings.Join(needRestart, ", ")
		r.env.Log.Warn("reloaded the config, but some keys need a restart", "keys", keys)
		r.problems.Set(subject, status.Problem{
			Subject: subject,
			What:    "These keys have changed, but keep their old values: " + keys,
			Advice:  "Restart the process.",
		})
	default:
		r.env.Log.Info("reloaded the config")
		r.problems.Set(subject)
	}
}
