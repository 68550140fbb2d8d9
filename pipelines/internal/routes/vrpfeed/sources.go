package vrpfeed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/internal/rpki/rtr"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	dialTimeout   = 5 * time.Second
	answerTimeout = 5 * time.Minute
	longestPause  = 30 * time.Second // between connections
	// recheckInterval is how often an unchanged file is reported again. A set that was refused as
	// too small is accepted once the previous set has expired.
	recheckInterval = 10 * time.Minute
)

// reportFunc receives a source's whole set and when it expires, or the reason why there is none.
type reportFunc func(set rpki.Set, expires time.Time, err error)

// followCache keeps a session with an RTR cache until ctx ends.
func followCache(ctx context.Context, address string, report reportFunc) {
	for pause := time.Second / 2; ; pause = min(2*pause, longestPause) {
		synced := func(d rtr.Data) {
			pause = time.Second / 2
			report(d.Set, time.Now().Add(d.Expire), nil)
		}
		tryOlder, err := runSession(ctx, address, 1, synced)
		if tryOlder {
			_, err = runSession(ctx, address, 0, synced)
		}
		if ctx.Err() != nil {
			return
		}
		if report(nil, time.Time{}, err); !retry.Sleep(ctx, pause) {
			return
		}
	}
}

// runSession ends only with an error. A cache of an older version may say so, or just hang up.
func runSession(ctx context.Context, address string, version uint8, synced func(rtr.Data)) (tryOlder bool, err error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	session := rtr.NewSession(conn, version)
	for {
		_ = conn.SetDeadline(time.Now().Add(answerTimeout)) // if it is closed, Sync fails
		data, err := session.Sync()
		if err != nil {
			return !session.Answered(), err
		}
		_ = conn.SetDeadline(time.Now().Add(data.Refresh))
		synced(data)
		if err := session.Wait(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return false, fmt.Errorf("the session has ended: %w", err)
		}
	}
}

// followFile reads a file whenever it changes, until ctx ends.
func followFile(ctx context.Context, path string, maxAge time.Duration, report reportFunc) {
	watch := filewatch.New(path)
	file, readErr := readFile(path)
	var due time.Time
	for running := true; running; running = retry.Sleep(ctx, filewatch.Interval) {
		changed, now := watch.Changed(), time.Now()
		if !changed && now.Before(due) {
			continue
		}
		if changed || readErr != nil && !due.IsZero() {
			file, readErr = readFile(path)
		}
		if due = now.Add(recheckInterval); readErr != nil {
			report(nil, time.Time{}, readErr)
			continue
		}
		set, changes, expires, err := inForce(file, maxAge, now)
		if err == nil {
			due = earlier(due, changes)
		}
		report(set, expires, err)
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func readFile(path string) (*rpki.File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a file")
	case info.Size() > rpki.MaxFileLen:
		return nil, fmt.Errorf("the file is larger than the limit of %v", config.Size(rpki.MaxFileLen))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := rpki.ParseFile(data)
	if err == nil && (file.Built.IsZero() || file.Built.After(time.Now())) {
		file.Built = info.ModTime()
	}
	return file, err
}

// inForce returns a file's set at a time, when that next changes, and when the whole expires.
func inForce(file *rpki.File, maxAge time.Duration, now time.Time) (set rpki.Set, changes, expires time.Time, err error) {
	set, first, last := file.At(now)
	expires = earlier(file.Built.Add(maxAge), last)
	if len(set) == 0 {
		err = errors.New("every VRP in the file has expired")
	} else if !expires.After(now) {
		err = fmt.Errorf("the file was made at %s, longer ago than enrich.rpki.max_file_age", file.Built.UTC().Format(time.RFC3339))
	}
	return set, earlier(first, expires), expires, err
}

// Files returns what the configured files hold now, as in force at every time. It reaches no server.
func Files(c *config.RPKI, now time.Time) (*rpki.Table, error) {
	var history rpki.History
	for _, path := range c.Files {
		file, err := readFile(path)
		var set rpki.Set
		if err == nil {
			set, _, _, err = inForce(file, c.MaxFileAge, now)
		}
		if err == nil {
			err = history.Apply(rpki.Snapshot(path, set, time.Unix(0, 0), now.AddDate(100, 0, 0)))
		}
		if err != nil {
			return nil, fmt.Errorf("enrich.rpki.files: %s: %w", path, err)
		}
	}
	return history.Table(), nil
}
