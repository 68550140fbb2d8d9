// Package kafka is the embedded broker: franz-go's kfake on the data folder.
//
// kfake is written for tests, and this package makes up for what it lacks. Its
// state in memory is wrong after a failed write: it acknowledges a commit that
// it could not store, and takes the retry of a failed batch for a duplicate. So
// writes are refused before the disk is full (disk.go). If one fails all the
// same, the broker falls silent at once and is opened again from its files, as
// after a kill (repair.go), which clients know how to survive. A sync that fails
// counts as such a write (files.go).
package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/pipelines/internal/embedded/folderlock"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// broker runs one instance of kfake after another.
type broker struct {
	secret  string
	env     *stage.Env
	dir     string
	lock    *os.File
	disk    *disk
	running *instance
}

// instance is one run of kfake, which lasts until a write fails.
type instance struct {
	*kfake.Cluster
	failed context.Context // its cause is the write's error
}

// Start runs a one-node broker on the data folder. A produce or a commit is on
// disk before it is acknowledged.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	return start(ctx, env, statDisk)
}

func start(ctx context.Context, env *stage.Env, stat func(dir string) (space, error)) (_ *broker, err error) {
	b := &broker{env: env}
	if b.dir, b.secret, err = env.DataFolder("kafka"); err != nil {
		return nil, err
	}
	listener, err := b.listen(ctx)
	if err != nil {
		return nil, err
	}
	if b.lock, err = folderlock.Own(ctx, b.dir, ""); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	b.disk = newDisk(env, b.dir, stat)
	if err := b.open(listener); err != nil {
		return nil, errors.Join(err, b.lock.Close())
	}
	return b, nil
}

func (b *broker) listen(ctx context.Context) (net.Listener, error) {
	address := b.env.Config.Kafka.EmbeddedListen
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, stage.ListenError("kafka.embedded_listen", address, err)
	}
	return listener, nil
}

// open repairs the folder and starts an instance, which owns the listener.
func (b *broker) open(listener net.Listener) (err error) {
	defer func() {
		if err != nil {
			listener.Close()
			err = fmt.Errorf("opening the embedded Kafka in %s: %w", b.dir, err)
		}
	}()
	// kfake reads every segment once, and drops it. Collecting that garbage
	// early costs little, since neither it nor the index holds pointers.
	defer debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(10))

	b.disk.releaseReserve() // the repair needs a little room
	if err := repair(b.dir, segmentSize(b.env.Config.Kafka.Partitions), b.env.Log); err != nil {
		return err
	}
	// The users that kfake saved would replace those below.
	if err := os.RemoveAll(filepath.Join(b.dir, "sasl.json")); err != nil {
		return err
	}
	failed, fail := context.WithCancelCause(context.Background())
	// PLAIN must have no user: with one, kfake lets any unknown user in with an empty password.
	logins := []kfake.Opt{kfake.Superuser("SCRAM-SHA-256", enginesecret.User, b.secret)}
	if !b.env.Runs.OpenEngines {
		logins = append(logins, kfake.EnableSASL())
	}
	cluster, err := kfake.NewCluster(append(logins,
		kfake.NumBrokers(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return lingeringListener{listener, failed}, nil }),
		kfake.WithLogger(logger{b.env.Log, fail}),
		kfake.DataDir(b.dir),
		kfake.SyncWrites(),
		files{fail}.option(),
		kfake.GroupMinSessionTimeout(time.Second),
		kfake.GroupMaxSessionTimeout(30*time.Minute),
		kfake.BrokerConfigs(map[string]string{
			// The broker's own retention can empty a partition, which then restarts
			// at offset 0. So its cleaner never runs, and trim does that job.
			"log.cleaner.backoff.ms": strconv.FormatInt(century.Milliseconds(), 10),
			"log.segment.bytes":      strconv.FormatInt(segmentSize(b.env.Config.Kafka.Partitions), 10),
		}),
	)...)
	if err != nil {
		return err
	}
	cluster.Fault(b.disk.refusals()...)
	forgetProducers(b.dir)
	b.running = &instance{cluster, failed}
	return nil
}

// segmentSize bounds the memory of a start, at which kfake holds one whole
// segment of every partition. It is also the step in which the disk is freed.
func segmentSize(partitions int32) int64 { return min(max(32<<20/int64(partitions), 1<<20), 8<<20) }

// Run serves until ctx ends.
func (b *broker) Run(ctx context.Context) error {
	defer b.lock.Close()
	reopening := retry.Logging(b.env.Log, "open the embedded Kafka again")
	for failures := 1; ; failures++ {
		opened := time.Now()
		err := b.serve(ctx)
		if ctx.Err() != nil || b.running.failed.Err() == nil {
			return err
		}
		release := b.env.Ready.Hold("the embedded Kafka, after a failed write")
		b.env.Log.Error("the embedded Kafka could not write, so it is restarting; clients keep their records meanwhile",
			"error", context.Cause(b.running.failed))
		if time.Since(opened) > time.Minute {
			failures = 1
		}
		retry.Sleep(ctx, retry.Backoff(failures))
		err = reopening.Do(ctx, func() error {
			listener, err := b.listen(ctx)
			if err != nil {
				return err
			}
			return b.open(listener)
		})
		if err != nil { // ctx has ended
			return nil
		}
		release()
	}
}

// serve looks after the instance until ctx ends or a write fails, and closes it.
func (b *broker) serve(ctx context.Context) error {
	defer func() {
		b.disk.releaseReserve()
		if b.running.Close(); b.running.failed.Err() != nil {
			forgetProducers(b.dir)
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.running.failed, cancel)()
	client, err := b.env.Kafka.NewLazyClient()
	if err != nil {
		return err
	}
	defer client.Close()
	every := func(interval time.Duration, what string, job func() error) {
		for logLimit := retry.Occasionally(); retry.Sleep(ctx, interval); {
			if err := job(); err != nil && ctx.Err() == nil {
				logLimit.Do(func() { b.env.Log.Warn("the embedded Kafka could not "+what, "error", err) })
			}
		}
	}
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() { every(trimInterval, "apply retention", func() error { return trim(ctx, client, time.Now()) }) })
	jobs.Go(func() { every(freeInterval, "free the disk", func() error { return b.freeDisk(ctx, client) }) })
	_ = b.disk.check() // a failure repeats below
	every(checkInterval, "check the disk", b.disk.check)
	return nil
}

// logger passes kfake's warnings on. They are its only sign of a failed write,
// and come before it answers the request.
type logger struct {
	log  *slog.Logger
	fail func(error)
}

func (l logger) Logf(level kfake.LogLevel, format string, args ...any) {
	switch {
	case level > kfake.LogLevelWarn:
	case strings.HasPrefix(format, "persist "):
		l.fail(fmt.Errorf(format, args...))
	default:
		l.log.Warn("embedded Kafka: " + fmt.Sprintf(format, args...))
	}
}
