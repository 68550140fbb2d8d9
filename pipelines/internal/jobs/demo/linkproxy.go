package demo

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/weirflow/weir/pipelines/internal/stage"
)

// linkProxy carries TCP connections from one address to another. While it is cut,
// they fall silent with no word to either end, as after a real break.
type linkProxy struct {
	from, to string
	cut      atomic.Bool
}

func (c *linkProxy) start(ctx context.Context, _ *stage.Env) (stage.Runner, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", c.from)
	return stage.RunFunc(func(ctx context.Context) error {
		var connections sync.WaitGroup
		defer connections.Wait()
		context.AfterFunc(ctx, func() { l.Close() })
		for {
			near, err := l.Accept()
			if ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			connections.Go(func() { c.forward(ctx, near) })
		}
	}), err
}

func (c *linkProxy) forward(ctx context.Context, near net.Conn) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", c.to)
	if err != nil {
		return // the relay dials again
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var directions sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		directions.Go(func() {
			_, _ = io.Copy(&proxyWriter{c, ends[0], false}, ends[1])
			hangUp()
		})
	}
	<-ctx.Done()
	near.Close()
	far.Close()
	directions.Wait()
}

// proxyWriter is one direction of a connection. Once it has lost bytes, it passes no more.
type proxyWriter struct {
	proxy  *linkProxy
	to     io.Writer
	broken bool
}

func (s *proxyWriter) Write(b []byte) (int, error) {
	if s.broken = s.broken || s.proxy.cut.Load(); s.broken {
		return len(b), nil
	}
	return s.to.Write(b)
}
