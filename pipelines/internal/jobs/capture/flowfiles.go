package capture

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/jobs/capture/flowfile"
	"github.com/weirflow/weir/schemas"
)

// FlowFileOptions supply what nfdump's JSON and IPFIX files leave out.
type FlowFileOptions struct {
	Zone     *time.Location // of nfdump's times; nil is this host's
	Exporter netip.Addr     // of flows that name none
}

func (o FlowFileOptions) newConverter(c *config.Config, send func(schemas.Datagram) error) *flowfile.Converter {
	return flowfile.NewConverter(flowfile.Options{Zone: o.Zone, Exporter: o.Exporter, Rate: func(addr netip.Addr) uint32 {
		var force, fallback uint32
		for _, s := range config.Covering(c.Enrich.Sampling, c.Site, addr) {
			force, fallback = cmp.Or(force, s.Force), cmp.Or(fallback, s.Default)
		}
		return cmp.Or(force, fallback)
	}}, send)
}

// flowSource is a file that may hold stored flows, and can be read again and again.
type flowSource struct {
	path   string
	format flowfile.Format
	file   *os.File // nil while a regular file is not being read
	piped  bool     // file is a copy, which has no name
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return path == Stdin || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// openFlowSource finds a file's format. It copies a pipe to a temporary file.
func openFlowSource(ctx context.Context, path string, stdin io.Reader, p *progress) (s *flowSource, err error) {
	s = &flowSource{path: path, piped: isPipe(path)}
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return nil, badFile(path, err)
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return nil, badFile(path, errors.New("this is a folder; name its files or, if nfcapd wrote them, run nfdump -R FOLDER -o json | weir import -"))
		}
		stdin = file
	}
	if !s.piped {
		if _, s.format, err = flowfile.Open(stdin); errors.Is(err, flowfile.ErrNfcapd) {
			return nil, badFile(path, err)
		}
		return s, nil // the readers of other formats report any other fault
	}
	if s.file, err = os.CreateTemp("", "weir-import-"); err != nil {
		return nil, fmt.Errorf("copying %s: %w; set TMPDIR to a folder with room", path, err)
	}
	_ = os.Remove(s.file.Name()) // so that a kill leaves nothing behind
	// A read from a pipe cannot be interrupted, so the copy may outlast ctx by one.
	copied := make(chan error, 1)
	p.begin("reading the pipe", Bytes, -1)
	go func() { copied <- s.copy(p.reader(stdin)) }()
	select {
	case err = <-copied:
		p.end()
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		_ = s.file.Close()
		return nil, err
	}
	return s, nil
}

func (s *flowSource) copy(pipe io.Reader) error {
	in, format, err := flowfile.Open(pipe)
	if err != nil {
		return badFile(s.path, err)
	} else if _, err := in.Peek(1); err != nil {
		return badFile(s.path, errors.New("nothing came from the pipe"))
	} else if format == flowfile.Other {
		return badFile(s.path, errors.New("this is neither nfdump -o json nor IPFIX; a capture or an MRT dump must be a regular file"))
	}
	s.format = format
	out, err := zstd.NewWriter(s.file, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if err = cmp.Or(err, out.Close()); err != nil {
		return fmt.Errorf("copying %s to %s, which TMPDIR sets: %w; nothing was imported", s.path, os.TempDir(), err)
	}
	return nil
}

// source starts the file anew on each call. wrap sees the bytes as they are stored.
func (s *flowSource) source(wrap func(io.Reader) io.Reader) flowfile.Source {
	return func() (in *bufio.Reader, err error) {
		if s.file == nil {
			s.file, err = os.Open(s.path)
		} else {
			_, err = s.file.Seek(0, io.SeekStart)
		}
		if err == nil {
			in, _, err = flowfile.Open(wrap(s.file))
		}
		return in, err
	}
}

// rest closes a regular file until it is read again, since there may be thousands.
func (s *flowSource) rest() {
	if !s.piped {
		s.close()
	}
}

func (s *flowSource) close() {
	if s.file != nil {
		_ = s.file.Close() // it holds nothing to keep
		s.file = nil
	}
}

// inspectedBytes returns how many bytes it takes reading to inspect the file.
func (s *flowSource) inspectedBytes() int64 {
	info, err := os.Stat(s.path)
	if s.piped {
		info, err = s.file.Stat()
	}
	switch {
	case err != nil, s.format == flowfile.Other:
		return 0
	case s.format == flowfile.IPFIX: // it is read twice
		return 2 * info.Size()
	}
	return info.Size()
}
