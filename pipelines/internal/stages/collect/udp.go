package collect

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stages/collect/forward"
	"github.com/weirflow/weir/schemas"
)

const (
	readBatch = 64
	// socketDrain ends the last reads even if the routers keep the socket full.
	socketDrain = 2 * time.Second
)

// bindFlows opens the sockets of one address.
func (c *collector) bindFlows(ctx context.Context, address string) error {
	conf := &c.env.Config.Collect
	conns, err := c.env.Sockets.ListenUDP(ctx, address, conf.Sockets)
	if err != nil {
		return err
	}
	if len(conns) != conf.Sockets {
		c.env.Log.Warn("collect.sockets does not apply to inherited sockets", "address", address, "inherited", len(conns))
	}
	for _, socket := range conns {
		c.sockets = append(c.sockets, socket)
		if err := growReceiveBuffer(socket, int(conf.SocketBuffer)); err != nil {
			c.env.Log.Warn("could not set collect.socket_buffer", "error", err)
		}
		// An inherited socket's count includes what earlier processes have reported.
		earlier, _ := kernelDrops(socket) // watchKernelDrops reports a failure
		c.kernelDropsSeen = append(c.kernelDropsSeen, earlier)
	}
	return nil
}

func (c *collector) openForwarder() (err error) {
	conf := &c.env.Config.Collect
	if len(conf.Forward) == 0 {
		return nil
	}
	settings := forward.Config{Targets: conf.Forward, OwnAddress: conf.ForwardSource == "own"}
	for _, socket := range c.sockets {
		local, _ := socket.LocalAddr().(*net.UDPAddr)
		settings.Listeners = append(settings.Listeners, local.AddrPort())
	}
	c.forwarder, err = forward.New(settings, c.env.Telemetry)
	return err
}

// flowReader moves one socket's datagrams to the outbox.
type flowReader struct {
	*collector
	conn     *ipv4.PacketConn // its batched read serves both IP versions
	messages []ipv4.Message
	datagram schemas.Datagram
	logLimit *rate.Sometimes
}

// readFlows reads until ctx ends, and then until the socket is empty.
func (c *collector) readFlows(ctx context.Context, socket *net.UDPConn) error {
	r := &flowReader{
		collector: c,
		conn:      ipv4.NewPacketConn(socket),
		messages:  make([]ipv4.Message, readBatch),
		datagram:  schemas.Datagram{Site: c.env.Config.Site, Stream: rand.Uint64() | 1},
		logLimit:  retry.Occasionally(),
	}
	for i := range r.messages {
		r.messages[i].Buffers = [][]byte{make([]byte, math.MaxUint16)}
	}
	context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })
	err := r.read(0)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = socket.SetReadDeadline(time.Now().Add(socketDrain))
		err = r.read(unix.MSG_DONTWAIT)
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return fmt.Errorf("reading flows: %w", err)
}

// read returns only on an error.
func (r *flowReader) read(flags int) error {
	for {
		n, err := r.conn.ReadBatch(r.messages, flags)
		if err != nil {
			return err
		}
		r.datagram.Time = schemas.At(time.Now())
		r.lastDatagram.Store(int64(r.datagram.Time))
		var size int
		for i := range r.messages[:n] {
			r.accept(&r.messages[i])
			size += r.messages[i].N
		}
		r.datagrams.Add(float64(n))
		r.datagramBytes.Add(float64(size))
	}
}

func (r *flowReader) accept(m *ipv4.Message) {
	d := &r.datagram
	source, _ := m.Addr.(*net.UDPAddr)
	d.Source = plain(source.AddrPort())
	switch {
	case !r.allows(d.Source.Addr()):
		r.drops.notAllowed.Add(1)
		r.logLimit.Do(func() { r.env.Log.Warn("dropping datagrams: not in collect.allow", "sender", d.Source.Addr()) })
	case r.forwarder != nil && !r.forwarder.Forward(d.Source, m.Buffers[0][:m.N], d.Time.Time()):
		r.logLimit.Do(func() {
			r.env.Log.Warn("dropping datagrams: they came before, so a target in collect.forward may be sending them back", "sender", d.Source.Addr())
		})
	case r.flows.full():
		r.drops.bufferFull.Add(1)
		r.logLimit.Do(func() { r.env.Log.Error("dropping datagrams: Kafka is not keeping up, and collect.buffer is full") })
	default:
		d.Sequence++
		d.Payload = m.Buffers[0][:m.N]
		r.flows.send(d.Source.Addr(), d, m.N)
	}
}

// watchKernelDrops counts what the kernel dropped because a socket was full.
func (c *collector) watchKernelDrops(ctx context.Context) error {
	seen := c.kernelDropsSeen
	for retry.Sleep(ctx, time.Second) {
		for i, socket := range c.sockets {
			total, err := kernelDrops(socket)
			if err != nil {
				c.env.Log.Warn("datagrams that the kernel drops cannot be counted here", "error", err)
				return nil
			}
			c.drops.kernel.Add(uint64(total - seen[i]))
			seen[i] = total
		}
	}
	return nil
}
