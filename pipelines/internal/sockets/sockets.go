// Package sockets gives a process its listening sockets in a way that lets them
// outlive it, so that what routers send during a restart waits in the kernel.
//
// A socket comes from the service manager (socket activation), or from a running
// process that this one replaces (see Offer), or else is bound anew.
package sockets

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// socket is a *net.TCPListener or a *net.UDPConn.
type socket interface {
	io.Closer
	syscall.Conn
}

// Set is the listening sockets of one process. Whoever gets one from it closes it.
type Set struct {
	log      *slog.Logger
	identity string

	mu          sync.Mutex
	inherited   []socket // and not yet asked for
	inUse       []socket
	predecessor *net.UnixConn
}

// New adopts the sockets that a service manager has passed. Only processes of
// the same identity can replace each other.
func New(log *slog.Logger, identity string) *Set {
	s := &Set{log: log, identity: identity}
	for _, file := range activation.Files(true) {
		s.inherit(file)
	}
	return s
}

func (s *Set) inherit(file *os.File) {
	defer file.Close()
	if conn, err := net.FilePacketConn(file); err == nil {
		if udp, ok := conn.(*net.UDPConn); ok {
			s.inherited = append(s.inherited, udp)
			return
		}
		conn.Close()
	}
	if l, err := net.FileListener(file); err == nil {
		if tcp, ok := l.(*net.TCPListener); ok {
			s.inherited = append(s.inherited, tcp)
			return
		}
		l.Close()
	}
	s.log.Warn("ignoring an inherited socket that is neither UDP nor a TCP listener", "name", file.Name())
}

// ListenTCP returns the listener of an address.
func (s *Set) ListenTCP(ctx context.Context, address string) (*net.TCPListener, error) {
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	found, err := obtain(ctx, s, want.IP, want.Port, func() ([]*net.TCPListener, error) {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // Go's default, and such a socket takes no TCP MD5 key
		l, err := config.Listen(ctx, "tcp", want.String())
		tcp, _ := l.(*net.TCPListener)
		return []*net.TCPListener{tcp}, err
	})
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// ListenUDP returns the sockets of an address: all that were inherited, or else
// n new ones. With several, the kernel keeps each sender on one of them, so
// that its datagrams stay in order.
func (s *Set) ListenUDP(ctx context.Context, address string, n int) ([]*net.UDPConn, error) {
	want, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return nil, err
	}
	return obtain(ctx, s, want.IP, want.Port, func() ([]*net.UDPConn, error) { return bindUDP(ctx, want, n) })
}

func obtain[S socket](ctx context.Context, s *Set, ip net.IP, port int, bind func() ([]S, error)) (found []S, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	claim := func() bool {
		found = nil
		s.inherited = slices.DeleteFunc(s.inherited, func(candidate socket) bool {
			typed, ok := candidate.(S)
			if ok = ok && boundTo(candidate, ip, port); ok {
				found = append(found, typed)
			}
			return ok
		})
		return len(found) > 0
	}
	if !claim() {
		found, err = bind()
		if errors.Is(err, syscall.EADDRINUSE) && s.askPredecessor(ctx) && claim() {
			err = nil
		} else if err != nil {
			return nil, err
		}
	}
	for _, one := range found {
		s.inUse = append(s.inUse, one)
	}
	return found, nil
}

func localAddress(s socket) net.Addr {
	if l, ok := s.(net.Listener); ok {
		return l.Addr()
	}
	return s.(net.PacketConn).LocalAddr()
}

func boundTo(s socket, ip net.IP, port int) bool {
	bound := localAddress(s).(interface{ AddrPort() netip.AddrPort }).AddrPort()
	if int(bound.Port()) != port {
		return false
	}
	if ip == nil || ip.IsUnspecified() {
		return bound.Addr().IsUnspecified()
	}
	return ip.Equal(bound.Addr().AsSlice())
}

func bindUDP(ctx context.Context, address *net.UDPAddr, n int) ([]*net.UDPConn, error) {
	// Binding without SO_REUSEPORT fails if anything else has the port. With it,
	// two collectors would quietly share the traffic.
	first, err := net.ListenUDP("udp", address)
	if err != nil || n == 1 {
		return []*net.UDPConn{first}, err
	}
	first.Close()
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return ControlRaw(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	var conns []*net.UDPConn
	for range n {
		conn, err := shared.ListenPacket(ctx, "udp", address.String())
		if err != nil {
			for _, conn := range conns {
				conn.Close()
			}
			return nil, err
		}
		conns = append(conns, conn.(*net.UDPConn))
	}
	return conns, nil
}

// Control calls f with a socket's descriptor.
func Control(conn syscall.Conn, f func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return ControlRaw(raw, f)
}

// ControlRaw is Control for a socket that is still being set up.
func ControlRaw(raw syscall.RawConn, f func(fd int) error) error {
	var inner error
	outer := raw.Control(func(fd uintptr) { inner = f(int(fd)) })
	return errors.Join(outer, inner)
}

// CloseUnused gives up the inherited sockets that nothing has asked for.
func (s *Set) CloseUnused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, unused := range s.inherited {
		address := localAddress(unused)
		s.log.Warn("not reading an inherited socket, since the config does not name its address; add it to the config, or remove it from the socket unit",
			"network", address.Network(), "address", address)
		unused.Close()
	}
	s.inherited = nil
}
