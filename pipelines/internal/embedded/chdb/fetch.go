package chdb

import (
	"archive/tar"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/schollz/progressbar/v3"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/embedded/folderlock"
)

const (
	chdbVersion  = "26.7.3-stable.1"
	libraryName  = "libchdb.so"
	fetchTimeout = time.Hour
)

// build is chDB's npm package for one platform. One with no digests pinned here
// has only npm's own check, against the digest that the registry gives, and is
// never patched.
type build struct {
	name          string
	sha512        string // of the package: `npm view SPEC dist.integrity`, without its prefix
	librarySHA256 string // of package/libchdb.so in it
}

var builds = map[string]build{
	"linux/amd64": {
		name:          "lib-linux-x64-gnu",
		sha512:        "XP97mMqnc5tZpKQywR8N7cLTsHNiTmHr30pC5mzo3jWmukjKn2IBa60c2B/gWUNcuFjOMjWoorQICCqBVj5wpw==",
		librarySHA256: "36ad4e999882821ef13cf2d0f52c93f48e6ee1b4498b35a201c23ce4b8d15bf5",
	},
	"linux/arm64":  {name: "lib-linux-arm64-gnu"},
	"darwin/amd64": {name: "lib-darwin-x64"},
	"darwin/arm64": {name: "lib-darwin-arm64"},
}

func (b build) spec() string { return "@chdb/" + b.name + "@" + chdbVersion }

// fetchLibrary returns chDB's place in the user's cache, after fetching it if need be.
func fetchLibrary(ctx context.Context, platform string, progress io.Writer) (string, error) {
	b, ok := builds[platform]
	if !ok {
		return "", fmt.Errorf("chDB has no build for %s", platform)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	library := filepath.Join(cache, "weir", "chdb-"+b.name+"-"+chdbVersion, libraryName)
	return library, b.install(ctx, library, progress)
}

// install puts the library in place by a rename, so one that exists is whole.
func (b build) install(ctx context.Context, library string, progress io.Writer) error {
	if _, err := os.Stat(library); err == nil {
		return nil
	}
	dir := filepath.Dir(library)
	fmt.Fprintf(progress, "Fetching the embedded ClickHouse (chDB %s, about 180 MB) into %s. This happens once.\n", chdbVersion, dir)
	if b.sha512 == "" {
		fmt.Fprintf(progress, "Weir is not tested with this platform's build, %s, and has no digest for it: only npm checks the download.\n", b.spec())
	}
	held, err := folderlock.Take(ctx, dir, "fetch.lock", fetchTimeout)
	if err != nil {
		return err
	}
	defer held.Close()
	if _, err := os.Stat(library); err == nil { // another process has fetched it meanwhile
		return nil
	}
	work := filepath.Join(dir, "partial")
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o750)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := b.download(ctx, work, progress); err != nil {
		return err
	}
	unpacked := filepath.Join(work, libraryName)
	if err := b.unpack(filepath.Join(work, "chdb-"+b.name+"-"+chdbVersion+".tgz"), unpacked, progress); err != nil {
		return err
	}
	return os.Rename(unpacked, library)
}

// download uses npm, which knows the user's mirror and proxy. npm reports no
// progress, so it is given a cache of its own, whose growth is watched.
func (b build) download(ctx context.Context, dir string, progress io.Writer) error {
	cache := filepath.Join(dir, "cache")
	npm := exec.CommandContext(ctx, "npm", "pack", "--loglevel=error", "--cache", cache, b.spec())
	npm.Dir, npm.WaitDelay = dir, time.Second
	var complaint strings.Builder
	npm.Stderr = &complaint
	done := make(chan error, 1)
	go func() { done <- npm.Run() }()
	bar := output.NewProgress(progress, -1, "downloading", progressbar.OptionShowBytes(true))
	defer bar.Close()
	for {
		select {
		case err := <-done:
			if errors.Is(err, exec.ErrNotFound) {
				return errors.New("downloading it needs npm; install npm")
			} else if err != nil {
				first, _, _ := strings.Cut(complaint.String(), "\n")
				return fmt.Errorf("npm pack %s: %s", b.spec(), strings.TrimSpace(err.Error()+" "+first))
			}
			return nil
		case <-time.After(200 * time.Millisecond):
			_ = bar.Set64(folderSize(cache))
		}
	}
}

func folderSize(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

func (b build) unpack(tarball, target string, progress io.Writer) error {
	file, err := os.Open(tarball)
	if err != nil {
		return err
	}
	defer file.Close()
	digest := sha512.New()
	size, err := io.Copy(digest, file)
	if err != nil {
		return err
	}
	if got := base64.StdEncoding.EncodeToString(digest.Sum(nil)); b.sha512 != "" && got != b.sha512 {
		return fmt.Errorf("the download's SHA-512 is %s, not the expected %s", got, b.sha512)
	}
	unzipped, err := gzip.NewReader(io.NewSectionReader(file, 0, size))
	if err != nil {
		return err
	}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in the download: %w", libraryName, err)
		}
		if header.Name != "package/"+libraryName { // also on macOS
			continue
		}
		out, err := os.Create(target)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.MultiWriter(out, output.NewProgress(progress, header.Size, "unpacking", progressbar.OptionShowBytes(true))), archive)
		return errors.Join(err, out.Sync(), out.Close())
	}
}
