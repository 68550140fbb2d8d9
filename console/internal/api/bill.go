package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
)

// Billing is what the endpoints for bills need.
type Billing interface {
	// Accounts is called for each question.
	Accounts() (query.Accounts, error)
	// Waiting and SaveBills make a query.Ledger.
	Waiting(ctx context.Context, before time.Time) (int64, error)
	SaveBills(ctx context.Context, bills []query.ClosedBill) (saved []bool, err error)
}

// withAccounts gives a question the accounts as they are now.
func (a *API) withAccounts(q query.BillQuestion) (_ query.BillQuestion, err error) {
	if q.Accounts, err = a.Billing.Accounts(); err != nil {
		err = &query.InputError{Parameter: "billing", Err: err}
	}
	return q, err
}

func (a *API) bill(r *request.Request) work[*query.Bills] {
	q := r.Bill()
	return func(ctx context.Context) (*query.Bills, error) {
		switch q, err := a.withAccounts(q); {
		case err != nil && a.tenant != nil: // it can quote any account, so it must not pass as a mistake in the request
			return nil, errors.New(err.Error())
		case err != nil:
			return nil, err
		case a.tenant != nil:
			return a.Engine.TenantBills(ctx, q, a.tenant.Accounts, r.Now)
		default:
			return a.Engine.Bills(ctx, q, r.Now)
		}
	}
}

func (a *API) closeBill(r *request.Request) work[*query.Closing] {
	q := r.CloseBill()
	return func(ctx context.Context) (*query.Closing, error) {
		q, err := a.withAccounts(q)
		if err != nil {
			return nil, err
		}
		by := cmp.Or(access.UserOf(ctx).Name, "an admin")
		closing, err := a.Engine.CloseBills(ctx, q, query.Ledger{Waiting: a.Billing.Waiting, Save: a.Billing.SaveBills}, by, r.Now)
		if err == nil {
			a.Log.Info("bills were closed", "by", by, "closed", closing.Closed, "refused", len(closing.Refused))
		}
		return closing, err
	}
}
