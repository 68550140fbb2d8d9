package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/reconcile"
	"github.com/weirflow/weir/schemas"
)

// comparison holds a period's counters and flows, by interface.
type comparison struct {
	*job
	period   Period
	only     filter.Filter // selects the exporter in question, if its address is known
	links    map[InterfaceID]*countedLink
	step     int64 // of the flows
	coverage coverage
	complete int64 // flows after this are still to come
	exact    int   // how many exporters have had a look-up of their own
}

// countedLink is an interface's figures. Arrays are for in and out.
type countedLink struct {
	Interface
	id               InterfaceID
	speed            uint32
	counters         []linkSample
	discards, errors [2]uint64
	flows            [2]map[int64]reconcile.Flows // by the sample's start
	port             reconcile.Port
}

type linkSample struct {
	start, seconds  int64
	span            Period // in which those seconds lie
	octets, packets [2]float64
}

func (c *comparison) link(id InterfaceID) *countedLink {
	if c.links[id] == nil {
		c.links[id] = &countedLink{id: id, Interface: Interface{Source: "flows"}, flows: [2]map[int64]reconcile.Flows{{}, {}}}
	}
	return c.links[id]
}

// maxSamples bounds the samples of counters that a comparison holds, at about 200 bytes each with their flows.
const maxSamples = 1_500_000

func ofExporter(addr string) (filter.Filter, error) {
	return filter.Parse("exporter = "+address(addr), builtIn)
}

func (c *comparison) readCounters(ctx context.Context) error {
	var samples int
	var l countedLink
	var starts []uint32
	var seconds, first, last []uint16
	var octets, packets [2][]uint64
	c.Tables = listset.Add(c.Tables, schemas.TableInterfaceCounters)
	err := c.run(ctx, `SELECT Site, Exporter, if_index, Latest.1, Latest.2, Latest.3, Latest.4, Latest.5, Latest.6, Latest.7, Latest.8, Latest.9,
  InDiscards, OutDiscards, InErrors, OutErrors, Rows.1, Rows.2, Rows.3, Rows.4, Rows.5, Rows.6, Rows.7, Rows.8 FROM `+nested(
		`SELECT toString(site) AS Site, toString(exporter) AS Exporter, if_index,
  argMax((toString(exporter_name), toString(if_name), toString(if_description), toString(if_boundary), toString(if_provider), toString(source), if_speed, if_type, if_down), time) AS Latest,
  sum(in_discards) AS InDiscards, sum(out_discards) AS OutDiscards, sum(in_errors) AS InErrors, sum(out_errors) AS OutErrors,
  arraySort(groupArray((toUnixTimestamp(time), seconds, first_second, last_second, in_octets, out_octets, in_packets, out_packets))) AS Rows
FROM `+c.counterRows(c.period)+" AND seconds > 0 AND "+c.only.SQL(&c.params)+" GROUP BY site, exporter, if_index"), func() {
		if samples += len(starts); samples > maxSamples {
			return
		}
		one := l
		one.flows = c.link(l.id).flows
		for i, start := range starts {
			at := int64(start)
			if n := len(one.counters); n > 0 && one.counters[n-1].start == at { // on two shards; the fuller comes later
				one.counters = one.counters[:n-1]
			}
			one.counters = append(one.counters, linkSample{at, int64(seconds[i]), Period{at + int64(first[i]), at + int64(last[i])},
				[2]float64{float64(octets[0][i]), float64(octets[1][i])}, [2]float64{float64(packets[0][i]), float64(packets[1][i])}})
		}
		c.links[l.id] = &one
	}, &l.id.Site, &l.id.Exporter, &l.id.Index, &l.ExporterName, &l.Name, &l.Description, &l.Boundary, &l.Provider, &l.Source, &l.speed, &l.port.Type, &l.Down,
		&l.discards[0], &l.discards[1], &l.errors[0], &l.errors[1], &starts, &seconds, &first, &last, &octets[0], &octets[1], &packets[0], &packets[1])
	if samples > maxSamples {
		return Invalid("from", "that range has %d samples of counters, and the limit is %d; shorten it, or give an exporter's address", samples, maxSamples)
	}
	return err
}

var linkColumns = [2]string{"in_if", "out_if"}

// byLink is traffic by interface in one direction, counted as a link's graph counts it.
func byLink(p Period, d int, more ...string) Traffic {
	return Traffic{Period: p, Count: [2]Count{In, Out}[d], By: columns(append([]string{"site", "exporter", linkColumns[d]}, more...)...), Unit: FrameBits}
}

// readFlows adds each interface's flows, and the interfaces that only flows name.
func (c *comparison) readFlows(ctx context.Context) error {
	c.step = max(SampleSeconds, c.tables(c.now).grain(c.period.From))
	var t Traffic
	var err error
	for d := range linkColumns {
		t = byLink(c.period, d)
		t.Filter = c.only
		if t, err = c.prepare(ctx, t, c.step); err != nil {
			return err
		}
		if err := c.sumFlows(ctx, t, c.step, func(id InterfaceID, at int64, f reconcile.Flows) { c.link(id).flows[d][at] = f }); err != nil {
			return err
		}
	}
	// At a start, prepare offers flows that it knows to be incomplete.
	c.complete = min(t.read.To, c.now-c.delays[0])
	if c.coverage, err = c.cover(ctx, c.period, SampleSeconds); err != nil {
		return err
	}
	if c.coverage, err = c.withIdle(ctx, c.period, c.coverage); err != nil {
		return err
	}
	ports, err := c.ports(ctx, t)
	for _, p := range ports {
		if l := c.links[InterfaceID{p.site, p.exporter, p.index}]; l != nil {
			l.port.Sides[0].Sampled, l.port.Sides[1].Sampled = p.sampled[0], p.sampled[1]
		}
	}
	for d := 0; d < len(linkColumns) && err == nil; d++ {
		err = c.label(ctx, d)
	}
	return err
}

// sumFlows calls each for every interface and bucket of a prepared byLink. A step of 0 gives one bucket.
func (c *comparison) sumFlows(ctx context.Context, t Traffic, step int64, each func(InterfaceID, int64, reconcile.Flows)) error {
	t.also = []Unit{Bits, Packets, Flows}
	slot := "toInt64(0)"
	if step > 0 {
		slot = fmt.Sprintf("toInt64(intDiv(Time, %s) * %[1]s)", c.number(step))
	}
	sources := c.sources(t, step)
	if len(sources) == 0 {
		return nil
	}
	for i, source := range sources {
		sources[i] = fmt.Sprintf("SELECT Key1, Key2, Key3, %s AS Slot, sum(Amount) AS A, sum(Amount2) AS B, sum(Amount3) AS C, sum(Amount4) AS D FROM %s\nGROUP BY ALL", slot, nested(source))
	}
	sums := "SELECT Key1, Key2, Key3, Slot, sum(toInt64(A)) AS Frames, sum(toInt64(B)) AS IP, sum(toInt64(C)) AS Packets, sum(toInt64(D)) AS Records FROM " +
		nested(union(sources)) + "\nGROUP BY ALL HAVING Key3 != 0 AND Frames > 0"
	var id InterfaceID
	var slots, frames, ip, packets, records []int64
	return c.run(ctx, "SELECT toString(Key1), toString(Key2), Key3, groupArray(Slot), groupArray(Frames), groupArray(IP), groupArray(Packets), groupArray(Records) FROM "+
		nested(sums)+"\nGROUP BY Key1, Key2, Key3", func() {
		for i, at := range slots {
			each(id, at, reconcile.Flows{IPBytes: float64(ip[i]), FrameBytes: float64(frames[i]), Packets: float64(packets[i]), Records: float64(records[i])})
		}
	}, &id.Site, &id.Exporter, &id.Index, &slots, &frames, &ip, &packets, &records)
}

// label describes the links that have no counters or no name, as their flows in one direction last did.
func (c *comparison) label(ctx context.Context, d int) error {
	lacking := map[InterfaceID]*countedLink{}
	for id, l := range c.links {
		if l.Name == "" && len(l.flows[d]) > 0 {
			lacking[id] = l
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	side := linkColumns[d]
	t := byLink(Period{floor(c.period.From, hour), ceil(c.period.To, hour)}, d, "exporter_name", side+"_name", side+"_description", side+"_boundary", side+"_provider", side+"_speed")
	t.Count, t.read = All, t.Period
	var id InterfaceID
	var f countedLink
	return c.lookUp(ctx, "SELECT Site, Exporter, Key3, L.1, L.2, L.3, L.4, L.5, L.6 FROM "+nested(
		"SELECT toString(Key1) AS Site, toString(Key2) AS Exporter, Key3, argMax((toString(Key4), toString(Key5), toString(Key6), toString(Key7), toString(Key8), Key9), (Time, Key5 != '')) AS L FROM "+
			nested(c.source(t, 0))+" GROUP BY Key1, Key2, Key3"), func() {
		if l := lacking[id]; l != nil {
			l.ExporterName, l.Name, l.Description = cmp.Or(l.ExporterName, f.ExporterName), f.Name, cmp.Or(l.Description, f.Description)
			l.Boundary, l.Provider, l.speed = cmp.Or(l.Boundary, f.Boundary), cmp.Or(l.Provider, f.Provider), cmp.Or(l.speed, f.speed)
		}
	}, &id.Site, &id.Exporter, &id.Index, &f.ExporterName, &f.Name, &f.Description, &f.Boundary, &f.Provider, &f.speed)
}

func addFlows(a, b reconcile.Flows) reconcile.Flows {
	return reconcile.Flows{IPBytes: a.IPBytes + b.IPBytes, FrameBytes: a.FrameBytes + b.FrameBytes, Packets: a.Packets + b.Packets, Records: a.Records + b.Records}
}

// compare judges one exporter's links, over the samples that its counters and its flows both cover whole.
func (c *comparison) compare(ctx context.Context, router InterfaceID, links []*countedLink, health []HealthSample) (*reconcile.Exporter, error) {
	since := rateSetSince(health)
	heard := c.coverage.of([]string{router.Exporter}, Period{max(since, c.period.From), c.complete})
	whole := func(p Period) bool { return p.To <= c.complete && 20*heard.within(p) >= 19*p.seconds() }
	compared := map[int64]bool{}
	for _, l := range links {
		l.port.Name = cmp.Or(l.Name, fmt.Sprint("interface ", l.id.Index))
		for _, s := range l.counters {
			usable := s.seconds == SampleSeconds && c.step == SampleSeconds
			for d := range l.port.Sides {
				if side := &l.port.Sides[d]; usable && whole(s.span) {
					side.Seconds, side.Octets, side.Packets = side.Seconds+s.seconds, side.Octets+s.octets[d], side.Packets+s.packets[d]
					side.Flows, compared[s.start] = addFlows(side.Flows, l.flows[d][s.start]), true
				} else if usable && s.span.To <= c.complete && len(heard) == 0 && s.start >= since && s.packets[d] > controlPackets*SampleSeconds {
					side.Uncovered = true
				}
			}
		}
	}
	for _, l := range links {
		for d := 0; d < len(l.flows) && len(l.counters) == 0; d++ { // they tell which ports are counted elsewhere
			for at := range compared {
				l.port.Sides[d].Flows = addFlows(l.port.Sides[d].Flows, l.flows[d][at])
			}
		}
	}
	e := summarizeHealth(health, func(h HealthSample) bool {
		return h.Time.Unix() >= since && (len(compared) == 0 || compared[h.Time.Unix()])
	})
	for _, l := range links {
		e.Ports = append(e.Ports, &l.port)
	}
	var err error
	if len(compared) == 0 {
		err = c.compareExactly(ctx, router, links, whole)
	}
	e.Judge()
	return e, err
}

// maxExact is how many exporters of one answer get a look-up of their own.
const maxExact = 8

// compareExactly serves an exporter that has no whole sample yet, as in its first minutes or
// in a short capture. It reads the flows of just the seconds that its busiest port's counters cover.
func (c *comparison) compareExactly(ctx context.Context, router InterfaceID, links []*countedLink, whole func(Period) bool) error {
	runs := make([]linkSample, len(links))
	for i, l := range links {
		for _, s := range l.counters {
			switch run := &runs[i]; {
			case s.seconds != s.span.seconds() || !whole(s.span):
			case s.span.From == run.span.To:
				run.span.To = s.span.To
				for d := range s.octets {
					run.octets[d], run.packets[d] = run.octets[d]+s.octets[d], run.packets[d]+s.packets[d]
				}
			case s.seconds > run.span.seconds():
				*run = s
			}
		}
	}
	p := slices.MaxFunc(runs, func(a, b linkSample) int { return cmp.Compare(a.octets[0]+a.octets[1], b.octets[0]+b.octets[1]) }).span
	if p.seconds() < 5 || c.exact == maxExact || c.tables(c.now).grain(p.From) > 1 {
		return nil
	}
	c.exact++
	only, err := ofExporter(router.Exporter)
	for d := 0; d < len(linkColumns) && err == nil; d++ {
		t := byLink(p, d)
		t.Filter = only
		if t, err = c.prepareCounting(ctx, t); err != nil {
			break
		}
		err = c.sumFlows(ctx, t, 0, func(id InterfaceID, _ int64, f reconcile.Flows) {
			if l := c.links[id]; l != nil && id.Site == router.Site {
				l.port.Sides[d].Flows = f
			}
		})
		for i, run := range runs {
			// Agents read their ports in turn, so the others' seconds are a little different.
			if 4*(periods{run.span}).within(p) >= 3*max(p.seconds(), run.span.seconds()) {
				s, scale := &links[i].port.Sides[d], float64(p.seconds())/float64(run.span.seconds())
				s.Seconds, s.Octets, s.Packets = p.seconds(), run.octets[d]*scale, run.packets[d]*scale
			}
		}
	}
	return err
}

// rateSetSince returns from when an exporter's rate has been set as it is now. What came before a correction is no evidence.
func rateSetSince(health []HealthSample) (since int64) {
	var before *HealthSample
	for i := range health {
		h := &health[i]
		if h.Flows == 0 {
			continue
		}
		// A router's own rates can differ from flow to flow.
		if before != nil && (h.rateIsOurs() || before.rateIsOurs()) && (h.SamplingRate != before.SamplingRate) {
			since = h.Time.Unix() + SampleSeconds
		}
		before = h
	}
	return since
}

func (h *HealthSample) rateIsOurs() bool {
	return slices.Contains([]string{schemas.SamplingOverride.String(), schemas.SamplingDefault.String(), schemas.SamplingUnknown.String()}, h.SamplingSource)
}

// summarizeHealth describes an exporter by some of its samples.
func summarizeHealth(health []HealthSample, counts func(HealthSample) bool) *reconcile.Exporter {
	e := &reconcile.Exporter{}
	var arrived, lost float64 // flows
	for _, h := range health {
		if !counts(h) || h.Datagrams == 0 {
			continue
		}
		if e.Heard = true; h.Flows > 0 {
			e.SeveralRates = e.SeveralRates || e.Rate != 0 && e.Rate != h.SamplingRate
			e.Rate, e.RateSource, e.SFlow = max(e.Rate, h.SamplingRate), h.SamplingSource, strings.HasPrefix(h.Protocol, "sflow")
		}
		e.RejectedBytes, e.Threshold = e.RejectedBytes+float64(h.rejectedBytes), max(e.Threshold, float64(h.threshold))
		// Sequence numbers count records in NetFlow v5 and IPFIX, and datagrams in the others.
		missed, perDatagram := float64(h.Missed), float64(h.Flows)/float64(max(h.Datagrams-min(h.Dropped, h.Datagrams), 1))
		if h.Protocol != schemas.NetFlow5.String() && h.Protocol != schemas.IPFIX.String() {
			missed *= perDatagram
		}
		arrived, lost = arrived+float64(h.Flows), lost+missed+float64(h.Dropped)*perDatagram
	}
	if lost > 0 {
		e.Loss = lost / (arrived + lost)
	}
	return e
}
