package access

import (
	"context"
	"slices"
)

// The roles, which say what a user may do.
const (
	Tenant = "tenant" // sees one customer's traffic, bills and attacks
	Reader = "reader" // sees everything
	Admin  = "admin"  // also blocks traffic and closes bills
)

// Grant gives a role to whoever has one of its tokens, or is named by the proxy as one of its users
// or in one of its groups. It is the same type as console.Grant, which describes the fields.
type Grant = struct {
	Name, Role            string
	Tokens, Users, Groups []string
	Filter                string
	Accounts              []string
}

// User is who made a request.
type User struct {
	Name    string   `json:"name" doc:"The name that the proxy gave, or that of the token's holder. Empty for the shared password, and with no sign-in."`
	Role    string   `json:"role" enum:"tenant,reader,admin"`
	Tenant  string   `json:"tenant,omitempty" doc:"The tenant whose data the answers hold."`
	MayView []string `json:"may_view" doc:"The tenants that the parameter as may name."`

	// ID tells apart a proxy's user and the holders of tokens, whose names may be the same. It is
	// stored as the owner of saved views, and is empty where Name is.
	ID string `json:"-"`
	// Visiting is set for an admin who views as a tenant.
	Visiting bool `json:"-"`
}

type userKey struct{}

// UserOf returns who made a request. A question that passed no guard, as a command's, is a reader's.
func UserOf(ctx context.Context) User {
	if u, ok := ctx.Value(userKey{}).(User); ok {
		return u
	}
	return User{Role: Reader}
}

// WithUser returns a context in which UserOf gives u.
func WithUser(ctx context.Context, u User) context.Context {
	return context.WithValue(ctx, userKey{}, u)
}

// ViewAs returns the user as a tenant, if the user may see that one.
func (u User) ViewAs(tenant string) (_ User, may bool) {
	u.Role, u.Tenant, u.Visiting = Tenant, tenant, u.Role == Admin
	return u, slices.Contains(u.MayView, tenant)
}

// user gives a name the strongest role among some grants.
func (p Policy) user(name string, has func(Grant) bool) (u User, known bool) {
	var roles []string
	var all, own []string
	for _, g := range p.Grants {
		if g.Role == Tenant {
			all = append(all, g.Name)
		}
		if has(g) {
			if roles = append(roles, g.Role); g.Role == Tenant {
				own = append(own, g.Name)
			}
		}
	}
	switch {
	case slices.Contains(roles, Admin):
		return User{Name: name, Role: Admin, MayView: all}, true
	case slices.Contains(roles, Reader):
		return User{Name: name, Role: Reader}, true
	case len(own) > 0:
		return User{Name: name, Role: Tenant, Tenant: own[0], MayView: own}, true
	}
	return User{}, false
}
