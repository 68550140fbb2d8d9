package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	queueLength = 1 << 15
	queueBytes  = 32 << 20
	maxSockets  = 4096 // of a target

	sendTimeout    = time.Second // also for all that is queued at the end
	lookupTimeout  = 5 * time.Second
	lookupInterval = 30 * time.Second
	problemLife    = time.Minute
)

var errOwnListener = errors.New("that is this collector's own address in collect.flow_listen; name the other collector")

type datagram struct {
	source  netip.AddrPort
	payload []byte
}

// target is one collector. Only queue, queued and address are shared between goroutines.
type target struct {
	*Forwarder
	name    string
	queue   chan datagram
	queued  atomic.Int64                   // bytes
	address atomic.Pointer[netip.AddrPort] // nil until the name is found
	sent    prometheus.Counter

	// Each router's port has a socket, so that the target can tell them apart as Weir does.
	sockets  map[netip.AddrPort]net.Conn
	dialed   netip.AddrPort
	failedAt time.Time
}

func (t *target) enqueue(d datagram) {
	if t.queued.Add(int64(len(d.payload))) <= queueBytes {
		select {
		case t.queue <- d:
			return
		default:
		}
	}
	t.queued.Add(-int64(len(d.payload)))
	t.queueFull.Add(1)
}

func (t *target) run(ctx context.Context) {
	t.sockets = map[netip.AddrPort]net.Conn{}
	defer t.closeSockets()
	var lookups sync.WaitGroup
	defer lookups.Wait()
	if t.address.Load() == nil {
		t.lookUp(ctx)
		lookups.Go(func() {
			for retry.Sleep(ctx, lookupInterval) {
				t.lookUp(ctx)
			}
		})
	}
	for ctx.Err() == nil {
		select {
		case d := <-t.queue:
			t.deliver(d, time.Now().Add(sendTimeout))
		case <-ctx.Done():
		}
	}
	for deadline := time.Now().Add(sendTimeout); len(t.queue) > 0; {
		t.deliver(<-t.queue, deadline)
	}
}

// lookUp keeps the last address if it finds none.
func (t *target) lookUp(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(limited, "udp4", t.name) // it sends nothing
	if err != nil {
		conn, err = new(net.Dialer).DialContext(limited, "udp", t.name)
	}
	if err == nil {
		defer conn.Close()
		remote, _ := conn.RemoteAddr().(*net.UDPAddr)
		err = t.setAddress(remote.AddrPort())
	}
	switch {
	case err == nil:
		t.problems.Set(t.name + " lookup")
	case errors.Is(err, errOwnListener):
		t.report("lookup", "The target's name leads to this collector's own address, so nothing is sent there.", "Name the other collector in collect.forward.")
	case ctx.Err() == nil:
		t.report("lookup", fmt.Sprintf("The target's name cannot be resolved: %v.", err), "Correct the name in collect.forward, or its DNS record.")
	}
}

func (t *target) setAddress(to netip.AddrPort) error {
	to = netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	for _, l := range t.Listeners {
		own := l.Addr().Unmap()
		if l.Port() == to.Port() && (own == to.Addr() || to.Addr().IsUnspecified() || own.IsUnspecified() && isLocal(to.Addr())) {
			return errOwnListener
		}
	}
	t.address.Store(&to)
	return nil
}

func isLocal(addr netip.Addr) bool {
	all, _ := net.InterfaceAddrs() // without them, the check for loops still stops each copy
	for _, a := range all {
		if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr() == addr.WithZone("") {
			return true
		}
	}
	return addr.IsLoopback()
}

func (t *target) report(cause, what, advice string) {
	for _, p := range t.problems.Set(t.name+" "+cause, status.Problem{Subject: "forward " + t.name, What: what, Advice: advice}) {
		t.telemetry.Log.Warn(p.What+" "+p.Advice, "forward", t.name)
	}
}

func (t *target) deliver(d datagram, deadline time.Time) {
	t.queued.Add(-int64(len(d.payload)))
	to := t.address.Load()
	if to == nil {
		t.failed.Add(1)
		return
	}
	conn, err := t.socket(d.source, *to)
	if err == nil {
		_ = conn.SetWriteDeadline(deadline) // the socket is open
		// A refusal is the answer to the copy before, and has kept this one from being sent.
		if _, err = conn.Write(d.payload); errors.Is(err, syscall.ECONNREFUSED) {
			t.fail(err)
			_, err = conn.Write(d.payload)
		}
	}
	if err != nil {
		t.fail(err)
		return
	}
	if t.sent.Inc(); !t.failedAt.IsZero() && time.Since(t.failedAt) > problemLife {
		t.failedAt = time.Time{}
		t.problems.Set(t.name + " send")
	}
}

func (t *target) fail(err error) {
	if t.failed.Add(1); t.failedAt.IsZero() {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		t.report("send", fmt.Sprintf("Copies for the target are being lost: %v.", err), "Start that collector, or take it out of collect.forward. Weir's own flows are not affected.")
	}
	t.failedAt = time.Now()
}

func (t *target) socket(source, to netip.AddrPort) (conn net.Conn, err error) {
	if to != t.dialed {
		t.closeSockets()
		t.dialed = to
	}
	if conn = t.sockets[source]; conn != nil {
		return conn, nil
	}
	for other, conn := range t.sockets { // any of them
		if len(t.sockets) < maxSockets {
			break
		}
		_ = conn.Close()
		delete(t.sockets, other)
	}
	if !t.OwnAddress {
		conn, err = dialAs(source.Addr(), to)
	}
	if conn == nil {
		refusal := err
		if conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to)); err != nil {
			return nil, err
		} else if refusal != nil {
			t.report("source", fmt.Sprintf("Copies come from Weir's address, so the target may take several routers for one: %v.", refusal),
				"If it tells routers apart in another way, set collect.forward_source to own.")
		}
	}
	t.sockets[source] = conn
	return conn, nil
}

// dialAs connects from a router's address. A collector keeps templates, names and
// sampling rates by the address that a datagram comes from.
func dialAs(router netip.Addr, to netip.AddrPort) (net.Conn, error) {
	if router.Is4() != to.Addr().Is4() {
		return nil, errors.New("a router and the target differ in their IP version")
	}
	// The port is not the router's, so that a copy that comes back is known by it.
	dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(router, 0)), Control: allowAnySource}
	conn, err := dialer.Dial("udp", to.String())
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		err = errors.New("sending from a router's address needs Linux and CAP_NET_RAW")
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		err = fmt.Errorf("sending from a router's address: %w", op.Err)
	}
	return conn, err
}

func (t *target) closeSockets() {
	for _, conn := range t.sockets {
		_ = conn.Close()
	}
	clear(t.sockets)
}
