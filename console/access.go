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
	Grants       []Grant
}

// Grant gives a role to the holders of some tokens, and to users and groups as the proxy names them.
//
// Role is "admin", "reader" or "tenant", and any other gives no access. A tenant is a customer who sees
// only the traffic that Filter selects, and the bills of Accounts. If its filter is blank or wrong, it sees nothing.
type Grant = struct {
	Name, Role            string
	Tokens, Users, Groups []string
	Filter                string
	Accounts              []string
}

func (c *Config) tenants() (tenants []api.Tenant) {
	for _, g := range c.Access.Grants {
		if g.Role != access.Tenant {
			continue
		}
		if scope, err := filter.ParseScope(g.Filter, c.Columns); err != nil {
			c.Log.Error("a tenant's filter is wrong, so it sees nothing", "tenant", g.Name, "error", err)
		} else {
			tenants = append(tenants, api.Tenant{Name: g.Name, Scope: scope, Accounts: g.Accounts})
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
