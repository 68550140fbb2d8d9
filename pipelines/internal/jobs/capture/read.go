// Package capture feeds files to the pipeline in place of routers: packet
// captures, MRT dumps and files of stored flows, to standard output or to Kafka.
package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// Stdin is the file name that stands for standard input.
const Stdin = "-"

// fileError is a fault in a file, as opposed to one in where its content goes.
// The other files are still read.
type fileError struct {
	path string
	err  error
}

func (e fileError) Error() string { return fmt.Sprintf("%s: %v", e.path, e.err) }
func (e fileError) Unwrap() error { return e.err }

func badFile(path string, err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, ingest.ErrNotCapture) {
		err = errors.New("not a pcap or pcapng capture, an MRT dump, an IPFIX file or the output of nfdump -o json")
	}
	return fileError{path, err}
}

func isFileError(err error) bool {
	_, ok := errors.AsType[fileError](err)
	return ok
}

// isMRT reads only regular files, so that a pipe keeps its bytes.
func isMRT(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if _, err := ingest.OpenCapture(file); !errors.Is(err, ingest.ErrNotCapture) {
		return false
	}
	_, err = file.Seek(0, io.SeekStart)
	return err == nil && ingest.IsMRT(file)
}

// readMRT gives a dump's records the time at, or their own if it is zero.
func readMRT(ctx context.Context, path string, session uint64, at schemas.Timestamp, visit func(*schemas.BMPRecord) error) error {
	file, err := os.Open(path)
	if err != nil {
		return badFile(path, err)
	}
	defer file.Close()
	var stopped error
	err = ingest.ReadMRT(file, session, at, func(r *schemas.BMPRecord) error {
		if stopped = ctx.Err(); stopped == nil {
			stopped = visit(r)
		}
		return stopped
	})
	if err != nil && stopped == nil {
		return badFile(path, err)
	}
	return stopped
}

func readCapture(ctx context.Context, path string, stdin io.Reader, visit func(ingest.CaptureItem) error) (ingest.CaptureCounts, error) {
	in := stdin
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return ingest.CaptureCounts{}, badFile(path, err)
		}
		defer file.Close()
		in = file
	}
	c, err := ingest.OpenCapture(in)
	if err != nil {
		return ingest.CaptureCounts{}, badFile(path, err)
	}
	for ctx.Err() == nil {
		item, err := c.Next()
		if err == io.EOF { //nolint:errorlint // one that is wrapped is a fault
			break
		} else if err != nil {
			return c.Counts(), badFile(path, err)
		}
		if err := visit(item); err != nil {
			return c.Counts(), err
		}
	}
	return c.Counts(), ctx.Err()
}
