package query

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/weirflow/weir/internal/billing"
)

// maxUnseen is the bit/s that an idle port may count for the router itself, in no flow.
const maxUnseen = 1_000_000

// finish takes each account's figures from its meter, and notes what a reader must know of them.
func (g *billGroup) finish(ctx context.Context, r *exporterRecord) error {
	var unproven []*draft // the counters do not show that flows hold all of their traffic
	for _, d := range g.drafts {
		if d.Problem != "" {
			continue
		}
		d.Figures, d.samples = d.meter.Figures(d.samplingRate(r.rates)), d.meter.Samples()
		if unseen := d.meter.Unseen(); unseen > maxUnseen {
			d.Figures, d.samples = billing.Figures{}, nil
			d.fail("Its interfaces counted %s on average, and no flow has any of it. Sample them, or bill from counters.", withUnit(&unseen, "bit/s").Text)
			continue
		}
		d.meter = nil
		d.noteMissing(r)
		if d.noteTerms(); !g.namesInterfaces() {
			continue
		}
		for _, l := range d.links {
			d.Interfaces = append(d.Interfaces, l.String())
		}
		slices.Sort(d.Interfaces)
		if d.Interfaces = slices.Compact(d.Interfaces); d.CounterSamples < d.Samples && (d.CounterRatio == nil || *d.CounterRatio <= 0.99) {
			unproven = append(unproven, d)
		}
	}
	if len(unproven) == 0 {
		return nil
	}
	ports, err := g.ports(ctx, g.traffic[0])
	blind := [2]map[portID]bool{{}, {}}
	for side, count := range []Count{In, Out} {
		for _, spot := range blindSpots(ports, count) {
			blind[side][spot.near.portID] = true
		}
	}
	for _, d := range unproven {
		d.noteBlind(blind)
	}
	return err
}

// samplingRate is the highest of the account's exporters, or 0 if one's is unknown.
func (d *draft) samplingRate(rates map[string]uint32) (highest uint64) {
	for _, l := range d.links {
		if l.To > d.read.From && l.From < d.read.To {
			if rates[l.exporter] == 0 {
				return 0
			}
			highest = max(highest, uint64(rates[l.exporter]))
		}
	}
	return highest
}

func (d *draft) noteMissing(r *exporterRecord) {
	heard := r.heard
	silences, routers := d.silences(heard), map[string]string{}
	first := map[string]int64{}
	for _, l := range d.links {
		if at, has := first[l.exporter]; !has || l.From < at {
			first[l.exporter], routers[l.exporter] = l.From, l.router()
		}
	}
	earliest := max(slices.Min(slices.Collect(maps.Values(first))), d.read.From)
	var silent, gone, late []string
	for _, exporter := range slices.Sorted(maps.Keys(routers)) {
		if gaps := silences[exporter]; len(gaps) > 0 {
			if silent = append(silent, routers[exporter]); gaps[len(gaps)-1].To >= d.read.To {
				gone = append(gone, routers[exporter])
			}
		}
		if first[exporter] > earliest && len(heard[exporter].gaps(Period{earliest, first[exporter]})) > 0 {
			late = append(late, routers[exporter]+" from "+d.local(first[exporter]))
		}
	}
	d.filling = len(gone) > 0
	cause := "Nothing came from " + listed(silent) + " then."
	switch {
	case d.account.Source == billing.Counters:
		cause = "Not every interface has counters for them."
	case len(gone) > 0 && len(gone) < len(routers):
		cause += " If " + listed(gone) + " is gone for good, retire it with weir status forget."
	}
	switch {
	case d.Samples == 0:
		d.fail("All %d samples from %s to %s are missing. %s", d.MissingSamples, d.local(d.read.From), d.local(d.read.To), cause)
	case d.MissingSamples > 0:
		d.note("%d of %d samples are missing, and left out of the ranking. %s The volumes lack what is unknown of them.", d.MissingSamples, d.MissingSamples+d.Samples, cause)
	}
	if d.account.Source == billing.Fill && d.CounterSamples > 0 {
		d.note("%d samples lack flows, and come from interface counters.", d.CounterSamples)
	}
	if n, routers := d.lossy(r, joined(silences)); n > 0 && d.account.Source != billing.Counters {
		d.note("%d of the samples may be too low, since some of what %s exported then was lost. See weir coverage.", n, listed(routers))
	}
	if len(late) > 0 && d.account.Source != billing.Counters {
		d.note("Some exporters are taken to be new to this account, so earlier samples do not wait for them: %s.", listed(late))
	}
}

func (d *draft) noteTerms() {
	if d.Month == "" && d.Amount != nil && !d.account.Method.ByVolume() {
		d.note("The prices are those of one whole period, and are not prorated for this range.")
	}
	const tolerance = 0.03
	chance := *cmp.Or(d.SamplingError, new(0.0))
	if r := d.CounterRatio; r != nil && d.account.Source != billing.Counters && math.Abs(*r-1) > tolerance+chance {
		d.note("Flows hold %.1f%% of the bytes that the interfaces counted. Find the cause before you send this bill, or bill from counters.", 100**r)
	}
}

// noteBlind names the interfaces on which some traffic may be in no flow.
// If that direction has no traffic while the other has, its figures are unknown.
func (d *draft) noteBlind(blind [2]map[portID]bool) {
	idle := d.Samples == 0 || *d.InBytes+*d.OutBytes == 0
	for side, way := range []string{"enters at", "leaves by"} {
		var names []string
		for _, l := range d.links {
			if blind[side][l.portID] {
				names = append(names, l.String())
			}
		}
		if slices.Sort(names); len(names) == 0 {
			continue
		}
		const cause = "since neither that nor every other port of the router is sampled for it. Sample ingress on all ports, or bill from counters."
		percentile, bytes := [2]**uint64{&d.InP95, &d.OutP95}[side], [2]**uint64{&d.InBytes, &d.OutBytes}[side]
		if idle || **bytes > 0 {
			d.note("Some of what %s %s may be in no flow, %s", way, listed(names), cause)
			continue
		}
		if only := [2][]billing.Method{{billing.In, billing.VolumeIn}, {billing.Out, billing.VolumeOut}}; slices.Contains(only[side], d.account.Method) {
			d.Figures = billing.Figures{}
			d.fail("What %s %s is unknown, %s", way, listed(names), cause)
			return
		}
		*percentile, *bytes = nil, nil
		d.note("The bill has only one direction. What %s %s is unknown, %s", way, listed(names), cause)
	}
}
