// Package filewatch tells when files have changed. It compares what stat says,
// which unlike kernel notifications also sees a Kubernetes volume's swapped
// symbolic link, and a change on a network file system.
package filewatch

import (
	"os"
	"slices"
	"time"
)

// Interval is how often a Watch should be asked.
const Interval = 500 * time.Millisecond

// Watch follows some files.
type Watch struct {
	paths    []string
	reported []os.FileInfo // nil for a missing file
	seen     []os.FileInfo
}

// New starts from the files as they are now. Call it before reading them.
func New(paths ...string) *Watch {
	w := &Watch{paths: paths}
	w.seen = w.stat()
	w.reported = w.seen
	return w
}

// Changed reports a change once, when the files have stayed the same between
// two calls, so that one is not read while it is being written.
func (w *Watch) Changed() bool {
	now := w.stat()
	stable := slices.EqualFunc(now, w.seen, same)
	w.seen = now
	if !stable || slices.EqualFunc(now, w.reported, same) {
		return false
	}
	w.reported = now
	return true
}

func (w *Watch) stat() []os.FileInfo {
	infos := make([]os.FileInfo, len(w.paths))
	for i, path := range w.paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			infos[i] = info
		}
	}
	return infos
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
