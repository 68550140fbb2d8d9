package collect

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	// maxPerAddress is enough for a router that reconnects while its earlier
	// connections are still half open. Only its latest session counts anyway.
	maxPerAddress = 8
	// headStart is how long a new connection's silence is not held against it.
	headStart = time.Second
)

// messageTimeout is how long a new connection may stay silent, and how long
// the rest of a message may take. Routers speak as soon as they connect.
var messageTimeout = 30 * time.Second

var errDisplaced = errors.New("a newer connection needed its place")

// routeListener accepts the routers of one protocol.
type routeListener struct {
	*collector
	name    string // of the protocol
	opening string // the payload of its sessions' first records
	admit   func(*session) (protocol, error)
	socket  *net.TCPListener

	messages    prometheus.Counter
	connections prometheus.Gauge

	mu       sync.Mutex
	sessions []*session // oldest first
}

func (c *collector) newRouteListener(name, sessionsMetric, messagesMetric, messagesHelp string) *routeListener {
	return &routeListener{
		collector: c, name: name,
		messages:    c.env.NewCounter(messagesMetric, messagesHelp),
		connections: c.env.NewGauge(sessionsMetric, "Open "+name+" connections."),
	}
}

// listen binds the address that a config key gives, unless it is empty.
func (l *routeListener) listen(ctx context.Context, key, address string) (err error) {
	if address == "" {
		return nil
	}
	if l.socket, err = l.env.Sockets.ListenTCP(ctx, address); err != nil {
		return stage.ListenError(key, address, err)
	}
	l.listeners = append(l.listeners, l)
	return nil
}

// accept serves connections until ctx ends.
func (l *routeListener) accept(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, func() { _ = l.socket.Close() })
	logLimit := retry.Occasionally()
	warn := func(what string, args ...any) {
		logLimit.Do(func() { l.env.Log.Warn(what+" a "+l.name+" connection", args...) })
	}
	for ctx.Err() == nil {
		conn, err := l.socket.Accept()
		if err != nil { // such as no file descriptor left; the open sessions go on
			if retry.Sleep(ctx, 100*time.Millisecond) {
				warn("cannot accept", "error", err)
			}
			continue
		}
		s := &session{routeListener: l, conn: conn, addr: addrOf(conn.RemoteAddr()), connected: time.Now(), interrupt: make(chan error, 1)}
		s.record.Router = schemas.RouterID{Site: l.env.Config.Site, Addr: s.addr}
		if s.protocol, err = l.admit(s); err == nil {
			err = l.enter(s)
		}
		if err != nil {
			warn("refused", "router", s.addr, "reason", err)
			_ = conn.Close()
			continue
		}
		running.Go(func() {
			defer l.leave(s)
			if err := s.serve(ctx); err != nil {
				warn("closed", "router", s.addr, "reason", err)
			}
		})
	}
	return nil
}

func addrOf(a net.Addr) netip.Addr {
	tcp, _ := a.(*net.TCPAddr)
	return plain(tcp.AddrPort()).Addr()
}

// enter gives a connection a place. An address that has too many gives up one
// of its own. When all places are taken, one that has brought no route goes.
func (l *routeListener) enter(s *session) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var own []*session
	for _, other := range l.sessions {
		if other.addr == s.addr {
			own = append(own, other)
		}
	}
	if len(own) >= maxPerAddress {
		l.displace(cmp.Or(leastUseful(own), own[0]))
	} else if len(l.sessions) >= l.env.Config.Collect.MaxSessions {
		idle := leastUseful(l.sessions)
		if idle == nil {
			l.drops.sessionLimit.Add(1)
			return errors.New("collect.max_sessions is reached")
		}
		l.displace(idle)
	}
	l.sessions = append(l.sessions, s)
	return nil
}

// leastUseful returns the oldest connection that stays silent, or else the
// oldest that has brought no route, or else nil. A lone connection that has only
// just come is no silent one yet.
func leastUseful(sessions []*session) *session {
	var silent, routeless *session
	for _, s := range sessions {
		switch {
		case s.opened():
			if routeless == nil && !s.hasRoutes.Load() {
				routeless = s
			}
		case silent != nil:
			return silent
		case time.Since(s.connected) > headStart:
			return s
		default:
			silent = s
		}
	}
	return cmp.Or(routeless, silent)
}

func (l *routeListener) displace(s *session) {
	l.drops.displaced.Add(1)
	l.remove(s)
	s.end(errDisplaced)
}

func (l *routeListener) leave(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(s)
}

func (l *routeListener) remove(s *session) {
	l.sessions = slices.DeleteFunc(l.sessions, func(other *session) bool { return other == s })
}

// endSession ends a router's session, if this listener has it.
func (l *routeListener) endSession(router netip.Addr, id uint64, reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sessions {
		if s.addr == router && s.id.Load() == id {
			s.end(reason)
		}
	}
}

// obeyResendRequests closes the sessions that workers name in weir.resend. BMP
// has no other way to ask a router for its routes.
func (c *collector) obeyResendRequests(ctx context.Context) error {
	for !c.hasTopics.Load() {
		if !retry.Sleep(ctx, time.Second) {
			return nil
		}
	}
	job := retry.Logging(c.env.Log, "read "+schemas.TopicResend)
	_ = job.Do(ctx, func() error { // it ends only with ctx
		return bmplog.FollowResendRequests(ctx, c.env.Kafka, func(router schemas.RouterID, session uint64) {
			for _, l := range c.listeners {
				if router.Site == c.env.Config.Site {
					l.endSession(router.Addr, session, errResend)
				}
			}
		})
	})
	return nil
}
