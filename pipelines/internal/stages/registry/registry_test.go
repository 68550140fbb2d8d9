package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
	"github.com/weirflow/weir/schemas"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newEnv(role string, sets ...string) *stage.Env {
	source := config.Source{Sets: append([]string{"http.listen="}, sets...)}
	env := stage.NewEnv(role, config.NewLive(source, must(source.Load())), io.Discard)
	env.Runs = map[string]stage.Runs{
		"enrich":   {Worker: true},
		"registry": {Registry: true},
		"up":       {Worker: true, Registry: true, Broker: env.Config.Kafka.Embedded()},
	}[role]
	return env
}

func serve(_ context.Context, env *stage.Env) (stage.Runner, error) {
	return Serve(env, map[string]bool{"enrich": true, "up": true, "registry": false})
}

// site returns the settings of a new Kafka and a registry's address.
func site(t *testing.T) []string {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1)))
	t.Cleanup(cluster.Close)
	return []string{"kafka.brokers=" + cluster.ListenAddrs()[0], "registry.listen=" + weirtest.FreeAddress(t), "registry.admin_token=admin"}
}

// run starts stages, and returns the way to stop them.
func run(t *testing.T, env *stage.Env, stages ...stage.Starter) func() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- env.Serve(ctx, stages...) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func dial(t *testing.T, env *stage.Env) *registry.Client {
	client := must(registryclient.DialAdmin(env.Config))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestJoinAppliesSlotDrainAndPushedSettings(t *testing.T) {
	env := newEnv("up", append(site(t), "registry.name=a")...)
	run(t, env, serve, Join)
	client := dial(t, env)
	await := func(want string) {
		t.Helper()
		weirtest.Eventually(t, func() error {
			m, _ := env.Control.State()
			why, _, _ := strings.Cut(m.Paused, ";")
			if got := fmt.Sprintf("%s %v %q %d", m.Slot, m.SessionTimeout, why, env.Live.Current().Worker.BatchRows); got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		})
	}
	await(`up-0 40s "" 200000`)
	must(client.Push(t.Context(), must(registryclient.EncodeSettings(map[string]string{"worker.batch_rows": "7"}))))
	must(0, client.UpdateConfig(t.Context(), func(c *registry.Config) error { c.DrainedNames = []string{"a"}; return nil }))
	await(`up-0 40s "drained" 7`)
	must(client.Push(t.Context(), []byte(`{"format":2}`)))
	must(0, client.UpdateConfig(t.Context(), func(c *registry.Config) error { c.DrainedNames = nil; return nil }))
	await(`up-0 40s "" 7`)
	must(client.Push(t.Context(), nil))
	await(`up-0 40s "" 200000`)
}

func TestJoinFreesTheSlotOfAWorkerThatStartsDrained(t *testing.T) {
	sets := append(site(t), "registry.epoch=10m", "registry.name=a")
	server := newEnv("registry", sets...)
	run(t, server, serve)
	client := dial(t, server)
	n := must(client.Register(t.Context(), registry.Registration{Name: "a", Group: "enrich"}))
	await := func(want bool) {
		t.Helper()
		weirtest.Eventually(t, func() error {
			if group, err := registryclient.ReadGroup(t.Context(), server.Kafka, server.Config.Worker.Group); err != nil || group.Has(n) != want {
				return errors.Join(err, fmt.Errorf("want the slot in the group: %v", want))
			}
			return nil
		})
	}
	last := must(server.Kafka.NewLazyClient(kgo.ConsumerGroup(server.Config.Worker.Group), kgo.ConsumeTopics(schemas.TopicRegistry),
		kgo.InstanceID(n.Slot), kgo.SessionTimeout(5*time.Minute)))
	await(true)
	last.Close() // a static member does not leave
	await(true)

	must(0, client.UpdateConfig(t.Context(), func(c *registry.Config) error { c.DrainedNames = []string{"a"}; return nil }))
	run(t, newEnv("enrich", append(sets, "registry.addresses="+server.Config.Registry.Listen)...), Join)
	await(false)
}

func TestServeStandsByDespiteAnEqualName(t *testing.T) {
	sets := append(site(t), "registry.failover=10m", "registry.name=same")
	first := newEnv("registry", sets...)
	run(t, first, serve)
	must(dial(t, first).List(t.Context(), 0))
	second := newEnv("registry", append(sets, "registry.listen="+weirtest.FreeAddress(t))...)
	run(t, second, serve)
	must(dial(t, second).List(t.Context(), 0))
	for _, family := range must(second.Metrics.Gather()) {
		if family.GetName() == "weir_registry_term" && family.GetMetric()[0].GetGauge().GetValue() == 1 {
			return
		}
	}
	t.Error("the second registry is not in the first one's term")
}

func TestRegistrationOmitsTheHostOnlyWhenAlone(t *testing.T) {
	alone, shared := registration(newEnv("up")), registration(newEnv("up", "registry.addresses=127.0.0.1:1"))
	if alone.Name != "up" || shared.Name != shared.Host+"-up" {
		t.Errorf("got %q alone, and %q in a shared registry", alone.Name, shared.Name)
	}
}

func TestServeSurvivesTopicDeletion(t *testing.T) {
	env := newEnv("registry", append(site(t), "registry.failover=1s")...)
	run(t, env, serve)
	client, log := dial(t, env), must(NewLog(env))
	defer log.Close()
	must(client.Register(t.Context(), registry.Registration{Name: "a", Group: "enrich"}))
	must(kadm.NewClient(log.client).DeleteTopic(t.Context(), schemas.TopicRegistry))
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	if n := must(client.Register(ctx, registry.Registration{Name: "b", Group: "enrich"})); n.ID != 1 {
		t.Errorf("got id %d from a new log", n.ID)
	}
}

func TestJoinDoesNothingWithoutARegistry(t *testing.T) {
	if runner, err := Join(t.Context(), newEnv("enrich")); runner != nil || err != nil {
		t.Errorf("got %v, %v", runner, err)
	}
}

func TestServeRefusesAnUnprotectedAddress(t *testing.T) {
	_, err := serve(t.Context(), newEnv("registry", append(site(t), "registry.listen=:0")...))
	if !errors.Is(err, registry.ErrExposed) || !strings.Contains(err.Error(), "registry.insecure") {
		t.Errorf("got %v", err)
	}
}
