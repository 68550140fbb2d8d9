// Package atomicfile writes small files so that neither a reader nor a crash
// leaves anyone with half of one. The file and its folder are synced.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// draftSuffix is the one that the embedded Kafka clears away as it starts.
const draftSuffix = ".tmp"

// Replace writes a file that has one writer at a time. It reuses the name of
// its draft, so that repeated crashes do not fill the disk.
func Replace(path string, data []byte, mode fs.FileMode) error {
	draft := path + draftSuffix
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := write(draft, data, mode); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return syncFolder(path)
}

// CreateIfMissing leaves a file that exists as it is. Of several processes that
// call it at once, all then read what the first one wrote.
func CreateIfMissing(path string, data []byte, mode fs.FileMode) error {
	draft := path + "." + rand.Text() + draftSuffix
	if err := write(draft, data, mode); err != nil {
		return err
	}
	defer os.Remove(draft)
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(path)
}

func write(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func syncFolder(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
