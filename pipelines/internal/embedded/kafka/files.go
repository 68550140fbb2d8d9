package kafka

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	_ "unsafe" // for go:linkname

	"github.com/twmb/franz-go/pkg/kfake"
)

// withFS gives kfake a file system. kfake does not export the option, so the two
// interfaces below must have exactly the methods of its own. A test compares them.
//
//go:linkname withFS github.com/twmb/franz-go/pkg/kfake.withFS
func withFS(fileSystem) kfake.Opt

type fileSystem interface {
	OpenFile(name string, flag int, perm os.FileMode) (file, error)
	Rename(oldpath, newpath string) error
	Remove(name string) error
	RemoveAll(path string) error
	MkdirAll(path string, perm os.FileMode) error
	ReadDir(name string) ([]os.DirEntry, error)
	ReadFile(name string) ([]byte, error)
	Stat(name string) (os.FileInfo, error)
}

type file interface {
	io.ReadWriteSeeker
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// files is the disk as kfake sees it, with two changes to Sync.
//
// An index is never synced, which halves what a small batch costs the disk. Nothing
// is lost with its entries; see fitIndex. Any other sync that fails counts as a failed
// write, whereas kfake would acknowledge the batch.
type files struct{ fail func(error) }

// The linker drops a method that it sees no call of, and kfake calls this one by another type.
var openFile = fileSystem.OpenFile

func (f files) option() kfake.Opt {
	runtime.KeepAlive(openFile)
	return withFS(f)
}

func (f files) OpenFile(name string, flag int, perm os.FileMode) (file, error) {
	opened, err := os.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return brokerFile{opened, f.fail}, nil
}

func (files) Rename(oldpath, newpath string) error         { return os.Rename(oldpath, newpath) }
func (files) Remove(name string) error                     { return os.Remove(name) }
func (files) RemoveAll(path string) error                  { return os.RemoveAll(path) }
func (files) MkdirAll(path string, perm os.FileMode) error { return os.MkdirAll(path, perm) }
func (files) ReadDir(name string) ([]os.DirEntry, error)   { return os.ReadDir(name) }
func (files) ReadFile(name string) ([]byte, error)         { return os.ReadFile(name) }
func (files) Stat(name string) (os.FileInfo, error)        { return os.Stat(name) }

type brokerFile struct {
	*os.File
	fail func(error)
}

func (f brokerFile) Sync() error {
	if filepath.Ext(f.Name()) == ".idx" {
		return nil
	}
	err := f.File.Sync()
	if err != nil {
		f.fail(err)
	}
	return err
}
