package config

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Console sets the web console.
type Console struct {
	Enabled           bool          `koanf:"enabled" doc:"Whether weir up serves the console at http.listen."`
	Password          Secret        `koanf:"password" doc:"A password that readers share. They give it with any user name."`
	ProxyHeader       string        `koanf:"proxy_header" doc:"The header in which a proxy names the user it has checked, such as X-Forwarded-User."`
	ProxyGroupsHeader string        `koanf:"proxy_groups_header" doc:"The header in which it lists the user's groups, such as X-Forwarded-Groups."`
	ProxyAddresses    []Subnet      `koanf:"proxy_addresses" doc:"The proxies whose headers are trusted."`
	Admins            []Grant       `koanf:"admins" doc:"Who may see everything, block traffic and close bills."`
	Readers           []Grant       `koanf:"readers" doc:"Who may see everything. With neither readers nor tenants, that is every user whom the proxy names."`
	Tenants           []Tenant      `koanf:"tenants" doc:"Customers, who each see their own traffic, bills and attacks."`
	Views             []View        `koanf:"views" doc:"Shared views that the page cannot change."`
	Dashboards        []Dashboard   `koanf:"dashboards" doc:"Shared dashboards that the page cannot change."`
	Insecure          bool          `koanf:"insecure" doc:"Serve the console beyond loopback with neither a password nor a proxy."`
	Hosts             []string      `koanf:"hosts" doc:"The DNS names by which the console is reached. localhost and plain addresses always work."`
	QueryTimeout      time.Duration `koanf:"query_timeout" doc:"How long one request may take."`
	MaxQueries        int           `koanf:"max_queries" doc:"How many requests may query ClickHouse at once. Others wait."`
	MaxRows           int64         `koanf:"max_rows" doc:"The most rows that one query may read."`
}

func defaultConsole() Console {
	return Console{Enabled: true, QueryTimeout: 30 * time.Second, MaxQueries: 4, MaxRows: 20_000_000_000}
}

func (c *Console) validate() error {
	errs := []error{
		require(c.ProxyHeader == "" || httpguts.ValidHeaderFieldName(c.ProxyHeader), "console.proxy_header", "%q is not a header's name", c.ProxyHeader),
		require((c.ProxyHeader == "") == (len(c.ProxyAddresses) == 0), "console.proxy_header", "must be set together with console.proxy_addresses"),
		require(c.ProxyGroupsHeader == "" || c.ProxyHeader != "" && httpguts.ValidHeaderFieldName(c.ProxyGroupsHeader), "console.proxy_groups_header",
			"must be a header's name, and be set together with console.proxy_header"),
		positive("console.query_timeout", c.QueryTimeout),
		positive("console.max_queries", c.MaxQueries),
		positive("console.max_rows", c.MaxRows),
	}
	for _, host := range c.Hosts {
		errs = append(errs, require(host != "" && !strings.ContainsAny(host, ":/* "), "console.hosts",
			"%q must be a plain name such as weir.example.net, with no scheme, port or wildcard", host))
	}
	return errors.Join(errs...)
}

// CheckListener refuses to serve the console to a network unguarded. It is no
// part of validate, because other stages serve only metrics and probes there.
func (c *Config) CheckListener() error {
	listen := c.HTTP.Listen
	host, _, _ := net.SplitHostPort(listen)
	addr, _ := netip.ParseAddr(host)
	return require(addr.IsLoopback() || host == "localhost" || !c.Access().Open() || c.Console.Insecure, "http.listen",
		"%s is beyond loopback, so the console needs console.password, console.readers, console.proxy_header or console.insecure; "+
			"for metrics and probes alone, set console.enabled to false", listen)
}
