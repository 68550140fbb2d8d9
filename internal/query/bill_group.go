package query

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// AccountFilter reads an account's filter, and returns the one for what the account sends into our network.
func AccountFilter(a *billing.Account, columns schemas.Columns) (filter.Filter, error) {
	f, err := filter.Parse(a.Terms.Filter, columns)
	if mistake, ok := errors.AsType[*filter.Error](err); ok {
		return f, errors.New(mistake.Message)
	}
	f = f.Inbound(columns)
	switch {
	case (Traffic{Filter: f}).names("in_if") && !f.Requires("in_if"):
		return f, errors.New(`one side of an "or" names interfaces and another does not, so a packet could count twice; make two accounts of it`)
	case a.Source != billing.Flows && !selectsPorts(f):
		return f, errors.New("counters are of whole interfaces, so it may name only site, exporter and interface columns; or set source to flows")
	}
	return f, nil
}

func startsWithAny(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// onlyNames reports whether a filter reads only built-in columns whose names start in one of some ways.
func onlyNames(f filter.Filter, prefixes ...string) bool {
	return !slices.ContainsFunc(f.Columns(), func(name string) bool { return builtIn.Find(name) == nil || !startsWithAny(name, prefixes...) })
}

// selectsPorts reports whether a filter takes whole interfaces.
func selectsPorts(f filter.Filter) bool {
	return onlyNames(f, "site", "exporter", "in_if") && f.Requires("in_if")
}

// billGroup is the accounts that one pass over the traffic serves. Testing each row
// against each filter would take time by their product. So the few combinations of the
// filters' columns are listed first, and matched here. The pass then looks each row's up.
type billGroup struct {
	*job
	biller *biller
	drafts []*draft
	span   Period // of all their periods

	by      []*schemas.Column // for what enters; they start with site and exporter, and in_if if the accounts name interfaces
	filter  filter.Filter     // of a group's only account, whose columns have too many values to list
	ofPorts bool              // the accounts take whole interfaces
	traffic [2]Traffic        // in and out

	seen    []sighting
	matches [][]int // for each of seen, the drafts that take it
}

// measure fills in the drafts' figures, or their problems.
func (b *biller) measure(ctx context.Context, drafts []*draft, keepSamples bool) error {
	groups := map[string]*billGroup{}
	for _, d := range drafts {
		if b.bound(d); d.Problem != "" {
			continue
		}
		d.meter = billing.NewMeter(d.account, d.period(), keepSamples && d.closed == nil)
		key := d.Terms.Layer + " "
		listable := onlyNames(d.filter, "site", "exporter", "in_if", "out_if", "src_net", "dst_net") && d.filter.InRollups()
		switch {
		case selectsPorts(d.filter):
		case listable:
			key += string(Traffic{Filter: d.filter}.resolvedCount()) + " " + strings.Join(slices.Compact(slices.Sorted(slices.Values(d.filter.Columns()))), " ")
		default:
			key += "alone " + d.Account
		}
		if groups[key] == nil {
			groups[key] = b.newGroup(d, listable)
		}
		groups[key].add(d, listable)
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		if err := groups[key].measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

// bound finds the part of a period that is over, and refuses one that is not kept whole.
func (b *biller) bound(d *draft) {
	p := d.period()
	if d.read = (billing.Period{From: p.From, To: min(p.To, floor(b.complete, billing.Step))}); d.read.To < p.To {
		d.State = BillRunning
	}
	table, advice := "flows_5m", ""
	if !d.filter.InRollups() {
		table, advice = "flows", " The filter needs single flows. Name the networks in enrich.networks and filter by src_net_name, which the rollups keep."
	}
	if oldest := b.whole.Oldest(table, b.asked); oldest.Unix() > p.From {
		d.fail("The period starts at %s, but %s is whole only from %s; see clickhouse.retention.%[2]s.%[4]s", d.local(p.From), table, d.local(oldest.Unix()), advice)
	} else if d.read.From >= d.read.To {
		d.fail("The period starts at %s, and none of its samples is complete yet.", d.local(p.From))
	}
}

func (b *biller) newGroup(first *draft, listable bool) *billGroup {
	g := &billGroup{job: b.job, biller: b, span: Period(first.read), by: columns("site", "exporter"), ofPorts: selectsPorts(first.filter)}
	if first.filter.Requires("in_if") {
		g.by = append(g.by, columns("in_if", "in_if_name", "exporter_name")...)
	}
	if !listable {
		g.filter = first.filter
	}
	if !first.filter.InRollups() {
		g.job = b.whole.begin(g.span, b.asked)
	}
	return g
}

func (g *billGroup) add(d *draft, listable bool) {
	g.drafts, g.span = append(g.drafts, d), Period{min(g.span.From, d.read.From), max(g.span.To, d.read.To)}
	if listable {
		for _, c := range columns(d.filter.Columns()...) {
			g.by = listset.Add(g.by, c)
		}
	}
}

func (g *billGroup) measure(ctx context.Context) error {
	if err := g.prepareSides(ctx); err != nil {
		return err
	}
	record, err := g.biller.exporters(ctx, g.span)
	if err != nil {
		return err
	}
	if err := g.findLinks(ctx, record); err != nil {
		return err
	}
	if !slices.ContainsFunc(g.drafts, func(d *draft) bool { return d.Problem == "" }) {
		return nil
	}
	if err := g.sum(ctx, record.heard); err != nil {
		return err
	}
	return g.finish(ctx, record)
}

// prepareSides chooses how each direction counts. An interface counts all that passes it. A
// network's packets count where they enter ours, but those that we dropped never reached it.
func (g *billGroup) prepareSides(ctx context.Context) (err error) {
	in := Traffic{Period: g.span, Filter: g.filter, By: g.by, Unit: Bits, Count: Traffic{Filter: g.drafts[0].filter}.resolvedCount()}
	if g.drafts[0].account.Frames {
		in.Unit = FrameBits
	}
	out := in.reverse(builtIn)
	if out.Filter = in.Filter.Reverse(g.Columns); !in.names("in_if") {
		out.Count = in.Count
	}
	for i, t := range []Traffic{in, out} {
		if g.traffic[i], err = g.prepareCounting(ctx, t); err != nil {
			return err
		}
	}
	g.traffic[1].rule.Forwarded = !out.names("forwarding_status")
	return nil
}
