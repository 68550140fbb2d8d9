package embedded

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// The paths are those that the first release locks.
func TestEnginesRefuseAFolderThatAnyReleaseHolds(t *testing.T) {
	for path, start := range map[string]func(context.Context, *stage.Env) (stage.Runner, error){
		"kafka": StartKafka, "clickhouse/owner.lock": StartClickHouse,
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			conf := config.Default()
			conf.DataDir = t.TempDir()
			conf.Kafka.EmbeddedListen, conf.ClickHouse.EmbeddedListen = weirtest.FreeAddress(t), weirtest.FreeAddress(t)
			if err := os.CopyFS(conf.DataDir, fstest.MapFS{"kafka/x": {}, "clickhouse/owner.lock": {}}); err != nil {
				t.Fatal(err)
			}
			held, err := os.Open(filepath.Join(conf.DataDir, path))
			if err != nil {
				t.Fatal(err)
			}
			defer held.Close()
			if err := syscall.Flock(int(held.Fd()), syscall.LOCK_EX); err != nil {
				t.Fatal(err)
			}
			_, err = start(t.Context(), stage.NewEnv("test", config.NewLive(config.Source{}, conf), io.Discard))
			if err == nil || !strings.Contains(err.Error(), "in use by another weir") {
				t.Errorf("got %v", err)
			}
		})
	}
}
