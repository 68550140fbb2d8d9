package query

import (
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/output"
)

// Table is an answer as rows.
type Table struct {
	Columns []string
	Rows    [][]any
	Notes   []string
}

// Write prints the rows. Text from routers stays text in every format.
func (t *Table) Write(out io.Writer, format output.Format) error {
	w := output.New(out, format, t.Columns...)
	for _, row := range t.Rows {
		_ = w.Row(row...) // Close reports it
	}
	return w.Close()
}

func (t *Table) add(values ...any) { t.Rows = append(t.Rows, values) }

func anys(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}

// keyValues returns one value for each of the n columns grouped by.
func keyValues(g Group, n int) []any {
	values := slices.Repeat([]any{"(other)"}, n)
	for i, cell := range g.Key {
		values[i] = cell.Value
	}
	return values
}

func rateColumn(unit Unit) string {
	if unit == InPercent || unit == OutPercent {
		return string(unit)
	}
	return string(unit) + "_per_second"
}

func bitRate(rate float64) output.Shown {
	return output.Shown{Value: uint64(math.Round(rate)), Text: humanize.SIWithDigits(math.Round(rate), 1, "bit/s")}
}

// Table returns the answer as rows.
func (top *Top) Table() *Table {
	t := &Table{Columns: slices.Concat(top.By, []string{rateColumn(top.Unit)}), Notes: top.Notes}
	if top.Rank.needsBuckets() {
		t.Columns = append(t.Columns, string(top.Rank)+"_"+rateColumn(top.Unit))
	}
	for _, row := range top.Rows {
		values := append(keyValues(row.Group, len(top.By)), row.Avg.value())
		if row.Ranked != nil {
			values = append(values, row.Ranked.value())
		}
		t.add(values...)
	}
	return t
}

// Table returns the answer as rows.
func (list *FlowList) Table() *Table {
	t := &Table{Columns: list.Columns, Notes: list.Notes}
	for _, row := range list.Rows {
		t.add(anys(row)...)
	}
	return t
}

// Table returns the answer as rows.
func (changes *Changes) Table() *Table {
	t := &Table{Columns: strings.Fields("time router action peer peer_as rib prefix next_hop as_path site rd vrf implied changed"), Notes: changes.Notes}
	for _, c := range changes.Changes {
		t.add(c.Time, c.Router, c.Action, c.Peer, c.PeerAS, c.RIB, c.Prefix, c.NextHop, PathText(c.ASPath), c.Site, c.RD, c.VRF, c.Implied, c.changed())
	}
	return t
}

// Table returns the answer as rows.
func (moved *Moved) Table() *Table {
	t := &Table{Columns: strings.Fields("destination moved_bps old_exit old_path new_exit new_path changed_at cause vrf"), Notes: moved.Notes}
	if moved.Unknown != "" {
		t.Notes = append(slices.Clip(t.Notes), moved.Unknown)
	}
	exit := func(w Way) string { return w.Exporter + " " + w.Interface }
	for _, m := range moved.Moves {
		at, cause := "", "no route change found"
		if m.Cause != nil {
			at, cause = m.Cause.Time.Format(time.RFC3339), m.Cause.Summary
		}
		destination := output.Shown{Value: m.Key[0].Value, Text: strings.TrimSpace(m.Key[0].Value + " " + m.Key[0].Name)}
		t.add(destination, bitRate(m.Moved), exit(m.Old), PathText(m.Old.ASPath), exit(m.New), PathText(m.New.ASPath), at, cause, m.VRF)
	}
	return t
}

// Table returns the answer as rows.
func (p *Peering) Table() *Table {
	t := &Table{Columns: strings.Fields("as name relation total_bps sent_bps ends_there_bps received_bps"), Notes: p.Notes}
	for _, c := range p.Candidates {
		t.add(c.AS.Value, c.AS.Name, c.Relation, bitRate(c.Total), bitRate(c.Sent), bitRate(c.EndsThere), bitRate(c.Received))
	}
	return t
}
