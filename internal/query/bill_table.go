package query

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/timeparse"
)

// BillSeries is a bill's samples so far, one for each five minutes from its start.
type BillSeries struct {
	In  []Rate `json:"in_bps" doc:"Null for a missing sample."`
	Out []Rate `json:"out_bps"`
}

func newBillSeries(samples billing.Samples) *BillSeries {
	series := &BillSeries{}
	for _, s := range samples {
		in, out := Rate(billing.BitRate(s.In)), Rate(billing.BitRate(s.Out))
		if s.Origin == billing.Missing {
			in, out = unknown, unknown
		}
		series.In, series.Out = append(series.In, in), append(series.Out, out)
	}
	return series
}

// Table returns a row for each bill, or for each sample.
func (bills *Bills) Table() *Table {
	t := &Table{Notes: bills.Notes, Columns: strings.Fields(`account from to in_p95_bps out_p95_bps billed_bps in_bytes out_bytes samples missing_samples
		counter_ratio amount currency state method time_zone billed_bytes commit bursts_left coverage counter_samples sampling_error
		closed_at closed_by current_billed_bps current_billed_bytes current_amount amount_difference problem`)}
	if bills.withSamples {
		t.Columns = strings.Fields("account time in_bps out_bps in_bytes out_bytes source")
	}
	for _, b := range bills.Bills {
		for _, note := range b.Notes {
			t.Notes = append(t.Notes, b.Account+": "+note)
		}
		if bills.withSamples {
			b.addSamples(t)
			continue
		}
		current, difference := b.Current, b.Difference
		if current == nil {
			current, difference = &billing.Figures{}, &billing.Difference{}
		}
		t.add(b.Account, b.From, b.To, b.InP95, b.OutP95, b.BilledBPS, b.InBytes, b.OutBytes, b.Samples, b.MissingSamples,
			b.CounterRatio, exact(b.Amount), b.Terms.Currency, b.State, b.Terms.Method, b.Terms.TimeZone, b.BilledBytes, b.Commit, b.BurstsLeft, b.Coverage,
			b.CounterSamples, b.SamplingError, b.ClosedAt, b.ClosedBy, current.BilledBPS, current.BilledBytes, exact(current.Amount), exact(difference.Amount), b.Problem)
	}
	return t
}

func exact(decimal *string) any {
	if decimal == nil {
		return nil
	}
	return output.Number(*decimal)
}

func (b *Bill) addSamples(t *Table) {
	for i, s := range b.samples {
		var in, out, inBytes, outBytes any
		if s.Origin != billing.Missing {
			in, out = billing.BitRate(s.In), billing.BitRate(s.Out)
		}
		if s.Origin != billing.Missing || s.In+s.Out > 0 {
			inBytes, outBytes = s.In, s.Out
		}
		t.add(b.Account, b.From.Add(time.Duration(i)*billing.Step*time.Second), in, out, inBytes, outBytes, s.Origin.String())
	}
}

// Summary is Table for a terminal: fewer columns, with units, and times in each account's zone.
func (bills *Bills) Summary() *Table {
	t := bills.Table()
	if bills.withSamples {
		return t
	}
	t.Rows, t.Columns = nil, strings.Fields("account from to in_p95 out_p95 billed samples missing counter_ratio error amount state")
	for _, b := range bills.Bills {
		zone, err := timeparse.Zone(b.Terms.TimeZone)
		if err != nil {
			zone = time.UTC
		}
		moment := func(t time.Time) string { return t.In(zone).Format("2006-01-02 15:04 MST") }
		state := b.State
		switch {
		case b.Current != nil:
			state += "; today " + strings.TrimSpace(billed(*b.Current).Text+" "+b.money(b.Current.Amount).Text)
		case b.BurstsLeft != nil:
			state += fmt.Sprintf("; %d bursts left", *b.BurstsLeft)
		}
		t.add(b.Account, moment(b.From), moment(b.To), withUnit(b.InP95, "bit/s"), withUnit(b.OutP95, "bit/s"), billed(b.Figures), b.Samples, b.MissingSamples,
			shown(b.CounterRatio, "%.3f", 1), shown(b.SamplingError, "±%.2f%%", 100), b.money(b.Amount), state)
	}
	return t
}

func billed(f billing.Figures) output.Shown {
	if f.BilledBytes != nil {
		return withUnit(f.BilledBytes, "B")
	}
	return withUnit(f.BilledBPS, "bit/s")
}

func withUnit(n *uint64, unit string) output.Shown {
	if n == nil {
		return output.Shown{Text: "unknown"}
	}
	return output.Shown{Value: *n, Text: humanize.SIWithDigits(float64(*n), 3, unit)}
}

func shown(f *float64, format string, scale float64) output.Shown {
	if f == nil {
		return output.Shown{Text: "unknown"}
	}
	return output.Shown{Value: *f, Text: fmt.Sprintf(format, *f*scale)}
}

func (b *Bill) money(amount *string) output.Shown {
	if amount == nil {
		return output.Shown{}
	}
	return output.Shown{Value: exact(amount), Text: strings.TrimSpace(*amount + " " + b.Terms.Currency)}
}
