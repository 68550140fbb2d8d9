package cli

import (
	"context"
	"errors"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/collect"
	"github.com/weirflow/weir/pipelines/internal/stages/console"
	"github.com/weirflow/weir/pipelines/internal/stages/detect"
	"github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
	"github.com/weirflow/weir/pipelines/internal/stages/worker"
)

// stageSpec describes a stage. Each has a command of its name, and is part of
// `weir up` and `weir demo`. The functions are optional.
type stageSpec struct {
	name, short string
	start       []stage.Starter

	// aroundKafka replaces start in `weir up`, with a part that starts before
	// the embedded Kafka and one that starts after it.
	aroundKafka func() (before, after stage.Starter)
	// early starts it before ClickHouse and before the process registers.
	early bool
	// clickHouse makes `weir up` start the embedded ClickHouse for it.
	clickHouse bool
	// runs is what it tells the other stages of its process.
	runs stage.Runs

	// enabled reports whether `weir up` runs it with these settings.
	enabled func(*config.Config) bool
	// check refuses settings under which it would fail, before anything starts.
	check func(*config.Config) error
	// usesKafka reports whether its own command needs Kafka. By default it does.
	usesKafka func(*config.Config) bool
}

// stageTable lists the stages in the order in which they start. They stop in reverse.
func stageTable() []stageSpec {
	sources := new(processor.Sources) // the worker's, if the process has one
	return []stageSpec{{
		name: "collect", short: "Receive flows and BMP from routers, and put them in Kafka",
		start: []stage.Starter{collect.Start}, aroundKafka: collect.StartAroundKafka,
		early: true, // so that routers are heard while the rest comes up
	}, {
		name: "registry", short: "Track the running processes, and deliver pushed settings to them",
		start: []stage.Starter{serveRegistry},
		early: true, runs: stage.Runs{Registry: true},
		enabled: func(c *config.Config) bool { return len(c.Registry.Addresses) == 0 && c.Registry.Listen != "" },
	}, {
		name: "enrich", short: "Run a worker, which decodes flows, adds routes and names, and stores them",
		start:      []stage.Starter{worker.StartSharing(sources), storing(worker.StartHistory)},
		clickHouse: true, runs: stage.Runs{Worker: true},
	}, {
		name: "detect", short: "Detect attacks, send notifications, and announce mitigation rules",
		start:   []stage.Starter{detect.Start(sources)},
		enabled: func(c *config.Config) bool { return c.Detect.Enabled },
	}, {
		name: "relay", short: "Copy Kafka topics to and from other sites",
		start:   []stage.Starter{relay.Start},
		enabled: func(c *config.Config) bool { return relay.Configured(c) || c.Relay.UsesKafka() },
		check: func(c *config.Config) error {
			if !relay.Configured(c) {
				return usageError{relay.ErrNoMesh}
			}
			if err := relay.CheckSites(c); err != nil {
				return usageError{err}
			}
			return nil
		},
		usesKafka: func(c *config.Config) bool { return c.Relay.UsesKafka() },
	}, {
		name: "console", short: "Serve the web console and its API",
		start:      []stage.Starter{console.Start},
		clickHouse: true,
		enabled:    func(c *config.Config) bool { return console.Enabled(c) && !c.Worker.OutputOnly },
		check: func(c *config.Config) error {
			if !console.Enabled(c) {
				return errors.New("the console is off; set console.enabled to true, and give http.listen an address")
			}
			return c.CheckListener()
		},
	}}
}

// roles maps each command that registers to whether its processes can be workers.
func roles() map[string]bool {
	isWorker := map[string]bool{"up": true, "demo": true}
	for _, s := range stageTable() {
		isWorker[s.name] = s.runs.Worker
	}
	return isWorker
}

func serveRegistry(_ context.Context, env *stage.Env) (stage.Runner, error) {
	return registry.Serve(env, roles())
}

// storing leaves out a part that needs ClickHouse, if worker.output_only is set.
func storing(start stage.Starter) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		if env.Config.Worker.OutputOnly {
			return nil, nil
		}
		return start(ctx, env)
	}
}
