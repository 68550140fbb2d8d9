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
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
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

// member passes the registry's decisions to one process.
type member struct {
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
	if !env.Runs.Registry && len(env.Config.Registry.Addresses) == 0 {
		return nil, nil
	}
	client, err := Dial(&env.Config.Registry)
	if err != nil {
		return nil, err
	}
	m := &member{env: env, client: client, answered: make(chan struct{}), logLimit: retry.Occasionally()}
	env.Status.Add(m.report)
	gauge(env, "weir_registry_joined", "1 if this process is in contact with the registry.", func() float64 { return one(m.joined() != nil) })

	joining, stop := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() {
		ended <- Explain(client.Join(joining, registry.Member{
			Registration: registration(env), OnSettings: m.onSettings, OnError: m.onError,
			OnStanding: func(s registry.Standing) {
				// A worker that starts drained never joins its group, so it never leaves
				// it, and the last process's partitions would stay with the slot.
				if first := m.onStanding(s); first && s.Drained && env.Runs.Worker {
					vacate(joining, env, s.Node)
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
		case <-m.answered:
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
		m.leave(context.WithoutCancel(ctx))
		return nil
	}), nil
}

func registration(env *stage.Env) registry.Registration {
	host, _ := os.Hostname() // without one, the name is only less telling
	name := host + "-" + env.Role
	if standsAlone(env) {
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
func (m *member) onStanding(s registry.Standing) (first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.Node.ID != 0 && !s.Banned && (m.standing == nil || m.lost != nil || m.standing.Node.Generation != s.Node.Generation) {
		m.env.Log.Info("registered", "name", s.Node.Name, "id", s.Node.ID, "slot", s.Node.Slot)
	}
	// The pause comes first, so that a worker never joins its group in between.
	if s.Banned {
		m.env.Member.Pause("banned; undo it with `weir nodes unban`")
	} else if s.Drained {
		m.env.Member.Pause("drained; undo it with `weir nodes undrain`")
	}
	m.env.Member.SetSlot(s.Node.Slot, min(s.Lease+sessionTimeoutMargin, maxSessionTimeout))
	if !s.Banned && !s.Drained {
		m.env.Member.Resume()
	}
	if first = m.standing == nil; first {
		close(m.answered)
	}
	m.standing, m.lost = &s, nil
	return first
}

func (m *member) onSettings(s registry.Settings) error {
	settings, err := DecodeSettings(s.Document)
	if err == nil {
		err = m.env.Live.SetPushed(settings)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refused = err; err != nil {
		m.env.Log.Warn("refused pushed settings", "version", s.Version, "error", err)
	} else {
		m.env.Log.Info("took pushed settings", "version", s.Version)
	}
	return err
}

func (m *member) onError(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// One failure is routine: a standby sends callers on, and a leader hands over.
	if m.lost != nil {
		m.logLimit.Do(func() { m.env.Log.Warn("no contact with the registry; carrying on", "error", Explain(err)) })
	}
	m.lost = err
}

// joined returns the process's standing, or nil while it has no contact.
func (m *member) joined() *registry.Standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lost != nil {
		return nil
	}
	return m.standing
}

// leave runs after the worker has stopped. A worker that may be restarting keeps
// its slot, and so its partitions, for as long a lease as it can get. If the
// registry misses either call, the lease simply ends.
func (m *member) leave(ctx context.Context) {
	s := m.joined()
	if s == nil || s.Banned {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if m.env.Runs.Worker && !s.Drained {
		_, _ = m.client.Extend(ctx, s.Node)
	} else {
		_ = m.client.Shutdown(ctx, s.Node)
	}
}

func (m *member) report(r *status.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := "node " + m.env.Node
	if m.lost != nil {
		r.Problems = append(r.Problems, status.Problem{
			Subject: subject, What: fmt.Sprintf("It has no contact with the registry: %v.", m.lost),
			Advice: "Start the registry, or check the settings under registry. The node carries on meanwhile.",
		})
	}
	if m.refused != nil {
		r.Problems = append(r.Problems, status.Problem{
			Subject: subject, What: fmt.Sprintf("It refused the pushed settings: %v.", m.refused),
			Advice: "Correct them and push again. The node keeps the settings that it had.",
		})
	}
}
