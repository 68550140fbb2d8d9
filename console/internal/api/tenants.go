package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/status"
)

// Tenant is what a customer may see.
type Tenant struct {
	Name     string
	Scope    filter.Filter
	Accounts []string // for billing
}

// ServeTenants gives each tenant an API of its own. That has an engine confined to
// its scope, its own place in the queue, and none of what only operators may ask.
func (a *API) ServeTenants(tenants []Tenant) {
	gate := NewGate(max(2, cap(a.Gate.running)))
	a.tenants = map[string]*API{}
	for _, t := range tenants {
		a.tenants[t.Name] = &API{
			Engine: a.Engine.ForTenant(t.Scope), Billing: a.Billing, Attacks: a.Attacks, Views: a.Views,
			Gate: gate.share(), Log: a.Log.With("tenant", t.Name), tenant: &t,
		}
	}
}

// forUser returns the API that answers the user of a request.
func (a *API) forUser(ctx context.Context) (*API, error) {
	switch u := access.UserOf(ctx); {
	case u.Role != access.Tenant:
		return a, nil
	case a.tenants[u.Tenant] == nil:
		return a, fmt.Errorf("%w: the tenant %q has no valid filter", errForbidden, u.Tenant)
	default:
		return a.tenants[u.Tenant], nil
	}
}

// tenantMessage replaces what a server said, which can quote the tenant's filter, other data or an address.
func tenantMessage(err error) string {
	if _, down := errors.AsType[*status.DownError](err); down {
		return "the data cannot be reached at present; try again later"
	}
	return "the question could not be answered; choose a shorter range or fewer columns, or tell the network's operator"
}
