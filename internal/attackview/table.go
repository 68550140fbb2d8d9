package attackview

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
)

// RateText writes a rate with its unit.
func RateText(rate float64, unit query.Unit) string {
	name := "bit/s"
	switch unit {
	case query.InPercent, query.OutPercent:
		return fmt.Sprintf("%.1f%%", rate)
	case query.Packets:
		name = "pps"
	case query.Flows:
		name = "flows/s"
	}
	if rate < 1000 {
		return humanize.FtoaWithDigits(rate, 1) + " " + name
	}
	return humanize.SIWithDigits(rate, 1, name)
}

// ShareText writes a share that may be unknown.
func ShareText(share *float64) string {
	if share == nil {
		return "unknown"
	}
	return humanize.FtoaWithDigits(math.Round(*share*1000)/10, 1) + "%"
}

func second(t time.Time) time.Time { return t.Truncate(time.Second) }

// Table returns the answer as rows.
func (list *List) Table() *query.Table {
	t := &query.Table{Columns: strings.Fields("id target kind start end peak_bps peak_pps state direction late mitigation"), Notes: list.Notes}
	rate := func(v float64, unit query.Unit) output.Shown {
		return output.Shown{Value: math.Round(v), Text: RateText(v, unit)}
	}
	for _, a := range list.Attacks {
		t.Rows = append(t.Rows, []any{
			a.ID, a.Target, a.Kind, second(a.Start), second(a.End), rate(a.PeakBPS, query.Bits), rate(a.PeakPPS, query.Packets),
			a.State, a.Direction, a.Late, a.Mitigation,
		})
	}
	return t
}

// Table returns the answer as rows.
func (list *Rules) Table() *query.Table {
	t := &query.Table{Columns: strings.Fields("id attack target state method rule covers normal_share expires by peers reason"), Notes: list.Notes}
	share := func(v *float64) output.Shown { return output.Shown{Value: v, Text: ShareText(v)} }
	for _, r := range list.Rules {
		t.Rows = append(t.Rows, []any{
			r.ID, r.Attack, r.Target, r.State, r.Method, r.Text, share(r.Covers), share(r.NormalShare), second(r.Expires), r.By,
			output.Shown{Value: r.Peers, Text: strings.Join(r.Peers, " ")}, r.Reason,
		})
	}
	return t
}

// Table returns the answer as rows.
func (log *Log) Table() *query.Table {
	t := &query.Table{Columns: strings.Fields("time by action refused target rule reason rule_id attack")}
	for _, line := range log.Actions {
		t.Rows = append(t.Rows, []any{second(line.Time), line.By, line.Action, line.Refused, line.Target, line.Text, line.Reason, line.Rule, line.Attack})
	}
	return t
}
