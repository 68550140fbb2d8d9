// Package announce keeps a BGP session to a router, and sends it rules as
// FlowSpec routes (RFC 8955 and 8956) or blackhole routes (RFC 7999).
//
// A router drops a session's routes when the session ends, and a new session
// starts with exactly the rules in force. So a crash leaves no stale rule.
package announce

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
	"github.com/weirflow/weir/pipelines/internal/sockets"
)

const (
	dialTimeout  = 5 * time.Second
	writeTimeout = 10 * time.Second
	// pollInterval is the longest that a change of the rules waits.
	pollInterval = 100 * time.Millisecond
)

// State is the state of a session.
type State struct {
	Up    bool
	Err   error    // why it is down; nil before the first failure
	Rules []string // the ids of those that the peer has
}

// Session is the session to one peer.
type Session struct {
	Peer *config.MitigationPeer

	config *config.Mitigation
	log    *slog.Logger
	rules  atomic.Pointer[[]mitigation.Rule]
	state  atomic.Pointer[State]
}

// New returns a session that has not connected yet.
func New(c *config.Mitigation, peer *config.MitigationPeer, log *slog.Logger) *Session {
	s := &Session{Peer: peer, config: c, log: log.With("peer", peer.Address.String())}
	s.rules.Store(new([]mitigation.Rule))
	s.state.Store(&State{})
	return s
}

// Set replaces the rules in force. The session itself withdraws each at its
// time, so that a rule expires even while its owner waits for Kafka.
func (s *Session) Set(rules []mitigation.Rule) { s.rules.Store(&rules) }

// State may be called from any goroutine.
func (s *Session) State() *State { return s.state.Load() }

// Run connects and reconnects until ctx ends.
func (s *Session) Run(ctx context.Context) {
	retrier := retry.Logging(s.log, "keep the BGP session for mitigation")
	_ = retrier.Do(ctx, func() error { // it ends only with ctx
		err := s.connect(ctx)
		if s.state.Swap(&State{Err: err}).Up {
			retrier.Moved()
		}
		return err
	})
}

func (s *Session) connect(ctx context.Context) error {
	peer := s.Peer.Address.AddrPort
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, _ string, raw syscall.RawConn) error {
		return sockets.ControlRaw(raw, func(fd int) error {
			if sockets.SetMaxTTL(fd); s.Peer.Password == "" {
				return nil
			}
			return sockets.SetMD5Key(fd, netip.PrefixFrom(peer.Addr(), peer.Addr().BitLen()), string(s.Peer.Password))
		})
	}}
	if local := s.Peer.LocalAddress; local.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, 0))
	}
	conn, err := dialer.DialContext(ctx, "tcp", peer.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	err = s.exchange(ctx, conn, newSpeaker(s.config, s.Peer, conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()))
	// After a NOTIFICATION, a peer would not keep the rules for the next detector.
	if ctx.Err() == nil || s.config.GracefulRestart == 0 {
		_ = write(conn, bgpwire.Notification(err)) // the peer may be gone
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the peer closed the connection")
	}
	return err
}

func write(conn net.Conn, messages []byte) error {
	if len(messages) == 0 {
		return nil
	}
	_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := conn.Write(messages)
	return err
}

func (s *Session) exchange(ctx context.Context, conn net.Conn, sp *speaker) error {
	buf, filled := make([]byte, 64<<10), 0
	lastReceived, lastKeepalive := time.Now(), time.Now()
	var synced time.Time
	var rules *[]mitigation.Rule
	if err := write(conn, sp.open()); err != nil {
		return err
	}
	for ctx.Err() == nil {
		_ = conn.SetReadDeadline(time.Now().Add(pollInterval))
		n, err := conn.Read(buf[filled:])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		used, out, err := sp.receive(buf[:filled+n])
		if err != nil {
			return err
		}
		filled = copy(buf, buf[used:filled+n])
		now := time.Now()
		if used > 0 {
			lastReceived = now
		} else if sp.hold > 0 && now.Sub(lastReceived) > sp.hold {
			return os.ErrDeadlineExceeded
		}
		state := s.State()
		if latest := s.rules.Load(); sp.state == established && (latest != rules || now.Sub(synced) >= time.Second) {
			updates, held := sp.sync(*latest, now)
			out, state, rules, synced = append(out, updates...), &State{Up: true, Rules: held}, latest, now
		}
		if sp.state != openSent && sp.hold > 0 && now.Sub(lastKeepalive) >= sp.hold/3 {
			out, lastKeepalive = append(out, bgpwire.Keepalive()...), now
		}
		if err := write(conn, out); err != nil {
			return err
		}
		if before := s.state.Swap(state); state.Up && !before.Up {
			s.log.Info("the BGP session for mitigation is up", "families", sp.families)
		}
	}
	return ctx.Err()
}
