package console

import (
	"context"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/accounts"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// Accounts, Waiting and SaveBills give the console its bills.
func (d *database) Accounts() (query.Accounts, error) { return accounts.Load(d.env.Live.Current()) }

func (d *database) Waiting(ctx context.Context, before time.Time) (int64, error) {
	return d.env.Kafka.Waiting(ctx, d.env.Config.Worker.Group, before)
}

// checkAccounts tells weir status of a mistake in the accounts, which would otherwise show only at month end.
func (d *database) checkAccounts(ctx context.Context) {
	for again := true; again; again = retry.Sleep(ctx, time.Minute) {
		var problem *status.Problem
		if _, err := d.Accounts(); err != nil {
			problem = &status.Problem{Subject: "billing", What: "No bill can be made: " + err.Error() + ".", Advice: "Correct the account, and check it with `weir config check`."}
		}
		d.badAccounts.Store(problem)
	}
}

func (d *database) SaveBills(ctx context.Context, bills []query.ClosedBill) (saved []bool, err error) {
	err = d.use(ctx, func(store *clickhouse.Store) (err error) {
		saved, err = store.SaveBills(ctx, bills)
		return err
	})
	return saved, err
}
