package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/atomicfile"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/internal/enginesecret"
)

const (
	// dataFormat rises whenever an older release could misread the data folder,
	// as after an upgrade of an embedded engine that changes its files.
	dataFormat = 1
	formatFile = "weir-format"
)

// DataFolder returns where an embedded engine keeps its files, which only their owner
// can reach, and its secret. It creates data_dir, and refuses one that a newer release has written.
func (e *Env) DataFolder(engine string) (dir, secret string, err error) {
	dir = filepath.Join(e.Config.DataDir, engine)
	if err = claimFormat(e.Config.DataDir); err == nil {
		secret, err = enginesecret.Create(e.Config.DataDir)
	}
	if err == nil {
		err = errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700))
	}
	if err != nil {
		return "", "", fmt.Errorf("data_dir: %w", err)
	}
	return dir, secret, nil
}

func claimFormat(dir string) error {
	path := filepath.Join(dir, formatFile)
	text, err := bounded.ReadFile(path, 1<<10)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
		return atomicfile.CreateIfMissing(path, fmt.Appendln(nil, dataFormat), 0o600)
	} else if err != nil {
		return err
	}
	switch format, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || format < 1:
		return fmt.Errorf("%s does not hold a format number; restore it, or set another folder", path)
	case format > dataFormat:
		return fmt.Errorf("%s has format %d, and this release reads up to %d; upgrade Weir, or set another folder", dir, format, dataFormat)
	}
	return nil
}
