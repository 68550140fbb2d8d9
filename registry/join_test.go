package registry

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/registry/internal/heldlog"
	"github.com/weirflow/weir/registry/internal/memlog"
)

// process is a node that has joined.
type process struct {
	standing atomic.Pointer[Standing]
	settings atomic.Pointer[Settings]
	stop     func()
}

func join(t *testing.T, client *Client, name string) *process {
	p := &process{}
	p.standing.Store(&Standing{})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- client.Join(ctx, Member{
			Registration: named(name),
			OnStanding:   func(s Standing) { p.standing.Store(&s) },
			OnSettings: func(s Settings) error {
				if string(s.Document) == "bad" {
					return errors.New("no good,\nat " + strings.Repeat("é", 200))
				}
				p.settings.Store(&s)
				return nil
			},
		})
	}()
	p.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(p.stop)
	eventually(t, "a slot", func() bool { return p.standing.Load().Node.Slot != "" })
	return p
}

func TestJoinRenewsAndFollowsTheLeader(t *testing.T) {
	t.Parallel()
	log := memlog.New()
	leader, stop := serve(t, ServerOptions{Log: heldlog.To(log), Epoch: time.Second, Failover: time.Hour})
	eventually(t, "the leader", func() bool { return leader.Status().Leading })
	standby, _ := serve(t, ServerOptions{Log: heldlog.To(log), Epoch: time.Second, Failover: time.Hour})
	client := dial(t, ClientOptions{}, standby) // it learns of the leader from the standby
	p := join(t, client, "a")

	// The watch ends at a deadline that neither the first lease nor the new leader's extension gives.
	deadlines, enough := map[time.Time]bool{}, errors.New("enough")
	err := client.Watch(t.Context(), 0, func(d Delta) error {
		stop()
		for _, n := range d.Nodes {
			if n.State == Active && n.ID == p.standing.Load().Node.ID {
				deadlines[n.Deadline] = true
			}
		}
		if len(deadlines) > 2 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		t.Fatal(err)
	}
}

func TestJoinRefusesANameInUse(t *testing.T) {
	t.Parallel()
	s, _ := serve(t, ServerOptions{})
	client := dial(t, ClientOptions{}, s)
	join(t, client, "other")
	first := join(t, client, "a")
	if err := client.Join(t.Context(), Member{Registration: named("a")}); !errors.Is(err, ErrNameInUse) {
		t.Fatalf("got %v, want ErrNameInUse", err)
	}
	first.stop()
	if slot := join(t, client, "a").standing.Load().Node.Slot; slot != "g-1" {
		t.Errorf("the successor has slot %s", slot)
	}
}

func TestJoinReportsDrainsBansAndSettings(t *testing.T) {
	t.Parallel()
	s, _ := serve(t, ServerOptions{Epoch: time.Second})
	client := dial(t, ClientOptions{}, s)
	p := join(t, client, "a")
	node := func() Node {
		n, _ := client.Resolve(t.Context(), p.standing.Load().Node.ID)
		return n
	}
	set := func(drained, banned []string) {
		must(0, client.UpdateConfig(t.Context(), func(c *Config) error { c.DrainedNames, c.BannedNames = drained, banned; return nil }))
	}

	must(client.Push(t.Context(), []byte("good")))
	eventually(t, "version 1", func() bool { return node().SettingsVersion == 1 })
	must(client.Push(t.Context(), []byte("bad")))
	eventually(t, "the refusal", func() bool { return strings.HasPrefix(node().SettingsError, "version 2: no good, at é") })
	if got := p.settings.Load(); got.Version != 1 || string(got.Document) != "good" {
		t.Errorf("the node runs %+v", got)
	}

	set([]string{"a"}, nil)
	eventually(t, "the drain", func() bool { return p.standing.Load().Drained })
	set(nil, []string{"a"})
	eventually(t, "the ban", func() bool { return p.standing.Load().Banned })
	eventually(t, "the end of the lease", func() bool { return s.Status().Nodes == 0 })
	set(nil, nil)
	eventually(t, "its return", func() bool { return !p.standing.Load().Banned && node().SettingsVersion == 1 })
}
