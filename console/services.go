package console

import (
	"context"
	"time"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/savedview"
)

// service returns what a Database offers besides queries, or else a fallback. The Database of
// `weir console` also keeps attacks, bills and saved views. Their types are internal, so Config cannot name them.
func service[T any](db Database, fallback T) T {
	if s, offered := db.(T); offered {
		return s
	}
	return fallback
}

// noServices is the fallback for other programs. It lists nothing, and refuses every change.
type noServices struct{}

func (noServices) State(context.Context) (*attackview.State, error) { return &attackview.State{}, nil }

func (noServices) Ask(context.Context, mitigation.Request) (*attackview.Rules, error) {
	return nil, errNotOffered
}

func (noServices) Accounts() (query.Accounts, error) { return query.Accounts{}, nil }

func (noServices) Waiting(context.Context, time.Time) (int64, error) { return 0, errNotOffered }

func (noServices) SaveBills(context.Context, []query.ClosedBill) ([]bool, error) {
	return nil, errNotOffered
}

func (noServices) DeclaredViews(string) []savedview.Content { return nil }

func (noServices) SavedViews(context.Context, string) ([]savedview.Row, error) { return nil, nil }

func (noServices) SaveView(context.Context, string, func([]savedview.Row) (savedview.Row, error)) error {
	return errNotOffered
}
