//go:build suite

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
)

// TestFullDisk fills the disk under `weir up` while flows arrive, frees it, and
// later kills the process.
func TestFullDisk(t *testing.T) {
	site := weirtest.NewSite(t, "worker.route_wait=1m")
	if err := syscall.Mount("tmpfs", site.DataDir, "tmpfs", 0, "size=96m"); err != nil {
		t.Fatalf("mounting a small file system needs root: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(site.DataDir, syscall.MNT_DETACH) })
	up := site.Start("up")
	tr := newTraffic(t, site)
	tr.reroute(up)
	full := 3 * time.Second
	if long {
		full = 30 * time.Second
	}
	tr.during(func() {
		awaitProgress(t, up)
		filler, err := os.Create(filepath.Join(site.DataDir, "filler"))
		if err != nil {
			t.Fatal(err)
		}
		// It takes whatever room Weir makes, too.
		for until := time.Now().Add(full); time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
			for err = nil; err == nil; {
				_, err = filler.Write(make([]byte, 64<<10))
			}
			if !errors.Is(err, syscall.ENOSPC) {
				t.Fatal(err)
			}
		}
		up.AwaitMetric(3, "weir_disk_pressure")
		if err := errors.Join(filler.Close(), os.Remove(filler.Name())); err != nil {
			t.Fatal(err)
		}
		awaitProgress(t, up)
	})
	for _, kill := range []bool{true, false} {
		tr.send(15)
		tr.awaitStored(up)
		tr.expectExactlyOnce(t)
		if kill {
			up.Kill()
			up, tr.datagrams = site.Start("up"), 0
		}
	}
}
