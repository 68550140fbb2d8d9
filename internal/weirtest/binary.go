package weirtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Root returns the repository's top folder.
func Root() string {
	if root == "" {
		panic("weirtest: run the test from within the repository")
	}
	return root
}

// root is found from the folder that go test starts in, before a test can leave
// it. A binary built with -trimpath does not know where its source is.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "weir", "main.go")); err == nil {
			return dir
		}
	}
	return "" // a test binary that runs as the engine starts elsewhere, and never asks
}()

// Binary returns the path of a weir built from this checkout. Test packages
// share it, so that it is linked once. With WEIR_TEST_RACE set, it has the race
// detector, and a report from a process that a test started fails that test.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(Root(), "bin")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "build.lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, "weir-under-test")
	flag, env := "-ldflags=-s -w", os.Environ()
	if os.Getenv("WEIR_TEST_RACE") != "" {
		path, flag, env = path+"-race", "-race", append(env, "CGO_ENABLED=1")
	}
	cmd := exec.Command("go", "build", flag, "-o", path, "./cmd/weir")
	cmd.Dir, cmd.Env = Root(), env
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weir: %w\n%s", err, out)
	}
	// go test reruns a cached test only if a file that it looked at has changed.
	_, err = os.Stat(path)
	return path, err
})

// failOnRace fails the test if a process's output holds a race report. The exit
// status would not tell, since tests kill processes.
func failOnRace(tb testing.TB, output string) {
	tb.Helper()
	if _, report, found := strings.Cut(output, "WARNING: DATA RACE"); found {
		report, _, _ = strings.Cut(report, "==================")
		tb.Errorf("a child process has a data race:%s", report)
	}
}
