package request

import (
	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/timeparse"
)

// CloseBill is the parameters that choose bills.
var CloseBill = []Parameter{
	{Name: "account", Doc: "One account's name. By default, all accounts."},
	{Name: "month", Doc: "The month in which the period starts, such as 2026-12. With neither this nor from, each account's current period."},
	{Name: "from", Doc: "The start of a period of your own, in the account's time zone unless it names an offset."},
	{Name: "to", Doc: "The end of that period. By default, now."},
	{Name: "tz", Doc: "An IANA time zone, such as Europe/Berlin, in place of each account's own."},
}

// Bill is the parameters of the question for bills.
var Bill = append(CloseBill[:len(CloseBill):len(CloseBill)],
	Parameter{Name: "samples", Doc: "Add each bill's 5-minute samples. CSV then has a row for each.", Default: "false", Boolean: true})

// CloseBill reads the parameters in CloseBill.
func (r *Request) CloseBill() query.BillQuestion {
	q := query.BillQuestion{From: r.Text("from"), To: r.Text("to")}
	if name := r.Text("account"); name != "" {
		q.Names = []string{name}
	}
	if text := r.Text("month"); text != "" {
		month, err := billing.ParseMonth(text)
		r.Check("month", err)
		q.Month = &month
	}
	if name := r.Text("tz"); name != "" {
		var err error
		q.Zone, err = timeparse.Zone(name)
		r.Check("tz", err)
	}
	switch {
	case q.Month != nil && q.From+q.To != "":
		r.Fail("month", "give a month, or from and to, but not both")
	case q.From == "" && q.To != "":
		r.Fail("from", "it is required with to")
	}
	return q
}

// Bill reads the parameters in Bill.
func (r *Request) Bill() query.BillQuestion {
	q := r.CloseBill()
	q.Samples = r.Boolean("samples")
	return q
}
