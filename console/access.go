package console

import (
	"net/http"
	"net/netip"

	"github.com/weirflow/weir/console/internal/api"
	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query/filter"
)

// Access says who may use the console. With no password, proxy, readers or
// tenants, anyone who reaches it is a reader.
type Access struct {
	Hosts        []string // the names by which it may be reached, besides localhost and addresses
	Password     string   // a reader's, for HTTP basic authentication under any user name
	ProxyHeader  string   // names the user in requests from Proxies, which have checked who that is
	Proxies      []netip.Prefix
	GroupsHeader string // lists that user's groups

	Admins, Readers []Grant
	Tenants         []Tenant
}

// Grant names those who have a role: the holders of tokens, and users and groups as the proxy names them.
type Grant struct {
	Name                  string
	Tokens, Users, Groups []string
}

// Tenant is a customer who sees only its own data.
type Tenant struct {
	Grant
	Filter   string   // selects its traffic; a tenant whose filter is blank or wrong is refused
	Accounts []string // the billing accounts that it may see
}

func (a Access) policy() access.Policy {
	p := access.Policy{Hosts: a.Hosts, Password: a.Password, ProxyHeader: a.ProxyHeader, GroupsHeader: a.GroupsHeader, Proxies: a.Proxies}
	add := func(role access.Role, grants ...Grant) {
		for _, g := range grants {
			p.Grants = append(p.Grants, access.Grant{Name: g.Name, Role: role, Tokens: g.Tokens, Users: g.Users, Groups: g.Groups})
		}
	}
	add(access.Admin, a.Admins...)
	add(access.Reader, a.Readers...)
	for _, t := range a.Tenants {
		add(access.Tenant, t.Grant)
	}
	return p
}

func (c *Config) tenants() (tenants []api.Tenant) {
	for _, t := range c.Access.Tenants {
		if scope, err := filter.ParseScope(t.Filter, c.Columns); err != nil {
			c.Log.Error("a tenant's filter is wrong, so it sees nothing", "tenant", t.Name, "error", err)
		} else {
			tenants = append(tenants, api.Tenant{Name: t.Name, Scope: scope, Accounts: t.Accounts})
		}
	}
	return tenants
}

// signIn makes a browser ask for another password until it has an admin's.
func signIn(w http.ResponseWriter, r *http.Request) {
	if access.UserOf(r.Context()).Role != access.Admin {
		access.Challenge(w, "Give any user name, and an admin's token as the password. The tokens are in console.admins.")
		return
	}
	w.Header().Set("Location", "./") // http.Redirect would make it absolute, and lose a proxy's path
	w.WriteHeader(http.StatusSeeOther)
}
