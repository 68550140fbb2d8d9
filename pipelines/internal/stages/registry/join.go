package registry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/registry"
)

const (
	// slotWait is how long a starting worker waits for its slot. After that it
	// joins its group without one, and again with one when the registry answers.
	slotWait = 5 * time.Second
	// Kafka waits this much longer than a lease, so that the registry acts first.
	sessionTimeoutMargin = 10 * time.Second
	maxSessionTimeout    = 30 * time.Minute // the default of group.max.session.timeout.ms
)

// node passes the registry's decisions to one process.
type node struct {
	env      *stage.Env
	client   *registry.Client
	answered chan struct{} // closed at the first standing
	logLimit *rate.Sometimes

	mu       sync.Mutex
	standing *registry.Standing
	lost     error // why there is no contact now
	refused  error // why the newest pushed settings are not in force
}

// Join registers the process, if there is a registry, and keeps it registered.
// List it before the worker. Only a name that is in use stops the process.
func Join(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	if !Available(env) {
		return nil, nil
	}
	client, err := registryclient.Dial(&env.Config.Registry)
	if err != nil {
		return nil, err
	}
	n := &node{env: env, client: client, answered: make(chan struct{}), logLimit: retry.Occasionally()}
	env.Status.Add(n.report)
	env.NewGaugeFunc("weir_registry_joined", "1 if this process is in contact with the registry.", func() float64 { return telemetry.OneIf(n.joined() != nil) })

	joining, stop := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() {
		ended <- registryclient.Explain(client.Join(joining, registry.Member{
			Registration: registration(env), OnSettings: n.onSettings, OnError: n.onError,
			OnStanding: func(s registry.Standing) {
				// A worker that starts drained never joins its group, so it cannot leave it. Without this
				// eviction, the partitions of the previous process would stay with the slot.
				if first := n.onStanding(s); first && s.Drained && env.Runs.Worker {
					evictDrained(joining, env, s.Node)
				}
			},
		}))
	}()
	if env.Runs.Worker {
		select {
		case err := <-ended:
			stop()
			_ = client.Close()
			return nil, err
		case <-n.answered:
		case <-ctx.Done():
		case <-time.After(slotWait):
			env.Log.Warn("starting without a slot, until the registry answers")
		}
	}
	return stage.RunFunc(func(ctx context.Context) error {
		defer client.Close()
		defer stop()
		context.AfterFunc(ctx, stop)
		if err := <-ended; err != nil {
			return err
		}
		n.leave(context.WithoutCancel(ctx))
		return nil
	}), nil
}

// Available reports whether this process has a registry to call.
func Available(env *stage.Env) bool {
	return env.Runs.Registry || len(env.Config.Registry.Addresses) > 0
}

// isStandalone reports whether this process runs both its broker and its registry. No other
// process can have its role then, so its name can leave out the host name, which changes at
// each start of a container.
func isStandalone(env *stage.Env) bool {
	return env.Runs.Broker && len(env.Config.Registry.Addresses) == 0
}

func registration(env *stage.Env) registry.Registration {
	host, _ := os.Hostname() // without one, the name is only less descriptive
	name := host + "-" + env.Role
	if isStandalone(env) {
		name = env.Role
	}
	r := registry.Registration{
		Name: cmp.Or(env.Config.Registry.Name, name), Group: env.Role,
		Host: host, Address: env.Config.HTTP.Listen, Site: env.Config.Site,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		r.Build = info.Main.Version
	}
	return r
}

// onStanding passes a standing on, and reports whether it is the first.
func (n *node) onStanding(s registry.Standing) (first bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.Node.ID != 0 && !s.Banned && (n.standing == nil || n.lost != nil || n.standing.Node.Generation != s.Node.Generation) {
		n.env.Log.Info("registered", "name", s.Node.Name, "id", s.Node.ID, "slot", s.Node.Slot)
	}
	// The pause comes first, so that a worker never joins its group in between.
	if s.Banned {
		n.env.Control.Pause("banned; undo it with `weir nodes unban`")
	} else if s.Drained {
		n.env.Control.Pause("drained; undo it with `weir nodes undrain`")
	}
	n.env.Control.SetSlot(s.Node.Slot, min(s.Lease+sessionTimeoutMargin, maxSessionTimeout))
	if !s.Banned && !s.Drained {
		n.env.Control.Resume()
	}
	if first = n.standing == nil; first {
		close(n.answered)
	}
	n.standing, n.lost = &s, nil
	return first
}

func (n *node) onSettings(s registry.Settings) error {
	err := applySettings(n.env, s)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refused = err
	return err
}

func applySettings(env *stage.Env, s registry.Settings) error {
	settings, err := registryclient.DecodeSettings(s.Document)
	if err == nil {
		err = env.Live.SetPushed(settings)
	}
	if err != nil {
		env.Log.Warn("refused pushed settings", "version", s.Version, "error", err)
	} else {
		env.Log.Info("took pushed settings", "version", s.Version)
	}
	return err
}

func (n *node) onError(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	// A single failure is normal, as when a standby redirects the call or a leader hands over.
	if n.lost != nil {
		n.logLimit.Do(func() {
			n.env.Log.Warn("no contact with the registry; carrying on", "error", registryclient.Explain(err))
		})
	}
	n.lost = err
}

// joined returns the process's standing, or nil while it has no contact.
func (n *node) joined() *registry.Standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lost != nil {
		return nil
	}
	return n.standing
}

// leave runs after the worker has stopped. A worker may be restarting, so it renews its lease
// to keep its slot and partitions. Other roles free their slot. If either call fails, the
// lease simply expires.
func (n *node) leave(ctx context.Context) {
	s := n.joined()
	if s == nil || s.Banned {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if n.env.Runs.Worker && !s.Drained {
		_, _ = n.client.Extend(ctx, s.Node)
	} else {
		_ = n.client.Shutdown(ctx, s.Node)
	}
}

func (n *node) report(r *status.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	subject := "node " + n.env.Node
	if n.lost != nil {
		r.AddProblem(subject, fmt.Sprintf("It has no contact with the registry: %v.", n.lost),
			"Start the registry, or check the settings under registry. The node carries on meanwhile.")
	}
	if n.refused != nil {
		r.AddProblem(subject, fmt.Sprintf("It refused the pushed settings: %v.", n.refused),
			"Correct them and push again. The node keeps the settings that it had.")
	}
}
