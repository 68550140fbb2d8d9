package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/reconcile"
	"github.com/weirflow/weir/schemas"
)

// InterfacesQuestion asks for each port's load, and whether its flows agree with its counters.
type InterfacesQuestion struct {
	Period
	Exporter string // an address or a name; empty is all
	Counted  bool   // answer at once with nothing if there are no counters
}

// Load is an interface's traffic in one direction.
type Load struct {
	Avg      Rate `json:"avg" doc:"In bit/s of frames, over the time that has data."`
	Peak     Rate `json:"peak" doc:"In the busiest five minutes."`
	Percent  Rate `json:"percent" doc:"That peak on the wire, as a share of the speed."`
	Discards Rate `json:"discards" doc:"Packets, in the range. Null without counters, as is errors."`
	Errors   Rate `json:"errors"`

	Verdict         reconcile.Verdict `json:"verdict" enum:"unknown,agrees,too_little,counted_elsewhere,rejected,wrong_rate,missing_rate,direction_not_sampled,port_not_sampled,double_sampling,export_loss,not_ip,no_flows"`
	Reason          string            `json:"reason" doc:"The verdict in words."`
	ComparedSeconds int64             `json:"compared_seconds" doc:"The time that has both counters and complete flows. The next figures are of that time."`
	Counters        Rate              `json:"counters" doc:"In bit/s."`
	Flows           Rate              `json:"flows" doc:"In bit/s, at the counters' layer."`
	Layer           reconcile.Layer   `json:"layer" enum:",frame,frame_without_fcs,ip"`
	Ratio           Rate              `json:"ratio" doc:"Flows over counters."`
	Tolerance       Rate              `json:"tolerance" doc:"How far the ratio may be from 1, given the sampling and the time compared."`
	FittingRate     uint32            `json:"fitting_rate,omitempty" doc:"The sampling rate with which the flows would agree."`
}

// Interface is a port, as its counters or else its flows last described it.
type Interface struct {
	Site         string `json:"site"`
	Exporter     string `json:"exporter"`
	ExporterName string `json:"exporter_name"`
	Index        uint32 `json:"index"`
	Name         string `json:"name"`
	Description  string `json:"description"`
	Boundary     string `json:"boundary"`
	Provider     string `json:"provider"`
	Speed        Rate   `json:"speed" doc:"In bit/s."`
	Down         bool   `json:"down"`
	Source       string `json:"source" enum:"snmp,gnmi,sflow,flows" doc:"Where its load comes from."`
	In           Load   `json:"in"`
	Out          Load   `json:"out"`
}

// Mismatch is a cause for which an exporter's flows differ from its counters.
type Mismatch struct {
	Site            string            `json:"site"`
	Exporter        string            `json:"exporter"`
	ExporterName    string            `json:"exporter_name"`
	Cause           reconcile.Verdict `json:"cause"`
	What            string            `json:"what"`
	Advice          string            `json:"advice"`
	Directions      int               `json:"directions" doc:"How many directions of its ports have it."`
	ComparedSeconds int64             `json:"compared_seconds"`
}

// Interfaces is every port that counters or flows name, by exporter and index.
type Interfaces struct {
	Answer
	Interfaces []Interface `json:"interfaces"`
	Mismatches []Mismatch  `json:"mismatches"`
}

// Interfaces answers for at most the last day of a period.
func (e *Engine) Interfaces(ctx context.Context, q InterfacesQuestion, now time.Time) (*Interfaces, error) {
	p := Period{floor(max(q.From, q.To-day), SampleSeconds), q.To}
	j, t := e.beginTraffic(Traffic{Period: p, Unit: FrameBits}, now)
	if q.From < q.To-day {
		j.note("This covers only the last day of the range.")
	}
	c := &comparison{job: j, period: t.Period, links: map[InterfaceID]*countedLink{}}
	if address(q.Exporter) != "" {
		c.only, _ = ofExporter(q.Exporter) // without it the answer only takes longer
	}
	err := c.readCounters(ctx)
	if err != nil || q.Counted && len(c.links) == 0 {
		return &Interfaces{Answer: j.Answer}, err
	}
	if len(c.links) == 0 {
		j.note("There are no interface counters in this range, so loads come from flows. Set enrich.snmp.targets or enrich.gnmi.targets, or have sFlow agents send counter samples.")
	}
	if err := c.readFlows(ctx); err != nil {
		return nil, err
	}
	health, err := j.health(ctx, t.Period)
	if err != nil {
		return nil, err
	}
	answer := &Interfaces{}
	ids := slices.SortedFunc(maps.Keys(c.links), compareIDs)
	for len(ids) > 0 {
		router := InterfaceID{Site: ids[0].Site, Exporter: ids[0].Exporter}
		var links []*countedLink
		var name string
		for ; len(ids) > 0 && ids[0].Site == router.Site && ids[0].Exporter == router.Exporter; ids = ids[1:] {
			links, name = append(links, c.links[ids[0]]), cmp.Or(name, c.links[ids[0]].ExporterName)
		}
		if !namesExporter(q.Exporter, router.Exporter, name) {
			continue
		}
		exporter, err := c.compare(ctx, router, links, health[router])
		if err != nil {
			return nil, err
		}
		for _, l := range links {
			l.ExporterName = name
			answer.Interfaces = append(answer.Interfaces, c.describe(l, exporter))
		}
		for _, f := range exporter.Findings() {
			answer.Mismatches = append(answer.Mismatches, Mismatch{router.Site, address(router.Exporter), name, f.Cause, f.What, f.Advice, f.Sides, f.Seconds})
		}
	}
	if q.Exporter != "" && len(answer.Interfaces) == 0 {
		return nil, Invalid("exporter", "no counters or flows in this range name an interface of %.60q", q.Exporter)
	}
	answer.Answer = j.Answer
	return answer, nil
}

func compareIDs(a, b InterfaceID) int {
	return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(len(a.Exporter), len(b.Exporter)), cmp.Compare(a.Exporter, b.Exporter), cmp.Compare(a.Index, b.Index))
}

// namesExporter reports whether a user's text is empty, or an exporter's address or name.
func namesExporter(text, exporter, name string) bool {
	return text == "" || address(text) == address(exporter) || strings.EqualFold(text, name)
}

func (c *comparison) describe(l *countedLink, e *reconcile.Exporter) Interface {
	i := l.Interface
	i.Site, i.Exporter, i.Index, i.Speed = l.id.Site, address(l.id.Exporter), l.id.Index, unknown
	if l.speed > 0 {
		i.Speed = Rate(l.speed) * 1e6
	}
	for d, load := range []*Load{&i.In, &i.Out} {
		*load = c.load(l, d)
		load.Percent /= i.Speed / 100
		s := &l.port.Sides[d]
		load.Verdict, load.Reason, load.ComparedSeconds, load.Layer, load.FittingRate = s.Verdict, e.Reason(s), s.Seconds, s.Layer, s.FittingRate
		load.Counters, load.Flows, load.Ratio, load.Tolerance = per(8*s.Octets, s.Seconds), per(8*s.FlowBytes, s.Seconds), unknown, unknown
		if s.Octets > 0 && s.Verdict != reconcile.Elsewhere && s.Verdict != reconcile.TooLittle {
			if load.Ratio = Rate(s.Ratio()); s.FlowBytes > 0 {
				load.Tolerance = Rate(s.Tolerance)
			}
		}
	}
	return i
}

// load measures one direction of a link, from its counters if it has any. Its Percent is the peak in bit/s on the wire.
func (c *comparison) load(l *countedLink, d int) Load {
	type sample struct {
		seconds         int64
		octets, packets float64
	}
	var samples []sample
	load := Load{Peak: unknown, Percent: unknown, Discards: unknown, Errors: unknown}
	for _, s := range l.counters {
		samples = append(samples, sample{s.seconds, s.octets[d], s.packets[d]})
	}
	if len(samples) > 0 {
		load.Discards, load.Errors = Rate(l.discards[d]), Rate(l.errors[d])
	} else if len(l.flows[d]) > 0 || l.port.Sides[d].Sampled { // otherwise no sampler may have seen it
		heard := c.coverage.of([]string{l.id.Exporter}, Period{c.period.From, c.complete})
		for at := c.period.From; at < c.period.To; at += c.step {
			if f, seconds := l.flows[d][at], heard.within(Period{at, at + c.step}); seconds > 0 {
				samples = append(samples, sample{seconds, f.FrameBytes, f.Packets})
			}
		}
	}
	var total sample
	for _, s := range samples {
		total.seconds, total.octets = total.seconds+s.seconds, total.octets+s.octets
	}
	hasWhole := slices.ContainsFunc(samples, func(s sample) bool { return s.seconds >= SampleSeconds })
	for _, s := range samples {
		if rate := per(8*s.octets, s.seconds); (s.seconds >= SampleSeconds || !hasWhole) && (!load.Peak.Known() || rate > load.Peak) {
			load.Peak, load.Percent = rate, per(8*(s.octets+schemas.WireOverhead*s.packets), s.seconds)
		}
	}
	load.Avg = per(8*total.octets, total.seconds)
	return load
}

// Table has a row for each direction of each interface.
func (list *Interfaces) Table() *Table {
	t := &Table{Notes: slices.Clone(list.Notes), Columns: strings.Fields(
		"exporter exporter_name if if_name direction speed_bps avg_bps peak_bps peak_percent discards errors source counter_ratio verdict fitting_rate site")}
	shown := func(r Rate, format string) output.Shown {
		if !r.Known() {
			return output.Shown{}
		}
		return output.Shown{Value: float64(r), Text: fmt.Sprintf(format, r)}
	}
	for _, i := range list.Interfaces {
		for d, l := range []Load{i.In, i.Out} {
			var fitting any
			if l.FittingRate != 0 {
				fitting = l.FittingRate
			}
			t.add(i.Exporter, i.ExporterName, i.Index, i.Name, reconcile.Directions[d], i.Speed.Bits(), l.Avg.Bits(), l.Peak.Bits(), shown(l.Percent, "%.1f"),
				l.Discards.value(), l.Errors.value(), i.Source, shown(l.Ratio, "%.3f"), string(l.Verdict), fitting, i.Site)
		}
	}
	for _, m := range list.Mismatches {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: %s %s", cmp.Or(m.ExporterName, m.Exporter), m.What, m.Advice))
	}
	return t
}
