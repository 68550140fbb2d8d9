package chdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	ownerPatience       = 2 * time.Second // a killed process takes a moment to lose its files
	predecessorPatience = 2 * time.Minute
)

var errLocked = errors.New("locked by another process")

// lockData takes the folder's two locks. The first stays with this process, so
// a second Weir is refused at once. The second is for the child to inherit, so
// the next Weir waits for an engine that is still exiting after its parent died.
func lockData(ctx context.Context, dir string) (owner, inherited *os.File, err error) {
	owner, err = lock(ctx, filepath.Join(dir, "owner.lock"), ownerPatience)
	if errors.Is(err, errLocked) {
		return nil, nil, fmt.Errorf("data_dir: %s is in use by another weir; stop that one, or set another data_dir", dir)
	} else if err != nil {
		return nil, nil, fmt.Errorf("data_dir: %w", err)
	}
	if inherited, err = lock(ctx, filepath.Join(dir, "engine.lock"), predecessorPatience); err != nil {
		owner.Close()
		return nil, nil, fmt.Errorf("data_dir: waiting for an earlier embedded ClickHouse to leave %s: %w", dir, err)
	}
	return owner, inherited, nil
}

// lock creates a file, and its folder, and holds it until it is closed.
func lock(ctx context.Context, path string, patience time.Duration) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); ; {
		switch err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return file, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
		case time.Now().After(deadline):
			err = errLocked
		case retry.Sleep(ctx, pollInterval):
			continue
		default:
			err = ctx.Err()
		}
		file.Close()
		return nil, err
	}
}
