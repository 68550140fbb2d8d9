// Package rtr is the router's side of the RPKI-to-Router protocol, in version 1
// (RFC 8210) and version 0 (RFC 6810). It has no clock: the caller sets deadlines.
package rtr

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/rpki"
)

// The intervals of RFC 8210, section 6. Version 0 has none of its own.
const (
	defaultRefresh = time.Hour
	defaultExpire  = 2 * time.Hour
	longestExpire  = 48 * time.Hour
)

// Data is all that a cache has, as of one End of Data.
type Data struct {
	Set     rpki.Set
	Refresh time.Duration // after which to ask again
	Expire  time.Duration // after which the set is no longer to be used
}

// Session is one connection to a cache. After an error it must be closed.
type Session struct {
	in     *bufio.Reader
	out    io.Writer
	buffer []byte

	version  uint8
	agreed   bool // on the version
	synced   bool // id, serial and set are the cache's
	id       uint16
	serial   uint32
	set      rpki.Set
	notified bool // of a serial, during an answer
	latest   uint32
}

// NewSession starts with a version, and goes on in a lower one if the cache answers in that.
func NewSession(conn io.ReadWriter, version uint8) *Session {
	return &Session{in: bufio.NewReaderSize(conn, maxPDULen), out: conn, buffer: make([]byte, maxPDULen), version: version}
}

// Answered reports whether the cache has answered in a version that both speak.
func (s *Session) Answered() bool { return s.agreed }

// Wait returns nil once the cache has sent something. After a
// deadline error, the session is still usable.
func (s *Session) Wait() error {
	if s.notified && s.latest != s.serial {
		return nil
	}
	_, err := s.in.Peek(1)
	return err
}

// errReset is a Cache Reset, by which a cache asks for a Reset Query.
var errReset = errors.New("the cache answered a Reset Query with a Cache Reset")

// Sync asks for what has changed, or at first for everything. An answer counts
// only if it reaches its End of Data.
func (s *Session) Sync() (Data, error) {
	data, err := s.query()
	if errors.Is(err, errReset) && s.synced {
		s.synced = false
		data, err = s.query()
	}
	if f, ok := errors.AsType[*protocolError](err); ok && f.pdu.kind() != errorReport {
		_, _ = s.out.Write(f.report(s.version)) // the session ends either way
	}
	return data, err
}

func (s *Session) query() (Data, error) {
	ask := newPDU(s.version, resetQuery, 0, nil)
	if s.synced {
		ask = newPDU(s.version, serialQuery, s.id, binary.BigEndian.AppendUint32(nil, s.serial))
	}
	if _, err := s.out.Write(ask); err != nil {
		return Data{}, err
	}
	switch p, err := s.next(); {
	case err != nil:
		return Data{}, err
	case p.kind() == cacheReset:
		return Data{}, errReset
	case p.kind() != cacheResponse:
		return Data{}, protocolErrorf(corruptData, p, "its answer starts with a PDU of type %d", p.kind())
	case s.synced && p.field() != s.id:
		return Data{}, protocolErrorf(corruptData, p, "its session changed from %d to %d", s.id, p.field())
	default:
		s.id, s.notified = p.field(), false
	}
	return s.readAnswer()
}

func (s *Session) readAnswer() (Data, error) {
	a := answer{changes: map[rpki.VRP]bool{}}
	if s.synced {
		a.old = s.set
	}
	for count := 0; count <= 2*rpki.MaxVRPs; count++ {
		p, err := s.next()
		if err != nil {
			return Data{}, fmt.Errorf("the answer was %w after %d PDUs: %w", rpki.ErrCutOff, count, err)
		}
		switch p.kind() {
		case ipv4Prefix, ipv6Prefix:
			if err := a.take(p); err != nil {
				return Data{}, err
			}
		case routerKey: // for BGPsec
		case endOfData:
			if p.field() != s.id {
				return Data{}, protocolErrorf(corruptData, p, "its session changed from %d to %d", s.id, p.field())
			}
			s.set, s.serial, s.synced = a.result(), p.word(8), true
			return withIntervals(s.set, p), nil
		default:
			return Data{}, protocolErrorf(unsupportedType, p, "its answer has a PDU of type %d", p.kind())
		}
	}
	return Data{}, rpki.ErrTooLarge
}

// next returns the next PDU that is neither a Serial Notify nor an Error Report.
func (s *Session) next() (pdu, error) {
	for {
		p, err := readPDU(s.in, s.buffer)
		switch {
		case err != nil:
			return nil, err
		case p.kind() == serialNotify: // of any version, at the start
			s.notified, s.latest = true, p.word(8)
			continue
		case p.kind() == errorReport:
			err = p.reportedError()
			s.agreed = s.agreed || p.version() == s.version && !errors.Is(err, ErrVersion)
			return nil, err
		case p.version() > s.version || s.agreed && p.version() != s.version:
			return nil, protocolErrorf(unexpectedVersion, p, "it sent a PDU of version %d in a session of version %d", p.version(), s.version)
		}
		s.version, s.agreed = p.version(), true
		return p, nil
	}
}

func withIntervals(set rpki.Set, end pdu) Data {
	d := Data{set, defaultRefresh, defaultExpire}
	if end.version() > 0 {
		d.Refresh = cmp.Or(time.Duration(end.word(12))*time.Second, d.Refresh)
		d.Expire = min(cmp.Or(time.Duration(end.word(20))*time.Second, d.Expire), longestExpire)
	}
	d.Refresh = min(d.Refresh, d.Expire/2) // a cache that is up must never expire
	return d
}

// answer gathers the Prefix PDUs that lead on from a set.
type answer struct {
	old     rpki.Set
	first   []rpki.VRP        // the announcements, if there is no old set and no withdrawal yet
	changes map[rpki.VRP]bool // true for an announcement
}

func (a *answer) take(p pdu) error {
	v, announce, err := p.vrp()
	if err != nil {
		return err
	}
	if announce && len(a.old) == 0 && len(a.changes) == 0 {
		a.first = append(a.first, v)
		return nil
	}
	if a.first != nil {
		a.old, a.first = rpki.NewSet(a.first), nil
	}
	has, changed := a.changes[v]
	if !changed {
		has = a.old.Has(v)
	}
	switch {
	case has && announce:
		return protocolErrorf(duplicateAnnouncement, p, "it announced %v again", v)
	case !has && !announce:
		return protocolErrorf(unknownWithdrawal, p, "it withdrew %v, which it had not announced", v)
	}
	a.changes[v] = announce
	return nil
}

func (a *answer) result() rpki.Set {
	if a.first != nil {
		return rpki.NewSet(a.first)
	} else if len(a.changes) == 0 {
		return a.old
	}
	var withdrawn, announced []rpki.VRP
	for v, announce := range a.changes {
		if announce {
			announced = append(announced, v)
		} else {
			withdrawn = append(withdrawn, v)
		}
	}
	return rpki.NewSet(slices.Concat(a.old.Without(rpki.NewSet(withdrawn)), announced))
}
