package demo

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	tick             = 100 * time.Millisecond
	templateInterval = 10 * time.Second
	flapInterval     = 5 * time.Second
)

// exporter is a router's process for one protocol.
type exporter struct {
	conn    net.Conn
	encoder *flowgen.Encoder
	flows   []schemas.Flow
}

// simulation is some of a Network's routers, connected to a collector.
type simulation struct {
	*Network
	sessions  map[*Router]net.Conn
	exporters map[schemas.FlowType]*exporter
	traffic   *traffic
	withdrawn *Remote
	agents    agents
}

// StartRouters returns the stage that connects routers to the collector of its
// Env. List it after the collector.
func (n *Network) StartRouters(routers ...*Router) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		s := &simulation{
			Network: n, traffic: newTraffic(n),
			sessions: map[*Router]net.Conn{}, exporters: map[schemas.FlowType]*exporter{},
		}
		for _, r := range routers {
			if err := s.connect(ctx, env, r); err != nil {
				s.close()
				return nil, fmt.Errorf("the simulated router %s: %w", r.Name, err)
			}
		}
		if err := s.startAgents(ctx, env.Config.Collect.FlowListen[0]); err != nil {
			s.close()
			return nil, fmt.Errorf("the simulated routers' agents: %w", err)
		}
		return s, nil
	}
}

func (s *simulation) connect(ctx context.Context, env *stage.Env, r *Router) error {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: r.Addr.AsSlice()}}
	session, err := dialer.DialContext(ctx, "tcp", env.Config.Collect.BMPListen)
	if err != nil {
		return err
	}
	s.sessions[r] = session
	dialer.LocalAddr = &net.UDPAddr{IP: r.Addr.AsSlice()}
	w := bufio.NewWriterSize(session, 1<<16) // it keeps its first error for Flush
	_, _ = w.Write(routegen.AppendInitiation(nil, r.Name))
	for _, l := range r.Links {
		if s.exporters[l.Protocol] == nil {
			conn, err := dialer.DialContext(ctx, "udp", env.Config.Collect.FlowListen[0])
			if err != nil {
				return err
			}
			e := flowgen.NewEncoder(l.Protocol)
			if e.Agent, e.SamplingRate = r.Addr, SamplingRate; l.Protocol == schemas.SFlow5 {
				e.SamplingRate *= 4 // a sample is one packet, and a record is about four
			}
			s.exporters[l.Protocol] = &exporter{conn: conn, encoder: e}
		}
		_, _ = w.Write(routegen.AppendBMP(nil, l.peerUp()))
		for u := range s.Updates(l) {
			_, _ = w.Write(routegen.AppendBMP(w.AvailableBuffer(), u))
		}
	}
	return w.Flush()
}

func (s *simulation) close() {
	s.agents.close()
	for _, session := range s.sessions {
		session.Close()
	}
	for _, e := range s.exporters {
		e.conn.Close()
	}
}

// Run sends flows, and now and then a route change, until ctx ends.
func (s *simulation) Run(ctx context.Context) error {
	defer s.close()
	// A flow gets the routes received before it, so let the tables arrive first.
	retry.Sleep(ctx, time.Second)
	ticks := time.Tick(tick)
	for elapsed := time.Duration(0); ; elapsed += tick {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := s.export(time.Now(), elapsed%templateInterval == 0); err != nil {
			return fmt.Errorf("sending simulated flows: %w", err)
		}
		if elapsed > 0 && elapsed%flapInterval == 0 {
			if err := s.flap(); err != nil {
				return fmt.Errorf("sending simulated BMP: %w", err)
			}
		}
	}
}

func (s *simulation) export(now time.Time, templates bool) error {
	for range FlowsPerSecond / int(time.Second/tick) {
		flow, to, hops := s.traffic.next(now)
		for f, h := range sightings(flow, hops) {
			if e := s.exporters[h.in.Protocol]; e != nil {
				e.flows = append(e.flows, exported(f, to, h))
			}
		}
	}
	if err := s.exportCounters(now, templates); err != nil {
		return err
	}
	for _, e := range s.exporters {
		if err := e.send(now, templates); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) send(now time.Time, templates bool) error {
	var datagrams [][]byte
	if templates {
		datagrams = e.encoder.Templates(now)
	}
	datagrams, e.flows = append(datagrams, e.encoder.Encode(now, e.flows)...), e.flows[:0]
	return e.write(datagrams)
}

func (e *exporter) write(datagrams [][]byte) error {
	for _, d := range datagrams {
		if _, err := e.conn.Write(d); err != nil {
			return err
		}
	}
	return nil
}

// flap withdraws a prefix from a peer, or brings the last one back, so that the
// route history has something to show.
func (s *simulation) flap() error {
	r, action := s.withdrawn, schemas.Announce
	if s.withdrawn = nil; r == nil {
		r, action = s.traffic.remotes.pick(s.traffic.rng), schemas.Withdraw
	}
	l := r.Links[0]
	session := s.sessions[l.Router]
	if session == nil || l.Connectivity == Transit {
		return nil
	}
	if action == schemas.Withdraw {
		s.withdrawn = r
	}
	_, err := session.Write(routegen.AppendBMP(nil, l.update(action, r.Prefix, l.AS)))
	return err
}
