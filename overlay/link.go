package overlay

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/wire"
)

const heartbeatTicks = 2

// link is one connection, with a goroutine that reads and one that writes.
type link struct {
	node   *Node
	dialer *dialer // nil if the peer dialled
	socket *socket
	conn   net.Conn // the socket, or TLS over it
	reader *bufio.Reader
	peer   wire.Hello
	queue  // guarded by sender.mu

	// With TLS. Node.mu guards them once the link is up.
	holder    holder       // the peer
	presented *Credentials // the last that this node presented to the peer

	ending sync.Once
	cause  error // why it ended; read it after a call of ending.Do
}

// socket notes when bytes move. Silence is counted in ticks and only while a
// read waits, so neither a long frame nor a pause of this process ends a link.
type socket struct {
	net.Conn
	counts *counters
	silent atomic.Int64 // ticks in the current read
	quiet  atomic.Int64 // ticks since the last write
}

func (s *socket) Read(b []byte) (int, error) {
	s.silent.Store(0)
	n, err := s.Conn.Read(b)
	s.silent.Store(math.MinInt64)
	s.counts.received.Add(uint64(n))
	return n, err
}

func (s *socket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	s.quiet.Store(0)
	s.counts.sent.Add(uint64(n))
	return n, err
}

func (n *Node) newLink(conn net.Conn, d *dialer) *link {
	l := &link{node: n, dialer: d, socket: &socket{Conn: conn, counts: &n.counts}}
	l.conn, l.wake = l.socket, make(chan struct{}, 1)
	trusted := func(h holder) { l.holder = h }
	if l.presented = n.credentials.Load(); l.presented != nil && d != nil {
		l.conn = tls.Client(l.socket, l.presented.tlsConfig(trusted))
	} else if l.presented != nil {
		l.conn = tls.Server(l.socket, l.presented.tlsConfig(trusted))
	}
	l.reader = bufio.NewReader(l.conn)
	return l
}

// handshake brings the link up, or closes it. After success the caller must call run.
func (l *link) handshake(ctx context.Context) (err error) {
	n := l.node
	timeout := 3 * n.config.LinkTimeout
	timer := time.AfterFunc(timeout, func() { l.abort(fmt.Errorf("no handshake within %v", timeout)) })
	defer timer.Stop()
	defer context.AfterFunc(ctx, func() { l.abort(ctx.Err()) })()
	defer func() {
		if err != nil {
			l.abort(err)
			err = l.cause
		}
	}()
	if _, err := l.conn.Write(append([]byte(wire.Magic), n.hello.Frame()...)); err != nil {
		return err
	}
	if err := l.readMagic(); err != nil {
		return err
	}
	shake := &wire.Handshake{Self: n.hello, Verify: l.verify, Linked: n.linkedTo}
	for {
		frame, err := l.readFrame(wire.MaxHandshake)
		if err != nil {
			return err
		}
		answer, up, err := l.step(shake, frame.B)
		if up {
			return nil
		}
		if answer != nil {
			_, _ = l.conn.Write(answer) // it only tells the peer why; err is returned either way
		}
		if err != nil {
			return err
		}
	}
}

func (l *link) readMagic() error {
	const tlsAlert, tlsHandshake = 21, 22
	magic := make([]byte, len(wire.Magic))
	switch _, err := io.ReadFull(l.reader, magic); {
	case err != nil:
		return fmt.Errorf("no greeting from the other end; check that both ends use TLS, or neither: %w", err)
	case magic[0] == tlsAlert || magic[0] == tlsHandshake:
		return errors.New("wrong magic number: the other end uses TLS, and this node has no certificate")
	case string(magic) != wire.Magic:
		return fmt.Errorf("wrong magic number %q: the other end is not an overlay node", magic)
	}
	return nil
}

// verify is called by the handshake, under n.mu.
func (l *link) verify(id string) error {
	if l.presented == nil {
		return nil
	}
	return l.holder.permits(id)
}

// linkedTo is called by the handshake, under n.mu.
func (n *Node) linkedTo(id string) (wire.Hello, bool) {
	if l := n.links[id]; l != nil {
		return l.peer, true
	}
	return wire.Hello{}, false
}

func (l *link) step(shake *wire.Handshake, frame []byte) (answer []byte, up bool, err error) {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, false, ErrClosed
	}
	if c := n.credentials.Load(); c != l.presented { // they have changed since the connection began
		if l.holder, err = c.verify(l.holder.chain, time.Now()); err != nil {
			return nil, false, err
		}
	}
	answer, up, err = shake.Step(wire.Type(frame[0]), frame[wire.HeaderLen:])
	if l.peer = shake.Peer; l.dialer != nil && l.peer.ID != "" {
		l.dialer.peer = l.peer.ID
	}
	if !up {
		return answer, false, err
	}
	if old := n.links[l.peer.ID]; old != nil {
		old.abort(errors.New("the peer has made a new link"))
		n.unlink(old)
	}
	if answer != nil {
		n.out.control(l, answer)
	}
	l.sendCertificate()
	n.links[l.peer.ID] = l
	n.table.LinkUp(l.peer.ID)
	n.applyRouting()
	n.config.Log.Info("link up", "peer", l.peer.ID, "address", l.conn.RemoteAddr().String())
	return nil, true, nil
}

// run serves the link until it ends, and returns why.
func (l *link) run(ctx context.Context) error {
	n := l.node
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errRemoved) {
			n.out.finish(l, wire.Drop{Code: wire.DropLeaving, Reason: errRemoved.Error()})
		}
	})()
	var writer sync.WaitGroup
	writer.Go(l.write)
	err := (&receiver{link: l}).run()
	if errors.Is(err, codec.ErrMalformed) || errors.Is(err, wire.ErrForged) {
		n.counts.refused.Add(1)
		l.setCause(err)
		n.out.discard(l)
		n.out.finish(l, wire.Drop{Code: wire.DropRefused, Reason: err.Error()})
	} else {
		l.abort(err)
	}
	n.mu.Lock()
	n.unlink(l)
	n.mu.Unlock()
	n.out.stop(l)
	writer.Wait()
	l.socket.Close()
	n.out.discard(l)
	return l.cause
}

// unlink revokes a link that has ended. The caller holds n.mu.
func (n *Node) unlink(l *link) {
	if n.links[l.peer.ID] != l {
		return
	}
	how, log := routing.Lost, n.config.Log.Warn
	if drop, dropped := errors.AsType[wire.Drop](l.cause); dropped && drop.Code == wire.DropLeaving || errors.Is(l.cause, errLeaving) {
		how, log = routing.Removed, n.config.Log.Info
	}
	log("link "+string(how), "peer", l.peer.ID, "reason", l.cause)
	delete(n.links, l.peer.ID)
	n.table.LinkDown(l.peer.ID, how, l.cause.Error())
	n.applyRouting()
}

// errLeaving is the cause of a link that this node closed on request.
var errLeaving = errors.New("closed on request")

// setCause records why the link ends, unless that is known already.
func (l *link) setCause(err error) { l.ending.Do(func() { l.cause = err }) }

// abort closes the connection at once.
func (l *link) abort(err error) {
	l.setCause(err)
	l.socket.Close()
}

func (l *link) tick() {
	if timeout := l.node.config.LinkTimeout; l.socket.silent.Add(1) > int64(timeout/tick) {
		l.abort(fmt.Errorf("silent for %v", timeout))
	} else if l.socket.quiet.Add(1) == heartbeatTicks {
		l.node.out.control(l, wire.Begin(nil, wire.TypeHeartbeat))
	}
}

func (l *link) readFrame(limit int) (*wire.Buffer, error) {
	header, err := l.reader.Peek(wire.HeaderLen)
	if err != nil {
		return nil, err
	}
	size, err := wire.BodyLen(header, limit)
	if err != nil {
		return nil, err
	}
	frame := wire.NewBuffer(wire.HeaderLen + size)
	frame.B = frame.B[:wire.HeaderLen+size]
	_, err = io.ReadFull(l.reader, frame.B)
	return frame, err
}

// write sends frames until the queue is finished. It leaves closing to the
// reader: a socket closed with input unread is reset, and loses its last output.
func (l *link) write() {
	var outgoing compressor
	for frame := l.node.out.next(l); frame != nil; frame = l.node.out.next(l) {
		bytes := frame.B
		if l.node.config.Compress {
			bytes = outgoing.compress(bytes)
		}
		_, err := l.conn.Write(bytes)
		frame.Free()
		if err != nil {
			// Give the reader a moment to receive the peer's reason for closing.
			_ = l.socket.SetReadDeadline(time.Now().Add(closeGrace))
			return
		}
	}
}
