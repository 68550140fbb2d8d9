package query

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/output"
)

// Table returns the answer as rows: of links, or of the ASes or prefixes of each shift.
func (a *WhatIf) Table() *Table {
	if a.by == "as" || a.by == "prefix" {
		return a.partsTable()
	}
	t := &Table{Notes: a.notes(), Columns: strings.Fields(
		"exporter exporter_name out_if out_if_name out_if_provider before_bps after_bps speed_bps before_percent after_percent outcome uncertain_bps site next_hop dst_peer_as")}
	if a.worst {
		t.Columns = append(t.Columns, "failure", "down", "growth_bps_per_day", "load_date", "worst_load_date")
	} else {
		t.Columns = append(t.Columns, "ases", "prefixes")
	}
	for _, l := range a.Links {
		row := []any{
			l.Exporter, l.ExporterName, nonZero(l.OutIf), l.OutIfName, l.Provider, bitRate(l.Before), l.After.Bits(), l.Speed.Bits(),
			percentCell(l.BeforePercent), percentCell(l.AfterPercent), l.Outcome, bitRate(l.Uncertain), l.Site, l.NextHop, nonZero(l.PeerAS),
		}
		if w := l.Worst; a.worst {
			t.add(append(row, w.Failure, w.Down, growthCell(w.Growth), w.LoadDate, w.WorstLoadDate)...)
			continue
		}
		ases, prefixes := map[string]float64{}, map[string]float64{}
		for _, s := range a.Shifts {
			if s.to == l.target {
				addParts(ases, s.ASes)
				addParts(prefixes, s.Prefixes)
			}
		}
		t.add(append(row, partValues(largest(ases, maxListed)), partValues(largest(prefixes, maxListed)))...)
	}
	return t
}

func (a *WhatIf) partsTable() *Table {
	t := &Table{Notes: a.notes(), Columns: []string{"from", "to", "dst_" + a.by, "moved_bps", "exporter", "out_if"}}
	for _, s := range a.Shifts {
		for _, p := range map[string][]Part{"as": s.ASes, "prefix": s.Prefixes}[a.by] {
			var value any = p.Value
			if a.by == "as" {
				value = output.Shown{Value: output.Number(p.Value), Text: strings.TrimSpace(p.Value + " " + p.Name)}
			}
			t.add(s.From.Label, s.To.Label, value, bitRate(p.Rate), s.To.Exporter, nonZero(s.To.OutIf))
		}
	}
	return t
}

// Brief returns the answer as tables that fit a terminal. The first has the notes.
func (a *WhatIf) Brief() []*Table {
	if a.by == "as" || a.by == "prefix" {
		return []*Table{a.partsTable()}
	}
	links := &Table{Notes: a.notes(), Columns: strings.Fields("link provider before after speed load outcome")}
	if a.worst {
		links.Columns = strings.Fields("link provider before worst speed load outcome failure growth_per_day load_date worst_load_date")
	}
	for _, l := range a.Links {
		row := []any{l.Label, l.Provider, bitRate(l.Before), l.After.Bits(), l.Speed.Bits(), percentCell(l.AfterPercent), l.Outcome}
		if l.Filter == "" {
			row[2], row[4], row[5] = nil, nil, nil
		}
		if w := l.Worst; a.worst {
			row = append(row, w.Failure, growthCell(w.Growth), w.LoadDate, w.WorstLoadDate)
		}
		links.add(row...)
	}
	if len(a.Shifts) == 0 {
		return []*Table{links}
	}
	shifts := &Table{Columns: strings.Fields("from to moved ases prefixes")}
	first := func(parts []Part) string { return strings.Join(partValues(parts[:min(len(parts), 3)]), " ") }
	for _, s := range a.Shifts {
		shifts.add(s.From.Label, s.To.Label, bitRate(s.Rate), first(s.ASes), first(s.Prefixes))
	}
	return []*Table{links, shifts}
}

// notes adds what a table has no place for.
func (a *WhatIf) notes() []string {
	notes := slices.Clip(a.Notes)
	if len(a.Links) == 0 {
		return notes
	}
	notes = append(notes, fmt.Sprintf("This is outbound traffic from %s to %s UTC. Weir sees neither the IGP, nor where inbound traffic would move.",
		a.From.Format(time.DateTime), a.To.Format(time.DateTime)))
	subject := "the failure touches"
	if a.worst {
		subject = fmt.Sprintf("%d single failures touch", a.Failures)
	}
	notes = append(notes, fmt.Sprintf("Of the %s that %s, %.1f%% is uncertain.", bitRate(a.Touched).Text, subject, 100*a.Share))
	for _, d := range a.Uncertain {
		notes = append(notes, fmt.Sprintf("  %.1f%% (%s), %s: %s.", 100*d.Share, bitRate(d.Rate).Text, d.Cause, d.Because))
	}
	return notes
}

func addParts(sums map[string]float64, parts []Part) {
	for _, p := range parts {
		sums[p.Value] += p.Rate
	}
}

func partValues(parts []Part) []string {
	values := []string{}
	for _, p := range parts {
		values = append(values, p.Value)
	}
	return values
}

func nonZero(n uint32) any {
	if n == 0 {
		return nil
	}
	return n
}

func percentCell(r Rate) output.Shown {
	if !r.Known() {
		return r.Bits()
	}
	return output.Shown{Value: math.Round(float64(r)*100) / 100, Text: fmt.Sprintf("%.0f%%", r)}
}

// growthCell is like Rate.Bits, for a rate that may be negative.
func growthCell(r Rate) output.Shown {
	if !r.Known() {
		return r.Bits()
	}
	rounded := int64(math.Round(float64(r)))
	return output.Shown{Value: rounded, Text: humanize.SIWithDigits(float64(rounded), 1, "bit/s")}
}
