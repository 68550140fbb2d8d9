package flow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weirflow/weir/schemas"
)

// IE 85 and 86 count from a flow's start (RFC 5102), and a long flow is exported
// many times. Rows are summed, so each gets only the growth since the last.

// totalElements are the counters that count from a flow's start.
var totalElements = []uint16{85, 86, 171, 172, 353}

// counterSlots is the order of a record's counts.
var counterSlots = [...]slot{sBytes, sPackets, sRevBytes, sRevPackets}

type counts [len(counterSlots)]uint64

const (
	endActiveTimeout = 2 // the flowEndReason (IE 136) of a flow that goes on

	// How long a flow's totals are kept after its latest record.
	activeTotalsTime = 6 * time.Hour
	minTotalsTime    = 10 * time.Minute
	endedTotalsTime  = 2 * time.Minute // for a datagram that comes twice
	fewTotals        = 4096            // a table smaller than this is not swept

	// An exporter may also start these counters anew with each record. Each fall
	// within a flow speaks for that, and each rise speaks against it.
	fallWeight     = 4
	maxResetsScore = 64
)

// flowTotals is a flow's latest record.
type flowTotals struct {
	counts  counts
	end     schemas.Timestamp // by the exporter's clock
	expires schemas.Timestamp
	resets  bool // its counters have fallen
}

// runningTotals holds the totals of an exporter's flows, by a hash of their keys.
type runningTotals struct {
	flows       map[uint64]flowTotals
	lastSweep   schemas.Timestamp
	resetsScore uint8
}

// totalsUpdate is what a record changes, once it is found to be plausible.
type totalsUpdate struct {
	key         uint64
	totals      flowTotals
	resetsScore uint8
}

// growth turns the running totals in c into their growth, and moves the flow's
// start to where that began.
func (r *recordReader) growth(f *schemas.Flow, w window, c *counts) totalsUpdate {
	table, s := &r.m.owner.totals, &r.l.slots
	key, identified := r.flowKey(f, w)
	last, found := table.flows[key]
	found = found && (identified || r.m.time < last.expires)
	u := totalsUpdate{key, flowTotals{counts: *c, end: f.FlowEnd, resets: found && last.resets}, table.resetsScore}

	reason := w.uint(s[sEndReason])
	ended := reason != 0 && reason != endActiveTimeout || w.uint(s[sEvent]) == eventDeleted
	switch {
	case ended && found && identified:
		u.totals.expires = r.m.time.Add(endedTotalsTime)
	case ended:
	case found || reason == endActiveTimeout:
		u.totals.expires = r.m.time.Add(activeTotalsTime)
	default: // if it goes on, its first record came one active timeout after its start
		u.totals.expires = r.m.time.Add(min(max(3*r.m.exported.Sub(f.FlowStart), minTotalsTime), activeTotalsTime))
	}
	if !found {
		return u
	}

	grown, fell := r.subtract(*c, last.counts)
	switch {
	case fell && f.FlowEnd < last.end && !last.resets && u.resetsScore <= fallWeight:
		u.totals = last // a later record has overtaken this one, and counted its traffic
		grown, _ = r.subtract(*c, *c)
	case fell:
		u.totals.resets, u.resetsScore = true, min(u.resetsScore+fallWeight, maxResetsScore)
		return u
	case *c == last.counts && !identified && !ended && f.FlowEnd > last.end:
		return u // a flow with no packets is not exported, so this is another like it
	default:
		// A flow whose totals were cleared once goes on to rise, which lowers the score again.
		u.totals.resets = last.resets && u.resetsScore > 0
		resets := u.totals.resets || u.resetsScore > fallWeight
		if *c != last.counts { // a steady flow repeats its counts on one kind of exporter, and an idle one on the other
			u.resetsScore -= min(u.resetsScore, 1)
		}
		if resets {
			return u
		}
		f.FlowStart = min(max(f.FlowStart, last.end), f.FlowEnd)
	}
	*c = grown
	return u
}

// subtract takes the last totals from those counters that are totals.
func (r *recordReader) subtract(c, last counts) (_ counts, fell bool) {
	for i, s := range counterSlots {
		switch {
		case !slices.Contains(totalElements, r.t.element[s]):
		case c[i] >= last[i]:
			c[i] -= last[i]
		case r.l.slots[s].size == 4 && last[i]-c[i] > 1<<31: // it has wrapped
			c[i] = uint64(uint32(c[i] - last[i]))
		default:
			fell = true
		}
	}
	return c, fell
}

// flowKey hashes what stays the same in all records of a flow. Identified says
// whether that tells it from an earlier flow between the same ports.
func (r *recordReader) flowKey(f *schemas.Flow, w window) (key uint64, identified bool) {
	s := &r.l.slots
	start, id, out := w.uint(s[sStart]), w.uint(s[sFlowID]), f.OutIf
	if r.t.element[sStart] == ieStartDelta {
		start = 0 // it is relative to each export
	}
	if f.Direction != schemas.Egress {
		out = 0 // the route may change while the flow lasts
	}
	src, dst := f.SrcAddr.As16(), f.DstAddr.As16()
	b := append(append(make([]byte, 0, 88), src[:]...), dst[:]...)
	for _, v := range [...]uint64{
		start, id, uint64(r.m.domain)<<32 | uint64(f.InVRF), uint64(f.InIf)<<32 | uint64(out),
		uint64(f.SrcPort)<<48 | uint64(f.DstPort)<<32 | uint64(f.SrcVLAN)<<16 | uint64(f.Proto)<<8 | uint64(f.Direction),
		uint64(f.TOS>>2)<<16 | uint64(f.ICMPType)<<8 | uint64(f.ICMPCode),
		uint64(r.m.shift), // a capture that is imported anew has other flows
	} {
		b = be.AppendUint64(b, v)
	}
	return xxhash.Sum64(b), start|id != 0
}

func (d *Decoder) updateTotals(m *message, u totalsUpdate) {
	e, table := m.owner, &m.owner.totals
	if table.resetsScore = u.resetsScore; u.totals.expires == 0 {
		delete(table.flows, u.key)
		return
	}
	before := len(table.flows)
	if put(&table.flows, u.key, u.totals); len(table.flows) == before {
		return
	}
	d.charge(totalsBytes)
	if before >= fewTotals && m.time.Sub(table.lastSweep).Abs() >= sweepInterval {
		table.lastSweep = m.time
		maps.DeleteFunc(table.flows, func(_ uint64, t flowTotals) bool { return t.expires < m.time })
	}
	if limit := d.limits.Options; len(table.flows) > limit {
		table.keepLargest(limit - limit/8)
		d.problem(e, ReasonOptionsLimit, fmt.Errorf("the running totals of %d flows are known, which is the limit; the smallest are forgotten", limit))
	}
}

// keepLargest forgets all but n flows. A forgotten flow that goes on has its
// total counted again, so the smallest go first.
func (t *runningTotals) keepLargest(n int) {
	keepLast(&t.flows, n, func(a, b uint64) int {
		return cmp.Or(cmp.Compare(t.flows[a].counts[0], t.flows[b].counts[0]), cmp.Compare(a, b))
	})
}
