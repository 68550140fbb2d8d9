package capture

import (
	"net/netip"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

const initiationMessage = 4 // BMP's type

// sessions turns captured BMP into the records that a collector would have made
// of it. A connection may go on from one file to the next.
type sessions struct {
	site string
	emit func(*schemas.BMPRecord) error
	open map[netip.AddrPort]*schemas.BMPRecord // each one's next record
	last uint64                                // the greatest session number so far
}

// newSessions numbers its sessions above after.
func newSessions(site string, after uint64, emit func(*schemas.BMPRecord) error) *sessions {
	return &sessions{site: site, last: after, emit: emit, open: map[netip.AddrPort]*schemas.BMPRecord{}}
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
		s.last++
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

// sendAlive tells workers that the open sessions hold nothing more up to t.
func (s *sessions) sendAlive(t schemas.Timestamp) error {
	for _, next := range s.open {
		if err := s.send(next, max(t, next.Time), schemas.BMPAlive, nil); err != nil {
			return err
		}
	}
	return nil
}
