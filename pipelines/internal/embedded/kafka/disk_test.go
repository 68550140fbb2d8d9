package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const diskSize = 100 << 20

// fakeDisk has as much room as the test says.
type fakeDisk struct{ free atomic.Int64 }

func (d *fakeDisk) stat(string) (space, error) {
	return space{free: d.free.Load(), size: diskSize}, nil
}

func awaitProblem(t *testing.T, env *stage.Env, want string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		var r status.Report
		env.Status.Fill(&r)
		if got := fmt.Sprint(r.Problems); !strings.Contains(got, want) {
			return fmt.Errorf("the problems are %s, want %q", got, want)
		}
		return nil
	})
}

func awaitReadiness(t *testing.T, env *stage.Env, waitingFor ...string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := env.Ready.Waiting(); !slices.Equal(got, waitingFor) {
			return fmt.Errorf("it waits for %q, want %q", got, waitingFor)
		}
		return nil
	})
}

// produceLater writes the records [from, to) without waiting, and returns a function that waits.
func produceLater(t *testing.T, client *kgo.Client, from, to, size int) (wait func()) {
	results := make(chan error, to-from)
	for i := from; i < to; i++ {
		client.Produce(t.Context(), numbered(0, i, size), func(_ *kgo.Record, err error) { results <- err })
	}
	return func() {
		for range to - from {
			if err := <-results; err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestPressureRisesWellBeforeTheDiskIsFull(t *testing.T) {
	for s, want := range map[space]pressure{
		{50 << 20, 100 << 20}: roomy, {14 << 20, 100 << 20}: warning, {7 << 20, 100 << 20}: trimming, {3 << 20, 100 << 20}: full,
		{30 << 30, 1 << 40}: roomy, {19 << 30, 1 << 40}: warning, {4 << 30, 1 << 40}: trimming, {200 << 20, 1 << 40}: full,
		{0, 1 << 40}: exhausted,
	} {
		if got := s.pressure(); got != want {
			t.Errorf("%+v has pressure %d, want %d", s, got, want)
		}
	}
	if s, err := statDisk(t.TempDir()); err != nil || s.free <= 0 || s.size < s.free {
		t.Errorf("the real disk has %+v, %v", s, err)
	}
}

func TestFullDiskMakesProducersWaitAndLosesNothing(t *testing.T) {
	t.Parallel()
	env, disk := embeddedEnv(t), &fakeDisk{}
	reserve := filepath.Join(env.Config.DataDir, "kafka", reserveFile)
	disk.free.Store(14 << 20)
	withBrokerOn(t, env, disk.stat, func(client *kgo.Client) {
		createTopic(t, client, schemas.TopicFlows, 1)
		createTopic(t, client, schemas.TopicStatus, 1)
		awaitProblem(t, env, "14 MiB of 100 MiB are free. Below 8.0 MiB")
		awaitReadiness(t, env)
		produce(t, client, 0, 5, 100)

		disk.free.Store(3 << 20)
		wait := produceLater(t, client, 5, 50, 100<<10)
		awaitReadiness(t, env, "room on the disk of data_dir")
		awaitProblem(t, env, "Kafka takes no datagrams")
		must(0, commit(t.Context(), client, "group", 0, 5))
		must(client.ProduceSync(t.Context(), &kgo.Record{Topic: schemas.TopicStatus}).First())
		must(os.Stat(reserve))

		disk.free.Store(0)
		weirtest.Eventually(t, func() error {
			if _, err := os.Stat(reserve); err == nil {
				return errors.New("the reserve is still there")
			}
			return nil
		})
		brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		if commit(brief, client, "group", 0, 6) == nil {
			t.Error("a commit was acknowledged with no room for it")
		}
		wantRecords(t, env, client, 0, 5)

		disk.free.Store(diskSize)
		wait()
		wantRecords(t, env, client, 0, 50)
		awaitReadiness(t, env)
		awaitProblem(t, env, "[]")
	})
}

// limitFiles makes each write fail, part-way, where it would grow a file past a
// size. It holds for the whole process, so no other test may run meanwhile.
func limitFiles(t *testing.T, size uint64) (lift func()) {
	var usual syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: usual.Max}))
	lift = func() { must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
	t.Cleanup(lift)
	return lift
}

const reopening = "the embedded Kafka, after a failed write"

func TestFailedProduceIsRetriedInOrder(t *testing.T) {
	env := embeddedEnv(t)
	withBroker(t, env, func(client *kgo.Client) {
		createTopic(t, client, schemas.TopicFlows, 1)
		produce(t, client, 0, 5, 600<<10)
		lift := limitFiles(t, 3200<<10)
		wait := produceLater(t, client, 5, 9, 600<<10) // one to a batch
		waitForSmall := produceLater(t, client, 9, 10, 1)
		awaitReadiness(t, env, reopening)
		lift()
		wait()
		waitForSmall()
		wantRecords(t, env, client, 0, 10)
		awaitReadiness(t, env)
	})
}

func TestFailedCommitIsNotAcknowledged(t *testing.T) {
	env := embeddedEnv(t)
	untilKilled(t, env, func(client *kgo.Client) {
		createTopic(t, client, schemas.TopicFlows, 1)
		produce(t, client, 0, 1, 1)
		for i := range 100 { // so that groups.log is larger than the files of the test's runner
			must(0, commit(t.Context(), client, fmt.Sprint(i, strings.Repeat("x", 30_000)), 0, 0))
		}
		must(0, commit(t.Context(), client, "group", 0, 1))
		lift := limitFiles(t, uint64(must(os.Stat(filepath.Join(env.Config.DataDir, "kafka", "groups.log"))).Size()+20))
		brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if commit(brief, client, "group", 0, 2) == nil {
			t.Error("a commit was acknowledged that is not on disk")
		}
		lift()
		weirtest.Eventually(t, func() error { return commit(t.Context(), client, "group", 0, 3) })
	})
	withBroker(t, env, func(client *kgo.Client) { wantCommitted(t, client, 3) })
}
