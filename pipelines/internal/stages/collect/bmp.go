package collect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	// A worker holds a flow until its router's marks pass the flow's time, so
	// marks are frequent while flows arrive.
	busyMarkInterval = 250 * time.Millisecond
	idleMarkInterval = 2 * time.Second
	// firstMessageWait frees the place of a connection that never speaks.
	firstMessageWait = 5 * time.Minute
	// roomWait is how long a full buffer may hold a router up. It tells a Kafka
	// that is slower than a table dump from one that is away.
	roomWait = 5 * time.Second
	readSize = 64 << 10
)

var (
	errNoRoom   = errors.New("collect.buffer is full")
	errStopping = errors.New("the collector is stopping")
	errSilent   = fmt.Errorf("no BMP message within %v", firstMessageWait)
)

// acceptSessions serves BMP connections until ctx ends.
func (c *collector) acceptSessions(ctx context.Context) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	context.AfterFunc(ctx, func() { _ = c.station.Close() })
	places := semaphore.NewWeighted(int64(c.env.Config.Collect.MaxSessions))
	logLimit := retry.Occasionally()
	warn := func(message string, args ...any) { logLimit.Do(func() { c.env.Log.Warn(message, args...) }) }
	for ctx.Err() == nil {
		conn, err := c.station.Accept()
		if err != nil { // such as no file descriptor left; the open sessions go on
			if retry.Sleep(ctx, 100*time.Millisecond) {
				warn("cannot accept a BMP connection", "error", err)
			}
			continue
		}
		remote, _ := conn.RemoteAddr().(*net.TCPAddr)
		router := schemas.RouterID{Site: c.env.Config.Site, Addr: plain(remote.AddrPort()).Addr()}
		switch {
		case !c.allows(router.Addr):
			c.drops.notAllowed.Add(1)
			warn("refusing BMP: not in collect.allow", "router", router.Addr)
			_ = conn.Close()
		case !places.TryAcquire(1):
			c.drops.sessionLimit.Add(1)
			warn("refusing BMP: collect.max_sessions is reached", "router", router.Addr)
			_ = conn.Close()
		default:
			sessions.Go(func() {
				defer places.Release(1)
				s := &session{collector: c, conn: conn, record: schemas.BMPRecord{Router: router}}
				if err := s.serve(ctx); err != nil {
					warn("closed a BMP connection", "router", router.Addr, "reason", err)
				}
			})
		}
	}
	return nil
}

// session is one router's connection. It opens in the log with its first whole
// message, so that a port scan or a health check displaces no real session.
type session struct {
	*collector
	conn   net.Conn
	record schemas.BMPRecord // the last one sent
	unsent []byte            // the start of a message
}

// serve runs the session to its end, and returns the reason unless it is an ordinary one.
func (s *session) serve(ctx context.Context) error {
	defer s.conn.Close()
	s.sessions.Inc()
	defer s.sessions.Dec()
	reason := s.relay(ctx)
	if errors.Is(reason, errNoRoom) {
		s.drops.sessionBlock.Add(1)
	}
	if s.opened() {
		s.send(schemas.BMPClosed, schemas.At(time.Now()), []byte(reason.Error()))
		s.env.Log.Info("BMP session closed", "router", s.record.Router.Addr, "reason", reason)
	}
	if errors.Is(reason, io.EOF) || errors.Is(reason, errStopping) {
		return nil
	}
	return reason
}

func (s *session) opened() bool { return s.record.Session != 0 }

// relay copies messages to the outbox, and returns why it stopped.
func (s *session) relay(ctx context.Context) error {
	connected := time.Now()
	s.unsent = make([]byte, 0, readSize)
	var stopBy time.Time
	for {
		if ctx.Err() != nil && stopBy.IsZero() {
			stopBy = time.Now().Add(socketDrain)
		}
		_ = s.conn.SetReadDeadline(time.Now().Add(busyMarkInterval))
		n, err := s.conn.Read(s.unsent[len(s.unsent):cap(s.unsent)])
		s.unsent = s.unsent[:len(s.unsent)+n]
		now := time.Now()
		if err := s.forward(schemas.At(now)); err != nil {
			return err
		}
		quiet := errors.Is(err, os.ErrDeadlineExceeded)
		switch {
		case err != nil && !quiet:
			return err
		case !stopBy.IsZero() && (quiet || now.After(stopBy)):
			return errStopping
		case !s.opened() && now.Sub(connected) > firstMessageWait:
			return errSilent
		}
		s.markAlive(schemas.At(now))
	}
}

// forward sends the whole messages that have arrived, as one record.
func (s *session) forward(now schemas.Timestamp) error {
	var whole, count int
	n, framing := ingest.SplitBMP(s.unsent)
	for ; n > 0; n, framing = ingest.SplitBMP(s.unsent[whole:]) {
		whole += n
		count++
	}
	if count > 0 {
		if !s.awaitRoom() {
			return errNoRoom
		}
		if !s.opened() {
			s.record.Session = uint64(now)
			s.send(schemas.BMPOpened, now, nil)
			s.env.Log.Info("BMP session opened", "router", s.record.Router.Addr)
		}
		s.send(schemas.BMPMessages, now, s.unsent[:whole])
		s.bmpMessages.Add(float64(count))
		s.unsent = s.unsent[:copy(s.unsent, s.unsent[whole:])]
	}
	if framing != nil {
		s.drops.badFraming.Add(1)
		return framing
	}
	if len(s.unsent) == cap(s.unsent) { // SplitBMP has bounded the message's length
		s.unsent = append(make([]byte, 0, 2*len(s.unsent)), s.unsent...)
	}
	return nil
}

func (s *session) awaitRoom() bool {
	for deadline := time.Now().Add(roomWait); s.routes.full(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (s *session) markAlive(now schemas.Timestamp) {
	interval := idleMarkInterval
	if schemas.Timestamp(s.lastDatagram.Load()) >= s.record.Time {
		interval = busyMarkInterval
	}
	if s.opened() && now.Sub(s.record.Time) >= interval && !s.routes.full() {
		s.send(schemas.BMPAlive, now, nil)
	}
}

func (s *session) send(kind schemas.BMPKind, now schemas.Timestamp, payload []byte) {
	s.record.Kind, s.record.Time, s.record.Payload = kind, now, payload
	s.routes.send(s.record.Router.Addr, &s.record, len(payload))
	s.record.Sequence++
}
