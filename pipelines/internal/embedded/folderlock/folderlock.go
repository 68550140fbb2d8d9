// Package folderlock keeps two processes out of one folder.
//
// Every release must lock the same things, so that an old one and a new one
// exclude each other: the broker's folder itself, and owner.lock and engine.lock
// in ClickHouse's.
package folderlock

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

// ownerTimeout gives a killed process a moment to lose its files.
const ownerTimeout = 2 * time.Second

var errLocked = errors.New("locked by another process")

// Own takes the lock by which a running Weir refuses a second one.
func Own(ctx context.Context, dir, name string) (*os.File, error) {
	file, err := Take(ctx, dir, name, ownerTimeout)
	if errors.Is(err, errLocked) {
		return nil, fmt.Errorf("data_dir: %s is in use by another weir; stop that one, or set another data_dir", dir)
	} else if err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	return file, nil
}

// Take creates dir, and locks the named file in it until that is closed. An
// empty name means the folder itself.
func Take(ctx context.Context, dir, name string, timeout time.Duration) (*os.File, error) {
	flags := os.O_CREATE | os.O_RDWR
	if name == "" {
		flags = os.O_RDONLY
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(timeout); ; {
		switch err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return file, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
		case time.Now().After(deadline):
			err = errLocked
		case retry.Sleep(ctx, 50*time.Millisecond):
			continue
		default:
			err = ctx.Err()
		}
		file.Close()
		return nil, err
	}
}
