package console

import (
	"context"
	"time"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/accounts"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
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
