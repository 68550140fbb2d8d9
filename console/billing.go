package console

import (
	"context"
	"time"

	"github.com/weirflow/weir/console/internal/api"
	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query"
)

// Billing is what the console needs for bills. With none of it, each provider is an account, and no bill can be closed.
type Billing struct {
	// Accounts is called for each question.
	Accounts func() (Accounts, error)
	// Waiting counts the datagrams received before a time that are not stored yet. Their periods cannot be closed.
	Waiting func(ctx context.Context, before time.Time) (int64, error)
	// Save adds each bill to the table bills, unless its account has one of an overlapping period, and says which it added.
	Save func(ctx context.Context, bills []ClosedBill) (saved []bool, err error)
}

// Accounts lists those who are billed.
type Accounts struct {
	List     []Account
	Defaults Account // the time zone, start day and currency of a provider that is not in the list
	// Interfaces describes some that may have no flows, by the columns of an input interface and its exporter.
	Interfaces []map[string]string
}

// Account has the keys of an entry of billing.accounts, as they are written there.
type Account struct {
	Name, Filter, Method, Source, Layer, TimeZone, StartDay, Commit, Price, OveragePrice, Currency string
}

// ClosedBill is a row of the table bills.
type ClosedBill struct {
	Account, Month     string
	From, To, ClosedAt time.Time
	ClosedBy           string
	Format             uint8
	Bill, Samples      []byte
}

func (b Billing) forAPI() api.Billing {
	return api.Billing{Accounts: b.accounts, Ledger: query.Ledger{Waiting: b.waiting, Save: b.save}}
}

func (b Billing) accounts() (query.Accounts, error) {
	if b.Accounts == nil {
		return query.Accounts{}, nil
	}
	given, err := b.Accounts()
	all := query.Accounts{Defaults: billing.Terms(given.Defaults), Declared: given.Interfaces}
	for _, a := range given.List {
		all.List = append(all.List, billing.Terms(a))
	}
	return all, err
}

func (b Billing) waiting(ctx context.Context, before time.Time) (int64, error) {
	if b.Waiting == nil {
		return 0, nil
	}
	return b.Waiting(ctx, before)
}

func (b Billing) save(ctx context.Context, bills []query.ClosedBill) ([]bool, error) {
	if b.Save == nil {
		return nil, errNotOffered
	}
	rows := make([]ClosedBill, len(bills))
	for i, bill := range bills {
		rows[i] = ClosedBill(bill)
	}
	return b.Save(ctx, rows)
}
