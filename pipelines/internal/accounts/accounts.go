// Package accounts gathers the accounts that are billed, from the config and from CSV files.
package accounts

import (
	"fmt"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/config"
)

const maxAccounts = 50_000

// entry is an account, and where it was written.
type entry struct {
	billing.Terms
	place string // to which the name of a field can be added
}

// Load reads and checks every account. One mistake fails them all, so that nobody's bill is left out unseen.
func Load(c *config.Config) (query.Accounts, error) {
	var entries []entry
	for i, a := range c.Billing.Accounts {
		entries = append(entries, entry{billing.Terms(a), fmt.Sprintf("billing.accounts[%d].", i)})
	}
	for _, path := range c.Billing.Files {
		more, err := readFile(path)
		if err != nil {
			return query.Accounts{}, fmt.Errorf("billing.files: %w", err)
		}
		entries = append(entries, more...)
	}
	if len(entries) > maxAccounts {
		return query.Accounts{}, fmt.Errorf("there are %d accounts, and the limit is %d", len(entries), maxAccounts)
	}
	columns, err := c.Enrich.Columns()
	if err != nil {
		return query.Accounts{}, err
	}
	all, names := query.Accounts{Defaults: c.Billing.Defaults(), Declared: declared(c.Enrich.Exporters)}, map[string]bool{}
	for _, e := range entries {
		account, err := e.Or(all.Defaults).Account()
		if err != nil {
			return query.Accounts{}, fmt.Errorf("%s%w", e.place, err)
		}
		if _, err := query.AccountFilter(account, columns); err != nil {
			return query.Accounts{}, fmt.Errorf("%sfilter: %w", e.place, err)
		}
		name := strings.ToLower(account.Terms.Name)
		if names[name] {
			return query.Accounts{}, fmt.Errorf(`%sname: %q is used twice; give an account one row, and join its filters with "or"`, e.place, e.Name)
		}
		names[name], all.List = true, append(all.List, account.Terms)
	}
	return all, nil
}

// declared lists the interfaces of the config, so that one which has never had traffic is known too.
func declared(exporters []config.Exporter) (rows []map[string]string) {
	for _, e := range exporters {
		for _, i := range e.Interfaces {
			rows = append(rows, map[string]string{
				"site": e.Site, "exporter": e.Subnet.String(), "exporter_name": e.Name,
				"exporter_group": e.Group, "exporter_role": e.Role, "exporter_region": e.Region, "exporter_tenant": e.Tenant,
				"in_if": fmt.Sprint(i.Index), "in_if_name": i.Name, "in_if_description": i.Description, "in_if_speed": fmt.Sprint(i.Speed),
				"in_if_boundary": i.Boundary, "in_if_connectivity": i.Connectivity, "in_if_provider": i.Provider,
			})
		}
	}
	return rows
}
