package registry_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/embedded"
	"github.com/weirflow/weir/pipelines/internal/stage"
	registrystage "github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/registry"
)

// Kafka and each registry run in a process of their own, as etcd does. This
// binary plays them too, when the variable is set.
const childVariable = "BENCH_REGISTRY_CHILD"

func TestMain(m *testing.M) {
	run := map[string]func(context.Context, *stage.Env, []string) (stage.Runner, error){
		"kafka": runKafka, "registry": runRegistry,
	}[os.Getenv(childVariable)]
	if run == nil {
		os.Exit(m.Run())
	}
	if err := serveChild(run, os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// timings is how long the registry took over each registration since the parent last asked.
var timings struct {
	sync.Mutex
	took []time.Duration
}

// serveChild answers each line of input with the timings, and ends with its input.
func serveChild(start func(context.Context, *stage.Env, []string) (stage.Runner, error), kafkaAddress string, args []string) error {
	c := config.Default()
	c.Kafka.EmbeddedListen, c.Kafka.Brokers, c.DataDir = kafkaAddress, []string{kafkaAddress}, args[0]
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	runner, err := start(ctx, stage.NewEnv("bench", config.NewLive(config.Source{}, c), os.Stderr), args[1:])
	if err != nil {
		return err
	}
	if prefix := os.Getenv("BENCH_REGISTRY_PROFILE"); prefix != "" {
		file, err := os.Create(fmt.Sprint(prefix, os.Getenv(childVariable), os.Getpid()))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	go func() {
		defer cancel()
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			timings.Lock()
			_ = json.NewEncoder(os.Stdout).Encode(timings.took) // the parent reports a failure
			timings.took = timings.took[:0]
			timings.Unlock()
		}
	}()
	return runner.Run(ctx)
}

func runKafka(ctx context.Context, env *stage.Env, _ []string) (stage.Runner, error) {
	env.Config.Kafka.Brokers, env.Runs.OpenEngines = nil, true
	return embedded.StartKafka(ctx, env)
}

func runRegistry(_ context.Context, env *stage.Env, args []string) (stage.Runner, error) {
	inFlight, err := strconv.Atoi(args[1])
	if err != nil {
		return nil, err
	}
	log, err := registrystage.NewLog(env)
	if err != nil {
		return nil, err
	}
	return registry.Listen(registry.ServerOptions{
		Log: log, Listen: args[0], Groups: []string{"enrich"}, Epoch: time.Hour, MaxInFlight: inFlight,
		Observe: func(method, _ string, took time.Duration) {
			if method == "Register" {
				timings.Lock()
				defer timings.Unlock()
				timings.took = append(timings.took, took)
			}
		},
	})
}

type child struct {
	in   io.Writer
	out  *json.Decoder
	stop func()
}

func startChild(b *testing.B, role, kafkaAddress string, args ...string) *child {
	cmd := exec.Command(os.Args[0], append([]string{kafkaAddress, b.TempDir()}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+role), os.Stderr
	in, err := cmd.StdinPipe()
	isp.Must(b, err)
	out, err := cmd.StdoutPipe()
	isp.Must(b, err)
	isp.Must(b, cmd.Start())
	c := &child{in, json.NewDecoder(out), sync.OnceFunc(func() {
		_ = in.Close()
		if err := cmd.Wait(); err != nil {
			b.Error(role, err)
		}
	})}
	b.Cleanup(c.stop)
	c.timings(b) // it answers once it listens
	return c
}

func (c *child) timings(b *testing.B) (took []time.Duration) {
	_, err := fmt.Fprintln(c.in)
	isp.Must(b, err)
	isp.Must(b, c.out.Decode(&took))
	return took
}
