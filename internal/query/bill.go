package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/timeparse"
)

// Accounts is what the operator has set up for billing.
type Accounts struct {
	List     []billing.Terms // with none, each provider of an external interface is an account
	Defaults billing.Terms   // for those providers
	// Declared has the interfaces that the config describes, by column. An exporter may be a prefix, or empty for all.
	Declared []map[string]string
}

// BillQuestion asks for a period's bills. With no month or range, it asks for each account's current period.
type BillQuestion struct {
	Accounts
	Names    []string // none asks for all
	Month    *billing.Month
	From, To string         // as typed, since each account reads them in its own zone
	Zone     *time.Location // replaces each account's
	Samples  bool

	// Visible, if set, restricts the answer to some accounts. The answer does not show that the others exist.
	Visible func(account string) bool
}

// Bills is the answer to a BillQuestion.
type Bills struct {
	Bills []*Bill  `json:"bills"`
	Notes []string `json:"notes"`

	withSamples bool
}

// The states of a bill.
const (
	BillRunning = "running"
	BillOpen    = "open"
	BillClosed  = "closed"
)

// Bill is one account's bill for one period.
type Bill struct {
	Account string    `json:"account"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to" doc:"The period's end, which is excluded."`
	Month   string    `json:"month" doc:"The month in which the period starts, or empty for a range of your own."`
	State   string    `json:"state" enum:"running,open,closed" doc:"An open bill's period is over, but its figures follow the data."`
	billing.Figures
	Terms      billing.Terms `json:"terms"`
	Interfaces []string      `json:"interfaces" doc:"Those that were summed, each after its exporter."`
	Notes      []string      `json:"notes"`
	Problem    string        `json:"problem,omitempty" doc:"Why the bill has no figures."`

	ClosedAt   *time.Time          `json:"closed_at,omitempty"`
	ClosedBy   string              `json:"closed_by,omitempty"`
	Current    *billing.Figures    `json:"current,omitempty" doc:"What a closed bill's terms give on today's data, if that differs."`
	Difference *billing.Difference `json:"difference,omitempty" doc:"Current, less the closed figures."`

	Series *BillSeries `json:"series,omitempty" doc:"With samples=true."`

	samples billing.Samples
}

func (b *Bill) period() billing.Period { return billing.Between(b.From, b.To) }

// draft is a bill that is being worked out.
type draft struct {
	*Bill
	account  *billing.Account
	filter   filter.Filter // for what the account sends
	provider bool          // it stands for a provider, and nobody configured it
	closed   *Bill         // the stored bill, if any; the draft then serves only to compare with it
	read     billing.Period
	links    []*link
	meter    *billing.Meter

	unmatched bool
	onTrunk   bool // it has only a part of some link, so counters say nothing of it
	filling   bool // its last sample lacks an exporter that has not been heard since
}

func (d *draft) note(format string, args ...any) {
	d.Notes = listset.Add(d.Notes, fmt.Sprintf(format, args...))
}

func (d *draft) fail(format string, args ...any) {
	d.Problem = cmp.Or(d.Problem, fmt.Sprintf(format, args...))
}

// local writes a time in the account's zone.
func (d *draft) local(t int64) string {
	return time.Unix(t, 0).In(d.account.Zone).Format("2006-01-02 15:04 MST")
}

// The limits of a question.
const (
	longestBill    = 2 * 366 * day
	maxBillSamples = 1_000_000 // in an answer that has them
)

// biller works out the bills of a BillQuestion.
type biller struct {
	*job // which reads nothing finer than five minutes
	BillQuestion
	whole    *Engine // which also reads the finer tables
	complete int64   // routers have yet to report some of the traffic after this
	records  map[Period]*exporterRecord
}

// newBiller keeps to the tables that last as long as flows_5m, so that a bill does not change when finer ones expire.
func (e *Engine) newBiller(ctx context.Context, q BillQuestion, now time.Time) (*biller, error) {
	lasting := &Engine{Database: e.Database, Columns: e.Columns, Timeout: e.Timeout, MaxRows: e.MaxRows, Oldest: func(table string, now time.Time) time.Time {
		if table == "flows" || table == "flows_1m" {
			return now.AddDate(1, 0, 0)
		}
		return e.Oldest(table, now)
	}}
	always := Period{0, now.Unix()}
	complete, err := e.begin(always, now).completeUntil(ctx, Traffic{Period: always, By: columns("exporter")}, periods{always})
	return &biller{job: lasting.begin(always, now), BillQuestion: q, whole: e, complete: complete, records: map[Period]*exporterRecord{}}, err
}

// Bills works out bills. One that is closed is returned as it was stored.
func (e *Engine) Bills(ctx context.Context, q BillQuestion, now time.Time) (*Bills, error) {
	b, err := e.newBiller(ctx, q, now)
	if err != nil {
		return nil, err
	}
	drafts, _, err := b.drafts(ctx)
	if err != nil {
		return nil, err
	}
	if q.Samples {
		total := 0
		for _, d := range drafts {
			total += d.period().Samples()
		}
		if total > maxBillSamples {
			return nil, Invalid("samples", "these bills have %d samples, and the limit is %d; name fewer accounts", total, maxBillSamples)
		}
		if err := b.readClosedSamples(ctx, drafts); err != nil {
			return nil, err
		}
	}
	if err := b.measure(ctx, drafts, q.Samples); err != nil {
		return nil, err
	}
	return b.answer(drafts), nil
}

func (b *biller) answer(drafts []*draft) *Bills {
	answer := &Bills{Notes: b.Notes, withSamples: b.Samples}
	for _, d := range drafts {
		if d.provider && d.unmatched && len(b.Names) == 0 { // its interfaces went to another before the period
			continue
		}
		bill := d.Bill
		if d.closed != nil {
			bill = d.compare()
		}
		if b.Samples {
			bill.Series = newBillSeries(bill.samples)
		}
		answer.Bills = append(answer.Bills, bill)
	}
	if len(answer.Bills) == 0 && b.Visible == nil {
		answer.Notes = append(answer.Notes, "No account is configured, and no flow of this period names an external interface that has a provider. "+
			"Set billing.accounts, or give your interfaces a boundary and a provider.")
	}
	return answer
}

func (b *biller) visible(account string) bool { return b.Visible == nil || b.Visible(account) }

// drafts lists the bills that the question asks for, by name. It also returns the closed bills around their periods.
func (b *biller) drafts(ctx context.Context) (drafts []*draft, around []*Bill, err error) {
	usual, err := b.draft(billing.Terms{Name: "any", Filter: "in_if > 0"}.Or(b.Defaults))
	if err != nil {
		return nil, nil, err
	}
	span := usual.period()
	for _, terms := range b.List {
		if !b.visible(terms.Name) {
			continue
		}
		d, err := b.draft(terms)
		if err != nil {
			return nil, nil, err
		}
		drafts, span = append(drafts, d), billing.Period{From: min(span.From, d.From.Unix()), To: max(span.To, d.To.Unix())}
	}
	if around, err = b.readClosed(ctx, span); err != nil {
		return nil, nil, err
	}
	drafts = b.withClosed(drafts, around)
	if _, unknown := pickDrafts(drafts, b.Names); len(b.List) == 0 || unknown != "" {
		providers, err := b.providers(ctx, usual)
		if err != nil {
			return nil, nil, err
		}
		taken := map[string]bool{}
		for _, d := range drafts {
			taken[d.Account] = true
		}
		drafts = append(drafts, slices.DeleteFunc(providers, func(d *draft) bool { return taken[d.Account] })...)
	}
	slices.SortStableFunc(drafts, func(x, y *draft) int { return cmp.Compare(strings.ToLower(x.Account), strings.ToLower(y.Account)) })
	picked, unknown := pickDrafts(drafts, b.Names)
	if unknown != "" {
		return nil, nil, Invalid("account", "no account is named %.60q, and no external interface has such a provider in this period", unknown)
	}
	return picked, around, nil
}

// pickDrafts returns those with some names, or else a name that none has. Case matters only where it tells two apart.
func pickDrafts(all []*draft, names []string) (picked []*draft, unknown string) {
	if len(names) == 0 {
		return all, ""
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(d *draft) bool { return d.Account == name })
		if i < 0 {
			i = slices.IndexFunc(all, func(d *draft) bool { return strings.EqualFold(d.Account, name) })
		}
		if i < 0 {
			return nil, cmp.Or(name, " ")
		}
		picked = listset.Add(picked, all[i])
	}
	return picked, ""
}

// providers makes an account of each provider of an external interface.
func (b *biller) providers(ctx context.Context, usual *draft) (drafts []*draft, err error) {
	g := &billGroup{biller: b, job: b.job, by: columns("site", "exporter", "in_if", "in_if_provider", "in_if_boundary"), ofPorts: true}
	g.span = Period{usual.From.Unix(), min(usual.To.Unix(), b.now)}
	seen, err := g.sightings(ctx, nil)
	for _, declared := range b.Declared { // it may have been idle all along
		seen = append(seen, sighting{values: []string{3: declared["in_if_provider"], 4: declared["in_if_boundary"]}})
	}
	names := map[string]bool{"": true}
	for _, s := range seen {
		if name := s.values[3]; s.values[4] == "external" && !names[name] && b.visible(name) {
			names[name] = true
			terms := billing.Terms{Name: strings.ToValidUTF8(name, "?"), Filter: "in_if_provider = " + filter.Quote(name) + " and in_if_boundary = external"}
			if d, err := b.draft(terms.Or(b.Defaults)); err != nil {
				b.note("The provider %q cannot be an account: %v", name, err)
			} else {
				d.provider, drafts = true, append(drafts, d)
			}
		}
	}
	return drafts, err
}

// draft starts an account's bill for the period of the question.
func (b *biller) draft(terms billing.Terms) (*draft, error) {
	if b.Zone != nil {
		terms.TimeZone = b.Zone.String()
	}
	d, err := b.newDraft(terms)
	if err != nil {
		return nil, err
	}
	var p billing.Period
	if b.From == "" {
		month := *cmp.Or(b.Month, new(d.account.MonthAt(b.asked)))
		p, d.Month = d.account.Period(month), month.String()
	} else if p, err = b.ownRange(d); err != nil {
		return nil, err
	}
	d.From, d.To = unix(p.From), unix(p.To)
	return d, nil
}

func (b *biller) newDraft(terms billing.Terms) (*draft, error) {
	account, err := terms.Account()
	if err != nil {
		return nil, fmt.Errorf("account %q: %w", terms.Name, err)
	}
	d := &draft{Bill: &Bill{Account: account.Terms.Name, Terms: account.Terms, State: BillOpen}, account: account}
	if d.filter, err = AccountFilter(account, b.Columns); err != nil {
		d.fail("Its filter cannot be used: %v.", err)
	}
	return d, nil
}

func (b *biller) ownRange(d *draft) (p billing.Period, err error) {
	from, err := timeparse.TimeIn(b.From, b.asked, d.account.Zone)
	if err != nil {
		return p, &InputError{"from", err}
	}
	to, err := timeparse.TimeIn(cmp.Or(b.To, "now"), b.asked, d.account.Zone)
	if err != nil {
		return p, &InputError{"to", err}
	}
	switch p = billing.Between(from, to); {
	case p.From >= p.To:
		return p, Invalid("from", "the period must hold a whole 5-minute sample before it ends, at %s", d.local(to.Unix()))
	case p.To-p.From > longestBill || p.From < 0:
		return p, Invalid("from", "a period can be at most two years long")
	}
	return p, nil
}
