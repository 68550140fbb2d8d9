package rib_test

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

// message is an update of router 1, or of the reflector, router 2.
type message struct {
	schemas.RouteUpdate
	reflector bool
}

func messageOf(action schemas.Action, from schemas.Peer, kind schemas.RIBKind) message {
	return message{RouteUpdate: schemas.RouteUpdate{Action: action, Peer: from, RIB: kind}}
}

// route announces a prefix that an AS originates.
func route(from schemas.Peer, kind schemas.RIBKind, prefix string, as uint32) message {
	m := message{RouteUpdate: *announce(0, as, prefixes(prefix)...)}
	if m.Peer, m.RIB, m.NextHop = from, kind, from.Addr; m.Routes[0].Prefix.Addr().Is6() {
		m.Family = schemas.IPv6Unicast
	}
	return m
}

func (m message) with(edit func(*message)) message {
	m.Routes = append([]schemas.NLRI(nil), m.Routes...)
	if m.Attributes != nil {
		m.Attributes = new(*m.Attributes)
	}
	edit(&m)
	return m
}

func (m message) withdrawn() message { return m.with(func(m *message) { m.Action = schemas.Withdraw }) }

// scenario is some messages, a second apart, and the origins that a flow has
// after them. Zero is no route.
type scenario struct {
	name     string
	messages []message
	flow     schemas.Flow
	want     uint32
	wantSrc  uint32
	ordered  bool // the order of the messages matters
	vrfs     []rib.VRF
}

func (s *scenario) enrich(r *rib.RIB, at schemas.Timestamp) schemas.Flow {
	flows := []schemas.Flow{s.flow}
	flows[0].Time, flows[0].Site, flows[0].Exporter = at, site, routerID(1).Addr
	r.NewReader().Enrich(flows)
	return flows[0]
}

// reused spares each scenario the 8 MiB of a new index.
var reused = rib.New(rib.Config{})

func (s *scenario) load(t *testing.T, reversed bool, after func(r *rib.RIB, w *rib.Router, now schemas.Timestamp)) *rib.RIB {
	r := reused
	if s.vrfs != nil {
		r = rib.New(rib.Config{VRFs: s.vrfs})
	}
	r.Remove(routerID(1))
	r.Remove(routerID(2))
	for i, m := range s.messages {
		if reversed {
			m = s.messages[len(s.messages)-1-i]
		}
		w := routerOf(t, r, routerID(1))
		if m.reflector {
			w = routerOf(t, r, routerID(2))
		}
		m.Time = second(1 + i)
		apply(t, w, &m.RouteUpdate)
		if after != nil {
			after(r, w, m.Time)
		}
	}
	return r
}

// run checks the answer in both orders of arrival, with a checkpoint or a
// compaction after each message, and that later messages change no earlier answer.
func (s *scenario) run(t *testing.T) {
	want := func(how string, r *rib.RIB) {
		t.Helper()
		if f := s.enrich(r, second(100)); f.DstAS != s.want || f.SrcAS != s.wantSrc {
			t.Errorf("%s, %s: from AS%d to AS%d, want from AS%d to AS%d", s.name, how, f.SrcAS, f.DstAS, s.wantSrc, s.want)
		}
	}
	then := map[schemas.Timestamp]uint32{}
	r := s.load(t, false, func(r *rib.RIB, _ *rib.Router, now schemas.Timestamp) { then[now] = s.enrich(r, now).DstAS })
	want("in order", r)
	for at, as := range then {
		if got := s.enrich(r, at).DstAS; got != as {
			t.Errorf("%s: at %d it was AS%d, and is now AS%d", s.name, at, as, got)
		}
	}
	want("restored", s.load(t, false, func(_ *rib.RIB, w *rib.Router, _ schemas.Timestamp) {
		var saved bytes.Buffer
		check(t, w.Checkpoint(&saved))
		check(t, w.Restore(&saved))
	}))
	want("compacted", s.load(t, false, func(_ *rib.RIB, w *rib.Router, now schemas.Timestamp) {
		w.Release(now)
		w.Compact()
	}))
	if !s.ordered {
		want("reversed", s.load(t, true, nil))
	}
}

func (s *scenario) explain(t *testing.T) map[uint32]rib.Candidate {
	r := s.load(t, false, nil)
	byOrigin := map[uint32]rib.Candidate{}
	for _, c := range r.Explain(rib.Query{
		Addr: s.flow.DstAddr, Exporter: schemas.ExporterID(routerID(1)), RD: s.flow.InRD, VRF: s.flow.InVRFName, NextHop: s.flow.NextHop,
	}).Candidates {
		byOrigin[c.OriginAS] = c
	}
	return byOrigin
}

func to(addr string) schemas.Flow { return schemas.Flow{DstAddr: netip.MustParseAddr(addr)} }
