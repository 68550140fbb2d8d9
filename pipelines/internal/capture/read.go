// Package capture feeds files to the pipeline in place of routers: packet
// captures and MRT dumps, to standard output or to Kafka.
package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// Stdin is the file name that stands for standard input.
const Stdin = "-"

const initiationMessage = 4 // BMP's type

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
		err = errors.New("not a pcap or pcapng capture, nor an MRT dump")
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
func readMRT(ctx context.Context, path string, at schemas.Timestamp, visit func(*schemas.BMPRecord) error) error {
	file, err := os.Open(path)
	if err != nil {
		return badFile(path, err)
	}
	defer file.Close()
	var stopped error
	err = ingest.ReadMRT(file, uint64(time.Now().UnixNano()), at, func(r *schemas.BMPRecord) error {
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

// sessions turns captured BMP into the records that a collector would have made
// of it. A connection may go on from one file to the next.
type sessions struct {
	site string
	emit func(*schemas.BMPRecord) error
	open map[netip.AddrPort]*schemas.BMPRecord // each one's next record
	last uint64                                // the greatest session number so far
}

func newSessions(site string, emit func(*schemas.BMPRecord) error) *sessions {
	return &sessions{site: site, emit: emit, open: map[netip.AddrPort]*schemas.BMPRecord{}}
}

func (s *sessions) add(item ingest.CaptureItem) error {
	next := s.open[item.Source]
	if item.Closed {
		if delete(s.open, item.Source); next == nil {
			return nil
		}
		return s.send(next, item.Time, schemas.BMPClosed, []byte("the capture shows the connection closing"))
	}
	// An Initiation long after the last message is a new session on the same port.
	if next == nil || item.Payload[5] == initiationMessage && item.Time.Sub(next.Time).Abs() > time.Minute {
		s.last = max(s.last+1, uint64(item.Time))
		next = &schemas.BMPRecord{Router: schemas.RouterID{Site: s.site, Addr: item.Source.Addr()}, Session: s.last}
		s.open[item.Source] = next
		if err := s.send(next, item.Time, schemas.BMPOpened, nil); err != nil {
			return err
		}
	}
	// A run that waited behind a lost segment can be too long for one record.
	for rest := item.Payload; len(rest) > 0; {
		end := len(rest)
		if end > ingest.MaxBMPMessage {
			end, _ = ingest.SplitBMP(rest) // the capture has framed it
		}
		if err := s.send(next, item.Time, schemas.BMPMessages, rest[:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

func (s *sessions) send(next *schemas.BMPRecord, t schemas.Timestamp, kind schemas.BMPKind, payload []byte) error {
	next.Time = t
	record := *next
	record.Kind, record.Payload = kind, payload
	next.Sequence++
	return s.emit(&record)
}

// markAlive tells workers that the open sessions hold nothing more up to t.
func (s *sessions) markAlive(t schemas.Timestamp) error {
	for _, next := range s.open {
		if err := s.send(next, max(t, next.Time), schemas.BMPAlive, nil); err != nil {
			return err
		}
	}
	return nil
}
