package console

import (
	"context"
	"time"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/accounts"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

func (d *database) billing() console.Billing {
	return console.Billing{Accounts: d.accounts, Save: d.saveBills, Waiting: func(ctx context.Context, before time.Time) (int64, error) {
		return d.env.Kafka.Waiting(ctx, d.env.Config.Worker.Group, before)
	}}
}

func (d *database) accounts() (console.Accounts, error) {
	loaded, err := accounts.Load(d.env.Live.Current())
	all := console.Accounts{Defaults: console.Account(loaded.Defaults), Interfaces: loaded.Declared}
	for _, terms := range loaded.List {
		all.List = append(all.List, console.Account(terms))
	}
	return all, err
}

// checkAccounts tells weir status of a mistake in the accounts, which would otherwise show only at month end.
func (d *database) checkAccounts(ctx context.Context) {
	for again := true; again; again = retry.Sleep(ctx, time.Minute) {
		var problem *status.Problem
		if _, err := accounts.Load(d.env.Live.Current()); err != nil {
			problem = &status.Problem{Subject: "billing", What: "No bill can be made: " + err.Error() + ".", Advice: "Correct the account, and check it with `weir config check`."}
		}
		d.badAccounts.Store(problem)
	}
}

func (d *database) saveBills(ctx context.Context, bills []console.ClosedBill) (saved []bool, err error) {
	rows := make([]query.ClosedBill, len(bills))
	for i, bill := range bills {
		rows[i] = query.ClosedBill(bill)
	}
	err = d.use(ctx, func(store *clickhouse.Store) (err error) {
		saved, err = store.SaveBills(ctx, rows)
		return err
	})
	return saved, err
}
