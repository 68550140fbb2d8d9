package console

import (
	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/pipelines/internal/config"
)

func accessOf(c *config.Config) console.Access {
	p := c.Access()
	a := console.Access{Hosts: p.Hosts, Password: p.Password, ProxyHeader: p.ProxyHeader, GroupsHeader: p.GroupsHeader, Proxies: p.Proxies}
	grant := func(g config.Grant) console.Grant {
		return console.Grant{Name: g.Name, Tokens: g.Secrets(), Users: g.Users, Groups: g.Groups}
	}
	for _, g := range c.Console.Admins {
		a.Admins = append(a.Admins, grant(g))
	}
	for _, g := range c.Console.Readers {
		a.Readers = append(a.Readers, grant(g))
	}
	for _, t := range c.Console.Tenants {
		accounts := t.Accounts
		if len(accounts) == 0 {
			accounts = []string{t.Name}
		}
		a.Tenants = append(a.Tenants, console.Tenant{Grant: grant(t.Grant), Filter: t.Filter, Accounts: accounts})
	}
	return a
}
