package query

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/billing"
)

// billFormat is the version of a row of the bills table. Its JSON is that of Bill, which may only gain fields.
const billFormat = 1

// ClosedBill is a row of the bills table.
type ClosedBill struct {
	Account, Month     string
	From, To, ClosedAt time.Time
	ClosedBy           string
	Format             uint8
	Bill, Samples      []byte
}

// Ledger is what closing bills needs.
type Ledger struct {
	// Waiting counts the datagrams received before a time that no worker has stored yet.
	Waiting func(ctx context.Context, before time.Time) (int64, error)
	// Save stores each bill, unless its account has one of an overlapping period, and says which it stored.
	// Of two that overlap and are saved at once, it stores one.
	Save func(ctx context.Context, bills []ClosedBill) (saved []bool, err error)
}

// readClosed returns the closed bills that overlap a period, or are of the month that is asked for.
// If a period was somehow closed twice, it returns the earlier bill.
func (b *biller) readClosed(ctx context.Context, p billing.Period) (bills []*Bill, err error) {
	month := "none"
	if b.Month != nil {
		month = b.Month.String()
	}
	var text string
	var format uint8
	var bad error
	err = b.lookUp(ctx, fmt.Sprintf("SELECT format, bill FROM bills WHERE toUnixTimestamp(time) < %s AND toUnixTimestamp(until) > %s OR month = %s "+
		"ORDER BY closed_at, bill LIMIT 1 BY account, time, until", b.number(p.To), b.number(p.From), b.params.Add("String", month)), func() {
		bill := &Bill{}
		if format > billFormat {
			bad = fmt.Errorf("a closed bill has format %d, and this release knows up to %d; upgrade weir", format, billFormat)
		} else if err := json.Unmarshal([]byte(text), bill); err != nil {
			bad = fmt.Errorf("a row of the table bills is damaged: %w", err)
		} else if b.visible(bill.Account) {
			bills = append(bills, bill)
		}
	}, &format, &text)
	if err == nil {
		err = bad
	}
	return bills, err
}

// withClosed puts closed bills in the place of the drafts for the same periods. It adds those whose accounts
// have since been renamed or deleted. Each is worked out again on its own terms, so that only data can make it differ.
func (b *biller) withClosed(drafts []*draft, around []*Bill) []*draft {
	configured, byFilter := map[string]*draft{}, map[string]*draft{}
	for _, d := range drafts {
		configured[d.Account], byFilter[d.Terms.Filter] = d, d
	}
	for _, closed := range around {
		d := configured[closed.Account]
		if successor := byFilter[closed.Terms.Filter]; d == nil && successor != nil && successor.period().Overlaps(closed.period()) {
			successor.note("A bill for the same traffic was closed under the name %q.", closed.Account)
		}
		again, err := b.newDraft(closed.Terms)
		if err != nil { // its zone may be unknown here
			again = &draft{Bill: &Bill{Account: closed.Account, Problem: err.Error()}, account: &billing.Account{Zone: time.UTC}}
		}
		switch again.From, again.To, again.closed = closed.From, closed.To, closed; {
		case !b.asksFor(closed, d):
			if d != nil && d.closed == nil && d.period().Overlaps(closed.period()) {
				d.note("This period overlaps the bill from %s to %s, which is closed.", d.local(closed.From.Unix()), d.local(closed.To.Unix()))
			}
		case d == nil:
			drafts, configured[closed.Account] = append(drafts, again), again
		case d.closed == nil:
			*d = *again
		}
	}
	return drafts
}

// asksFor reports whether a closed bill answers the question. A month's bill
// stays that month's when its account moves to another zone or start day.
func (b *biller) asksFor(closed *Bill, d *draft) bool {
	if b.Month != nil && closed.Month == b.Month.String() && (b.Zone == nil || b.Zone.String() == closed.Terms.TimeZone) {
		return true
	}
	if d == nil {
		d, _ = b.draft(closed.Terms) // if that fails, it cannot be the period
	}
	return d != nil && d.period() == closed.period()
}

func (b *biller) readClosedSamples(ctx context.Context, drafts []*draft) error {
	for _, d := range drafts {
		if d.closed == nil {
			continue
		}
		var packed string
		err := b.lookUp(ctx, fmt.Sprintf("SELECT samples FROM bills WHERE account = %s AND toUnixTimestamp(time) = %s AND toUnixTimestamp(until) = %s ORDER BY closed_at, bill LIMIT 1",
			b.params.Add("String", d.Account), b.number(d.From.Unix()), b.number(d.To.Unix())), func() {}, &packed)
		if err != nil {
			return err
		}
		if d.closed.samples, err = billing.DecodeSamples([]byte(packed)); err != nil {
			return fmt.Errorf("the closed bill of %q: %w", d.Account, err)
		}
	}
	return nil
}

// compare returns the closed bill, with what today's data gives beside it.
func (d *draft) compare() *Bill {
	bill := d.closed
	switch {
	case d.Bill == bill: // it has just been closed
	case d.Problem != "":
		bill.Notes = append(bill.Notes, "It cannot be compared with today's data. "+d.Problem)
	default:
		if bill.Difference = d.Since(bill.Figures); bill.Difference != nil {
			bill.Current = &d.Figures
			bill.Notes = append(bill.Notes, "The data has changed since this bill was closed. The bill stands, and today's figures are beside it.")
		}
	}
	return bill
}

// closedAtOnce bounds the accounts whose samples are in memory at once.
const closedAtOnce = 500

// Closing is the outcome of closing bills.
type Closing struct {
	Bills
	Closed  int      `json:"closed" doc:"How many bills this request closed. One that was closed before stays as it is."`
	Refused []string `json:"refused" doc:"Why the others stay open."`
}

// CloseBills stores bills for ever, with the name of who asked. It closes each that is over and has figures.
func (e *Engine) CloseBills(ctx context.Context, q BillQuestion, ledger Ledger, by string, now time.Time) (*Closing, error) {
	if q.Month == nil && (q.From == "" || q.To == "") {
		return nil, Invalid("month", "name the period to close, as a month or with both from and to")
	}
	q.Samples = false
	b, err := e.newBiller(ctx, q, now)
	if err != nil {
		return nil, err
	}
	drafts, around, err := b.drafts(ctx)
	if err != nil {
		return nil, err
	}
	c := &closer{biller: b, ledger: ledger, by: by, around: around, waiting: map[int64]int64{}}
	for some := range slices.Chunk(drafts, closedAtOnce) {
		if err := c.close(ctx, some); err != nil {
			return nil, fmt.Errorf("after closing %d bills: %w", c.Closed, err)
		}
	}
	c.Bills = *b.answer(drafts)
	return &c.Closing, nil
}

type closer struct {
	*biller
	Closing
	ledger  Ledger
	by      string
	around  []*Bill
	waiting map[int64]int64 // by the end of a period
}

func (c *closer) close(ctx context.Context, drafts []*draft) error {
	if err := c.measure(ctx, drafts, true); err != nil {
		return err
	}
	var rows []ClosedBill
	var bills []*Bill
	var ready []*draft
	for _, d := range drafts {
		if d.closed != nil || d.provider && d.unmatched {
			continue
		}
		reason, err := c.whyNotClosable(ctx, d)
		if err != nil {
			return err
		} else if reason != "" {
			d.samples, c.Refused = nil, append(c.Refused, fmt.Sprintf("%s: %s", d.Account, reason))
			continue
		}
		samples := d.samples.Encode()
		d.samples = nil
		bill := *d.Bill
		bill.State, bill.ClosedAt, bill.ClosedBy = BillClosed, new(c.asked.UTC().Truncate(time.Millisecond)), c.by
		text, err := json.Marshal(bill)
		if err != nil {
			return err
		}
		rows = append(rows, ClosedBill{d.Account, d.Month, d.From, d.To, *bill.ClosedAt, c.by, billFormat, text, samples})
		bills, ready = append(bills, &bill), append(ready, d)
	}
	if len(rows) == 0 {
		return nil
	}
	saved, err := c.ledger.Save(ctx, rows)
	if err != nil {
		return err
	}
	var lost []*draft
	for i, d := range ready {
		if saved[i] {
			d.Bill, d.closed = bills[i], bills[i]
			c.Closed++
		} else {
			lost = append(lost, d)
		}
	}
	return c.adopt(ctx, lost)
}

// adopt gives drafts the bills that someone else has closed meanwhile.
func (c *closer) adopt(ctx context.Context, drafts []*draft) error {
	stored := map[billing.Period][]*Bill{}
	for _, d := range drafts {
		p := d.period()
		if _, read := stored[p]; !read {
			var err error
			if stored[p], err = c.readClosed(ctx, p); err != nil {
				return err
			}
		}
		if i := slices.IndexFunc(stored[p], func(o *Bill) bool { return o.Account == d.Account && o.period() == p }); i >= 0 {
			d.closed = stored[p][i]
		} else {
			c.Refused = append(c.Refused, d.Account+": A bill of an overlapping period has just been closed.")
		}
	}
	return nil
}

// whyNotClosable says why a bill cannot be closed, or returns "".
func (c *closer) whyNotClosable(ctx context.Context, d *draft) (string, error) {
	end := d.To.Unix()
	switch {
	case end > c.now:
		return "The period runs until " + d.local(end) + ".", nil
	case d.State == BillRunning:
		return "Routers have yet to report the end of the period. Try again in a few minutes.", nil
	case d.Problem != "":
		return d.Problem, nil
	case d.filling && c.now < end+longestFlow:
		return "Its last samples are missing, and their flows can still arrive until " + d.local(end+longestFlow) + ".", nil
	}
	for _, other := range c.around {
		if other.Account != d.Account && other.Terms.Filter != d.Terms.Filter || !other.period().Overlaps(d.period()) {
			continue
		}
		if other.Account == d.Account {
			return fmt.Sprintf("Its bill from %s to %s is closed, and no time is billed twice.", d.local(other.From.Unix()), d.local(other.To.Unix())), nil
		}
		if !slices.ContainsFunc(c.List, func(t billing.Terms) bool { return strings.TrimSpace(t.Name) == other.Account }) {
			return fmt.Sprintf("The same traffic has a closed bill under the name %q, and no time is billed twice.", other.Account), nil
		}
	}
	if _, asked := c.waiting[end]; !asked {
		waiting, err := c.ledger.Waiting(ctx, unix(end+c.now-c.complete))
		if err != nil {
			return "", fmt.Errorf("cannot tell whether all of the period's flows are stored: %w", err)
		}
		c.waiting[end] = waiting
	}
	if n := c.waiting[end]; n > 0 {
		return fmt.Sprintf("%d datagrams from before the period's end still wait in Kafka. Let the workers catch up; weir status shows their lag.", n), nil
	}
	return "", nil
}
