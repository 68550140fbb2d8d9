package kafka

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// maxLinger is longer than a group keeps a member waiting for an answer.
const maxLinger = time.Minute

// lingeringListener hides a client's death from the embedded broker until the
// broker has tried to answer its last request.
//
// The broker starts a group member's session timer when it answers the join, but
// not if it knows by then that the connection is gone. A worker that dies while
// it waits to join would be given partitions, and keep them for ever.
//
// Once muted is done, its connections let no answer out.
type lingeringListener struct {
	net.Listener
	muted context.Context
}

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	closed, noteClosed := context.WithCancel(context.Background())
	return &lingeringConn{Conn: conn, muted: l.muted, closed: closed.Done(), noteClosed: noteClosed}, nil
}

type lingeringConn struct {
	net.Conn
	muted      context.Context
	unanswered atomic.Bool
	closed     <-chan struct{}
	noteClosed func()
}

func (c *lingeringConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.unanswered.Store(true)
	}
	if err != nil {
		_ = c.Conn.Close() // so that the answer fails, upon which the broker calls Close
		if c.unanswered.Load() {
			select {
			case <-c.closed:
			case <-time.After(maxLinger):
			}
		}
	}
	return n, err
}

func (c *lingeringConn) Write(p []byte) (int, error) {
	if c.muted.Err() != nil {
		return 0, context.Cause(c.muted)
	}
	c.unanswered.Store(false)
	return c.Conn.Write(p)
}

func (c *lingeringConn) Close() error {
	c.noteClosed()
	return c.Conn.Close()
}
