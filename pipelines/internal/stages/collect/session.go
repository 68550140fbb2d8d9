package collect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

const (
	// A worker holds a flow until its router's watermark passes the flow's time,
	// so alive events are frequent while flows arrive.
	busyAliveInterval = 250 * time.Millisecond
	idleAliveInterval = 2 * time.Second
	// roomWait is how long a full buffer may hold a router up. It tells a Kafka
	// that is slower than a table dump from one that is down.
	roomWait = 5 * time.Second
	readSize = 64 << 10
	// routeMonitoring is the type of the BMP message that carries routes.
	routeMonitoring = 0
)

var (
	errNoRoom   = errors.New("collect.buffer is full")
	errStopping = errors.New("the collector is stopping")
	errResend   = errors.New("a worker lacks some of the router's routes, so it has to send them again")
)

// protocol is how one connection speaks of routes. Whatever it is, weir.bmp
// gets BMP messages.
type protocol interface {
	// receive takes the whole messages at the start of b, and returns their length
	// and what they are in BMP. Both count even if there is an error.
	receive(b []byte) (used int, messages []byte, err error)
	// timeout returns how long the next message may take to arrive, and whether
	// that time starts only with its first byte.
	timeout() (limit time.Duration, mayIdle bool)
	// close ends the connection.
	close(reason error)
}

// session is one router's connection. It opens in the log with its first whole
// message, so that a port scan or a health check displaces no real session.
type session struct {
	*routeListener
	conn      net.Conn
	protocol  protocol
	addr      netip.Addr
	connected time.Time
	interrupt chan error // why another goroutine wants the session ended

	id        atomic.Uint64 // 0 until it opens
	hasRoutes atomic.Bool

	record schemas.BMPRecord // the last one sent
	unsent []byte            // the start of a message
}

// end makes the session stop. Any goroutine may call it.
func (s *session) end(reason error) {
	select {
	case s.interrupt <- reason:
		_ = s.conn.SetReadDeadline(time.Now()) // or else the next read ends in busyAliveInterval
	default:
	}
}

// serve runs the session to its end, and returns the reason unless it is an ordinary one.
func (s *session) serve(ctx context.Context) error {
	s.connections.Inc()
	defer s.connections.Dec()
	reason := s.relay(ctx)
	if errors.Is(reason, errNoRoom) {
		s.drops.sessionBlock.Add(1)
	}
	s.protocol.close(reason)
	if s.opened() {
		s.send(schemas.BMPClosed, schemas.At(time.Now()), []byte(reason.Error()))
		s.env.Log.Info(s.name+" session closed", "router", s.addr, "reason", reason)
	}
	if errors.Is(reason, io.EOF) || errors.Is(reason, errStopping) {
		return nil
	}
	return reason
}

func (s *session) opened() bool { return s.id.Load() != 0 }

// relay copies messages to the outbox, and returns why it stopped.
func (s *session) relay(ctx context.Context) error {
	s.unsent = make([]byte, 0, readSize)
	waitingSince := s.connected
	var stopBy time.Time
	for {
		if ctx.Err() != nil && stopBy.IsZero() {
			stopBy = time.Now().Add(socketDrain)
		}
		between := len(s.unsent) == 0
		_ = s.conn.SetReadDeadline(time.Now().Add(busyAliveInterval))
		n, readErr := s.conn.Read(s.unsent[len(s.unsent):cap(s.unsent)])
		s.unsent = s.unsent[:len(s.unsent)+n]
		now := time.Now()
		used, err := s.forward(schemas.At(now))
		limit, mayIdle := s.protocol.timeout()
		if used > 0 || mayIdle && between {
			waitingSince = time.Now() // a wait for room is no silence of the router
		}
		quiet := errors.Is(readErr, os.ErrDeadlineExceeded)
		switch {
		case err != nil:
			return err
		case readErr != nil && !quiet:
			return readErr
		case len(s.interrupt) > 0:
			return <-s.interrupt
		case !stopBy.IsZero() && (quiet || now.After(stopBy)):
			return errStopping
		case now.Sub(waitingSince) > limit:
			s.drops.silent.Add(1)
			return fmt.Errorf("no whole %s message within %v: %w", s.name, limit, os.ErrDeadlineExceeded)
		}
		s.sendAlive(schemas.At(now))
	}
}

// forward sends the whole messages that have arrived, as one record.
func (s *session) forward(now schemas.Timestamp) (used int, err error) {
	used, messages, err := s.protocol.receive(s.unsent)
	if len(messages) > 0 {
		if !s.awaitRoom() {
			return used, errNoRoom
		}
		if !s.opened() {
			s.record.Session = uint64(now)
			s.id.Store(s.record.Session)
			s.send(schemas.BMPOpened, now, []byte(s.opening))
			s.env.Log.Info(s.name+" session opened", "router", s.addr)
		}
		s.send(schemas.BMPMessages, now, messages)
		s.count(messages)
	}
	if used > 0 {
		s.unsent = s.unsent[:copy(s.unsent, s.unsent[used:])]
	}
	if len(s.unsent) == cap(s.unsent) { // the protocol has bounded the message's length
		s.unsent = append(make([]byte, 0, 2*len(s.unsent)), s.unsent...)
	}
	return used, err
}

func (s *session) count(messages []byte) {
	count, routes := 0, false
	for n, _ := ingest.SplitBMP(messages); n > 0; n, _ = ingest.SplitBMP(messages) {
		count, routes = count+1, routes || messages[5] == routeMonitoring
		messages = messages[n:]
	}
	if routes {
		s.hasRoutes.Store(true)
	}
	s.messages.Add(float64(count))
}

func (s *session) awaitRoom() bool {
	for deadline := time.Now().Add(roomWait); s.routes.full(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (s *session) sendAlive(now schemas.Timestamp) {
	interval := idleAliveInterval
	if schemas.Timestamp(s.lastDatagram.Load()) >= s.record.Time {
		interval = busyAliveInterval
	}
	if s.opened() && now.Sub(s.record.Time) >= interval && !s.routes.full() {
		s.send(schemas.BMPAlive, now, nil)
	}
}

func (s *session) send(kind schemas.BMPKind, now schemas.Timestamp, payload []byte) {
	s.record.Kind, s.record.Time, s.record.Payload = kind, now, payload
	s.routes.send(s.addr, &s.record, len(payload))
	s.record.Sequence++
}
