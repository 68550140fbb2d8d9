package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query/filter"
)

// Grant names those who have a role in the console.
type Grant struct {
	Name   string   `koanf:"name" doc:"Its name. The log records it for actions taken with its tokens."`
	Tokens []Secret `koanf:"tokens" doc:"Secrets to send as Authorization: Bearer, or to give a browser as the password."`
	Users  []string `koanf:"users" doc:"Users, as the proxy names them."`
	Groups []string `koanf:"groups" doc:"Groups, as the proxy names them."`
}

// Tenant is a customer with a login of its own.
type Tenant struct {
	Grant    `koanf:",squash"`
	Filter   string   `koanf:"filter" doc:"The flows that it may see."`
	Accounts []string `koanf:"accounts" doc:"The billing accounts that it may see. By default, the one with its name."`
}

func (g Grant) withRole(role string) access.Grant {
	grant := access.Grant{Name: g.Name, Role: role, Users: g.Users, Groups: g.Groups}
	for _, token := range g.Tokens {
		grant.Tokens = append(grant.Tokens, string(token))
	}
	return grant
}

func (c *Console) grants() (all []access.Grant) {
	for _, g := range c.Admins {
		all = append(all, g.withRole(access.Admin))
	}
	for _, g := range c.Readers {
		all = append(all, g.withRole(access.Reader))
	}
	for _, t := range c.Tenants {
		grant := t.withRole(access.Tenant)
		grant.Filter, grant.Accounts = t.Filter, t.Accounts
		if len(t.Accounts) == 0 {
			grant.Accounts = []string{t.Name}
		}
		all = append(all, grant)
	}
	return all
}

// Access returns who may use the console.
func (c *Config) Access() access.Policy {
	p := access.Policy{
		Hosts: c.Console.Hosts, Password: string(c.Console.Password), Grants: c.Console.grants(),
		ProxyHeader: c.Console.ProxyHeader, GroupsHeader: c.Console.ProxyGroupsHeader,
	}
	if host, _, _ := net.SplitHostPort(c.HTTP.Listen); host != "" {
		p.Hosts = append([]string{host}, p.Hosts...)
	}
	for _, subnet := range c.Console.ProxyAddresses {
		p.Proxies = append(p.Proxies, subnet.Prefix)
	}
	return p
}

func (c *Config) validateGrants() error {
	var errs []error
	holders := map[string]string{string(c.Console.Password): "console.password", string(c.HTTP.MetricsToken): "http.metrics_token"}
	errs = append(errs, require(c.Console.Password == "" || len(holders) == 2, "http.metrics_token", "must differ from console.password"))
	names := map[string][]string{}
	for _, g := range c.Console.grants() {
		key := fmt.Sprintf("console.%ss[%d]", g.Role, len(names[g.Role]))
		errs = append(errs,
			require(g.Name != "", key+".name", "is required"),
			// A tenant's name finds its bills and attacks in any letter case.
			require(!slices.ContainsFunc(names[g.Role], func(name string) bool { return strings.EqualFold(name, g.Name) }), key+".name", "%q is used twice; list all its tokens, users and groups in one entry", g.Name),
			require(len(g.Users)+len(g.Groups) == 0 || c.Console.ProxyHeader != "", key,
				"has users or groups, which only a proxy can name; set console.proxy_header and console.proxy_addresses, or use tokens"),
			require(len(g.Groups) == 0 || c.Console.ProxyGroupsHeader != "", key+".groups",
				"needs console.proxy_groups_header, such as X-Forwarded-Groups; make sure that the proxy replaces a client's own"),
			require(!slices.Contains(g.Users, "") && !slices.Contains(g.Groups, ""), key, "has an empty user or group"),
		)
		names[g.Role] = append(names[g.Role], g.Name)
		for _, token := range g.Tokens {
			other, taken := holders[token]
			if token == "" || token != strings.TrimSpace(token) {
				errs = append(errs, require(false, key+".tokens", "has one that is empty, or starts or ends with a space; `openssl rand -hex 16` makes a token"))
			} else {
				errs = append(errs, require(!taken, key+".tokens", "has one that %s has too; give each holder its own", other))
			}
			holders[token] = key
		}
	}
	if columns, err := c.Enrich.Columns(); err == nil { // else enrich reports that
		for i, t := range c.Console.Tenants {
			_, err := filter.ParseScope(t.Filter, columns)
			errs = append(errs, require(err == nil, fmt.Sprintf("console.tenants[%d].filter", i), "%v", err))
		}
	}
	return errors.Join(errs...)
}
