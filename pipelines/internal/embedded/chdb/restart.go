package chdb

import (
	"context"
	"fmt"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/pipelines/internal/embedded/folderlock"
)

// chDB only counts a write that fails, and goes on. So a merge during which the
// disk fills replaces whole parts by a broken one. It deletes those parts eight
// minutes later, or as it stops. If it is killed before that, its next start
// detaches the broken part and takes them back.
const (
	watchInterval   = 2 * time.Second
	relaxedInterval = 30 * time.Second // while the disk has room, since asking costs the engine more than a quiet site's flows
	watchTimeout    = 5 * time.Second
)

// hasRoom reports whether a folder's disk has a tenth free, and a gigabyte.
func hasRoom(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Bavail > fs.Blocks/10 && fs.Bavail*uint64(fs.Bsize) > 1<<30
}

// failedWrites returns how many writes have failed in this child, or 0 if it does not say.
func (e *Engine) failedWrites(ctx context.Context) uint64 {
	if e.cmd.Args[1] != ChildCommand { // a server fails the merge
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	client, err := e.dial(ctx)
	if err != nil {
		return 0
	}
	defer client.Close()
	var count proto.ColUInt64
	err = client.Do(ctx, ch.Query{
		Body:   "SELECT sum(value) AS n FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'",
		Result: proto.Results{{Name: "n", Data: &count}},
	})
	if err != nil || len(count) == 0 {
		return 0
	}
	return count[0]
}

// restart kills the child and starts another.
func (e *Engine) restart(ctx context.Context) error {
	e.logger.Error("the embedded ClickHouse could not write, so it is restarting to detach any broken parts; check whether its disk is full")
	e.kill()
	lock, err := folderlock.Take(ctx, e.cmd.Dir, engineLock, exitTimeout)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := e.spawn(e.cmd.Args, e.cmd.Dir, lock); err != nil {
		return fmt.Errorf("starting the embedded ClickHouse again: %w", err)
	}
	if err := e.await(ctx); err != nil {
		e.stop()
		return err
	}
	e.logger.Info("embedded ClickHouse is listening", "address", e.address, "pid", e.PID())
	return nil
}
