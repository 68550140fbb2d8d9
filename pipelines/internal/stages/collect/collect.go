// Package collect receives what routers send and puts it in Kafka, byte for
// byte. It decodes no flow and only frames BMP and BGP, so nothing behind it can slow a
// router down.
package collect

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaissmai/bart"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/collect/forward"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const stageName = "collect"

// collector is the state that the listeners share.
type collector struct {
	env       *stage.Env
	allowed   *bart.Lite // nil allows all
	sockets   []*net.UDPConn
	listeners []*routeListener
	forwarder *forward.Forwarder // nil without collect.forward

	kernelDropsSeen []uint32 // by socket

	flows, routes *outbox
	gate          *gate
	hasTopics     atomic.Bool
	lastDatagram  atomic.Int64 // when one last arrived, as a schemas.Timestamp

	datagrams, datagramBytes prometheus.Counter
	drops                    drops
}

type drops struct {
	notAllowed, bufferFull, kernel         *telemetry.Counter
	sessionLimit, badFraming, sessionBlock *telemetry.Counter
	silent, displaced                      *telemetry.Counter
}

func newCollector(env *stage.Env) *collector {
	c := &collector{
		env:           env,
		gate:          newGate(),
		datagrams:     env.NewCounter("weir_collect_datagrams_total", "Flow datagrams read from the sockets."),
		datagramBytes: env.NewCounter("weir_collect_datagram_bytes_total", "Bytes of flow datagrams read from the sockets."),
		drops: drops{
			notAllowed: env.Dropped(stageName, "not_allowed",
				"The sender is not in collect.allow. The log names it; add it if it is yours."),
			bufferFull: env.Dropped(stageName, "buffer_full",
				"Kafka was down or too slow for longer than collect.buffer covers. Check Kafka, or raise the buffer."),
			kernel: env.Dropped(stageName, "socket_overflow",
				"The kernel's receive buffer was full. Raise net.core.rmem_max, collect.socket_buffer or collect.sockets."),
			sessionLimit: env.Dropped(stageName, "bmp_session_limit",
				"A BMP or BGP connection was refused. Raise collect.max_sessions."),
			silent: env.Dropped(stageName, "session_timeout",
				"A BMP or BGP connection was closed, since no whole message came in time. The log names the sender."),
			displaced: env.Dropped(stageName, "session_displaced",
				"A BMP or BGP connection gave way to a newer one: its address had 8, or it had no routes and collect.max_sessions was reached. The log names the sender."),
			badFraming: env.Dropped(stageName, "bmp_framing",
				"A connection to the BMP port sent something else, and was closed. The log names the sender."),
			sessionBlock: env.Dropped(stageName, "bmp_buffer_full",
				"Kafka was down, so a BMP or BGP session was closed. The router sends its routes again when it reconnects."),
		},
	}
	if allow := env.Config.Collect.Allow; len(allow) > 0 {
		c.allowed = new(bart.Lite)
		for _, subnet := range allow {
			c.allowed.Insert(subnet.Prefix)
		}
	}
	return c
}

// open binds the listeners. It does not need Kafka.
func (c *collector) open(ctx context.Context) (err error) {
	conf := &c.env.Config.Collect
	for _, address := range conf.FlowListen {
		if err := c.bindFlows(ctx, address); err != nil {
			return stage.ListenError("collect.flow_listen", address, err)
		}
	}
	if err := errors.Join(c.listenBMP(ctx), c.listenBGP(ctx), c.openForwarder()); err != nil {
		return err
	}
	// Each topic has a client of its own, so that a router's full table does
	// not queue ahead of flows.
	if c.flows, err = newOutbox(c.env, schemas.TopicFlows, c.gate); err != nil {
		return err
	}
	if c.routes, err = newOutbox(c.env, schemas.TopicBMP, c.gate); err != nil {
		return err
	}
	c.env.Log.Info("collecting", "flows", conf.FlowListen, "bmp", conf.BMPListen, "bgp", conf.BGPListen)
	return nil
}

// run collects until ctx ends. It then reads what the flow sockets still hold,
// calls released, and waits for Kafka to have everything.
func (c *collector) run(ctx context.Context, released func()) error {
	defer c.close()
	g, ctx := errgroup.WithContext(ctx)
	var readers sync.WaitGroup
	for _, socket := range c.sockets {
		readers.Add(1)
		g.Go(func() error {
			defer readers.Done()
			return c.readFlows(ctx, socket)
		})
	}
	g.Go(func() error { return c.flows.pace(ctx) })
	g.Go(func() error { return c.routes.pace(ctx) })
	g.Go(func() error { return c.watchBuffer(ctx) })
	g.Go(func() error { return c.watchKernelDrops(ctx) })
	for _, l := range c.listeners {
		g.Go(func() error { return l.accept(ctx) })
	}
	if len(c.listeners) > 0 {
		g.Go(func() error { return c.obeyResendRequests(ctx) })
	}
	forwarding, stopForwarding := context.WithCancel(context.WithoutCancel(ctx)) // it outlasts the readers
	if c.forwarder != nil {
		g.Go(func() error {
			c.forwarder.Run(forwarding)
			return nil
		})
	}
	<-ctx.Done()
	readers.Wait()
	stopForwarding()
	released()
	err := g.Wait()
	if !c.hasTopics.Load() {
		if lost := c.flows.waiting.Load(); lost > 0 {
			c.env.Log.Error("losing the datagrams that arrived during the start, since Kafka never came up", "datagrams", lost)
		}
		return err
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	return errors.Join(err, c.flows.drain(drain), c.routes.drain(drain))
}

// watchBuffer makes the process unready while it drops datagrams. It stays ready
// while it only buffers, since a balancer that stopped sending would lose them.
func (c *collector) watchBuffer(ctx context.Context) error {
	release := func() {}
	for retry.Sleep(ctx, time.Second) {
		if c.flows.full() {
			release = c.env.Ready.Hold("room in collect.buffer")
		} else {
			release()
		}
	}
	return nil
}

func (c *collector) close() {
	c.gate.abandon()
	for _, socket := range c.sockets {
		_ = socket.Close()
	}
	for _, l := range c.listeners {
		_ = l.socket.Close()
	}
	for _, o := range []*outbox{c.flows, c.routes} {
		if o != nil {
			o.client.Close()
		}
	}
}

func (c *collector) allows(addr netip.Addr) bool {
	return c.allowed == nil || c.allowed.Contains(addr)
}

// plain strips what would make one sender look like two.
func plain(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}
