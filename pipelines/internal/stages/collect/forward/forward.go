// Package forward copies flow datagrams to other collectors. It never makes its
// caller wait: each target has a queue and a goroutine of its own.
package forward

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

const stageName = "collect"

// Config says where copies go.
type Config struct {
	Targets    []string         // as host:port
	OwnAddress bool             // send from this host's address, not from each router's
	Listeners  []netip.AddrPort // this collector's own, which no target may be
}

// Forwarder is safe for concurrent use.
type Forwarder struct {
	Config
	targets  []*target
	recent   *recent
	problems status.Problems

	telemetry               *telemetry.Telemetry
	queueFull, failed, loop *telemetry.Counter
}

// New fails if a target's address is one of the collector's own. A name is looked up later.
func New(c Config, t *telemetry.Telemetry) (*Forwarder, error) {
	f := &Forwarder{
		Config: c, recent: newRecent(), telemetry: t,
		queueFull: t.Dropped(stageName, "forward_queue_full",
			"Copies for a target in collect.forward came faster than they could be sent. Weir has stored the datagrams. Check the path to the target."),
		failed: t.Dropped(stageName, "forward_failed",
			"A target in collect.forward refused its copies, or could not be reached. Weir has stored the datagrams. Start the target, or take it off the list."),
		loop: t.Dropped(stageName, "forward_loop",
			"The same datagram came twice, so its second copy was dropped. The log names the sender. If a target in collect.forward repeats its input to Weir, turn that off."),
	}
	sent := t.NewCounterVec("weir_collect_forwarded_total", "Copies of datagrams handed to the network, by target in collect.forward.", "target")
	for _, name := range c.Targets {
		to := &target{Forwarder: f, name: name, queue: make(chan datagram, queueLength), sent: sent.WithLabelValues(name)}
		if addr, err := netip.ParseAddrPort(name); err == nil {
			if err := to.setAddress(addr); err != nil {
				return nil, fmt.Errorf("collect.forward: %s: %w", name, err)
			}
		}
		f.targets = append(f.targets, to)
	}
	t.Status.Add(f.problems.Report)
	return f, nil
}

// Forward queues a copy for each target. It reports false for a copy that has
// come back, whose flows would count twice.
func (f *Forwarder) Forward(source netip.AddrPort, payload []byte, now time.Time) (isNew bool) {
	if f.isLoop(source, payload, now) {
		f.loop.Add(1)
		return false
	}
	d := datagram{source, slices.Clone(payload)}
	for _, t := range f.targets {
		t.enqueue(d)
	}
	return true
}

func (f *Forwarder) isTarget(addr netip.Addr) bool {
	return slices.ContainsFunc(f.targets, func(t *target) bool {
		to := t.address.Load()
		return to != nil && to.Addr().WithZone("") == addr
	})
}

// Run sends until ctx ends, and then what is queued, for up to a second.
func (f *Forwarder) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, t := range f.targets {
		running.Go(func() { t.run(ctx) })
	}
	running.Wait()
}
