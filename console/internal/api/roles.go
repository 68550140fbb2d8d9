package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query/request"
)

// viewAs is the parameter, on any endpoint, that asks for a tenant's view.
var viewAs = request.Parameter{Name: "as", Doc: "Answer as for this tenant. An admin may name any."}

// maxFormBytes bounds a POST's parameters, as the server does a URL.
const maxFormBytes = http.DefaultMaxHeaderBytes

var errForbidden = errors.New("not allowed")

// forAdmins makes an endpoint one that changes something: a POST that only admins may make.
func (e *endpoint) forAdmins() *endpoint {
	e.changes, e.admins = true, true
	return e
}

// forOwners makes an endpoint a POST that any role may make. Its work must change only what the user may.
func (e *endpoint) forOwners() *endpoint {
	e.changes = true
	return e
}

// forTenants lets tenants call an endpoint. Its work must keep to the tenant's own data.
func (e *endpoint) forTenants() *endpoint {
	e.tenants = true
	return e
}

func (e *endpoint) method() string {
	if e.changes {
		return http.MethodPost
	}
	return http.MethodGet
}

// parameters reads a request's URL and, for a POST, its form.
func parameters(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	err := r.ParseForm() // r.URL.Query would drop a malformed filter, and answer for all traffic
	return r.Form, err
}

// admit checks that the user may call an endpoint. It takes the parameter as
// out of the values, and returns a context with the user whose view that is.
func admit(ctx context.Context, e *endpoint, values url.Values) (context.Context, error) {
	u, may := access.UserOf(ctx), true
	if tenant := values.Get(viewAs.Name); tenant != "" {
		u, may = u.ViewAs(tenant)
	}
	values.Del(viewAs.Name)
	switch {
	case !may:
		return ctx, fmt.Errorf("%w: you cannot view as %.40q", errForbidden, u.Tenant)
	case e.admins && u.Role != access.Admin:
		return ctx, fmt.Errorf("%w: only an admin may do this, and %s is a %s; sign in as one of console.admins", errForbidden, cmp.Or(u.Name, "this user"), u.Role)
	case u.Role == access.Tenant && !e.tenants:
		return ctx, fmt.Errorf("%w: %s is for the network's operators", errForbidden, e.name)
	}
	return access.WithUser(ctx, u), nil
}

func (a *API) user(*request.Request) work[*access.User] {
	return func(ctx context.Context) (*access.User, error) {
		u := access.UserOf(ctx)
		return &u, nil
	}
}
