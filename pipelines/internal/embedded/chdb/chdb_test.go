package chdb

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
)

// The clickhouse package's tests run the real engine.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

func script(t *testing.T, name, body string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	return path
}

func start(t *testing.T, o Options) error {
	o.Dir, o.Progress = t.TempDir(), io.Discard
	if o.Listen == "" {
		o.Listen = weirtest.FreeAddress(t)
	}
	_, err := Start(t.Context(), o)
	return err
}

func TestStartNamesTheFault(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	expectError(t, start(t, Options{Listen: taken.Addr().String()}), "in use")
	expectError(t, start(t, Options{Listen: ":9000"}), "must be a loopback address")
	expectError(t, start(t, Options{Binary: script(t, "old", "echo ClickHouse client version 18.16.1.")}), "is version 18.16")
	expectError(t, start(t, Options{Binary: script(t, "broken", `echo ClickHouse local version 27.1.1; [ $1 = local ]`)}), "stopped (exit status 1)")
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, t.TempDir())
	}
	expectError(t, start(t, Options{}), "needs npm; install npm. To do without it")
}

func TestServerEndsWhenItsInputCloses(t *testing.T) {
	dir := t.TempDir()
	owner, inherited, err := lockData(t.Context(), dir)
	must(t, err)
	command, err := serverCommand(script(t, "clickhouse", "exec sleep 600"), Options{Dir: dir}, &net.TCPAddr{})
	must(t, err)
	e := &Engine{owner: owner, log: filepath.Join(dir, "log"), exited: make(chan struct{})}
	must(t, errors.Join(e.spawn(command, dir, inherited), inherited.Close()))
	defer e.stop()

	_, _, err = lockData(t.Context(), dir)
	expectError(t, err, "in use by another weir")
	owner.Close() // the parent has died, and its child has yet to notice
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, _, err = lockData(brief, dir)
	expectError(t, err, "waiting for an earlier")
	e.stdin.Close()
	owner, inherited, err = lockData(t.Context(), dir)
	must(t, err)
	must(t, errors.Join(owner.Close(), inherited.Close()))
}

func TestInstallFetchesOnceAndChecksTheDigest(t *testing.T) {
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(zipped)
	must(t, archive.WriteHeader(&tar.Header{Name: "package/" + libraryName, Size: 7}))
	fmt.Fprint(archive, "library")
	must(t, errors.Join(archive.Close(), zipped.Close()))
	dir, digest := t.TempDir(), sha512.Sum512(tarball.Bytes())
	must(t, os.WriteFile(filepath.Join(dir, "served"), tarball.Bytes(), 0o600))
	npm := script(t, "npm", fmt.Sprintf("echo run >> '%[1]s/runs'; cp '%[1]s/served' chdb-test-%s.tgz", dir, chdbVersion))
	t.Setenv("PATH", filepath.Dir(npm)+":"+os.Getenv("PATH"))
	library := filepath.Join(dir, "cache", libraryName)

	expectError(t, build{name: "test", sha512: "another"}.install(t.Context(), library, io.Discard), "SHA-512")
	var fetchers sync.WaitGroup
	for range 5 {
		fetchers.Go(func() {
			err := build{name: "test", sha512: base64.StdEncoding.EncodeToString(digest[:])}.install(t.Context(), library, io.Discard)
			if got, _ := os.ReadFile(library); err != nil || string(got) != "library" {
				t.Errorf("installed %q, %v", got, err)
			}
		})
	}
	fetchers.Wait()
	if runs, _ := os.ReadFile(filepath.Join(dir, "runs")); string(runs) != "run\nrun\n" {
		t.Errorf("npm ran %d times, want once for the bad digest and once for the good", bytes.Count(runs, []byte("\n")))
	}
}

func TestFetchErrorsOnEachPlatform(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("PATH", filepath.Dir(script(t, "npm", "echo npm error code E404 >&2; exit 1")))
	for platform, b := range builds {
		var told bytes.Buffer
		_, err := fetchLibrary(t.Context(), platform, &told)
		expectError(t, err, b.name+"@"+chdbVersion+": exit status 1 npm error code E404")
		if warned := bytes.Contains(told.Bytes(), []byte("only npm checks")); warned != (b.sha512 == "") {
			t.Errorf("on %s, the user is told %q", platform, &told)
		}
	}
	_, err := fetchLibrary(t.Context(), "linux/riscv64", io.Discard)
	expectError(t, err, "no build for linux/riscv64")
	t.Setenv("PATH", t.TempDir())
	_, err = fetchLibrary(t.Context(), "linux/amd64", io.Discard)
	expectError(t, err, "needs npm; install npm")
}

func TestCheckDigestAcceptsOnlyPinnedLibraries(t *testing.T) {
	library := filepath.Join(t.TempDir(), libraryName)
	known := map[string]build{"pinned": {librarySHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("pinned")))}, "unpinned": {}}
	must(t, os.WriteFile(library, []byte("pinned"), 0o600))
	must(t, checkDigest(library, known))
	must(t, checkDigest(library, known)) // from the note
	expectError(t, checkDigest(library, builds), "leaves it unpatched")
	must(t, os.WriteFile(library, []byte("edited"), 0o600))
	must(t, os.Chtimes(library, time.Time{}, time.Now().Add(time.Second)))
	expectError(t, checkDigest(library, known), "leaves it unpatched")
}
