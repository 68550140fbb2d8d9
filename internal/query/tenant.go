package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// party is a flow's source, destination, input link, output link or exporter.
// Some of a flow's parties are the tenant's, and the rest may be other customers'.
type party string

const (
	source        party = "src"
	destination   party = "dst"
	inputLink     party = "in"
	outputLink    party = "out"
	exporterParty party = "exporter"
)

// parties gives the columns that tell who a party is.
var parties = func() map[string]party {
	const network, link = "addr prefix as net_name net_role net_site net_tenant", "if if_name if_description if_speed if_provider vrf vrf_name"
	all := map[string]party{"exporter": exporterParty}
	for p, suffixes := range map[party]string{source: network, destination: network, inputLink: link, outputLink: link, exporterParty: "name group role region tenant"} {
		for suffix := range strings.FieldsSeq(suffixes) {
			all[string(p)+"_"+suffix] = p
		}
	}
	return all
}()

// publicColumns are those that a tenant sees in full. The other columns in parties
// are empty unless the tenant is that party. It has none of the rest, which
// include routes, custom columns, and any that is new.
var publicColumns = strings.Fields(`time flow_start flow_end site exporter flow_type direction reverse
	bytes ip_bytes frame_bytes packets packet_size sampling_rate sampling_source
	etype proto src_addr dst_addr src_port dst_port tcp_flags tos ttl fragment icmp_type icmp_code forwarding_status
	src_as dst_as src_country dst_country src_city dst_city in_if_boundary out_if_boundary in_if_connectivity out_if_connectivity`)

// A tenant's statement gets this much of ClickHouse.
const (
	tenantThreads = 4
	tenantMemory  = 2 << 30
)

// tenantDatabase applies those limits to each statement.
type tenantDatabase struct{ Database }

func (d tenantDatabase) Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, row func([]any) error) error {
	settings["max_threads"], settings["max_memory_usage"] = tenantThreads, tenantMemory
	return d.Database.Select(ctx, sql, params, settings, row)
}

// tenant confines an engine to the flows that a filter selects.
type tenant struct {
	scope  filter.Filter
	parent *Engine
}

// ForTenant returns an engine that answers only from the flows in a scope. That must not be the zero Filter.
func (e *Engine) ForTenant(scope filter.Filter) *Engine {
	columns := slices.DeleteFunc(slices.Clone(e.Columns), func(c schemas.Column) bool {
		return c.Kind == schemas.KindPrefix || c.Group == "custom" || parties[c.Name] == "" && !slices.Contains(publicColumns, c.Name)
	})
	return &Engine{Database: tenantDatabase{e.Database}, Columns: columns, Oldest: e.Oldest, Timeout: e.Timeout, MaxRows: e.MaxRows, tenant: &tenant{scope, e}}
}

// tenantScope is the zero Filter for an operator.
func (e *Engine) tenantScope() filter.Filter {
	if e.tenant == nil {
		return filter.Filter{}
	}
	return e.tenant.scope
}

// selects is the condition that a row passes a filter, as far as the asker may see it.
func (j *job) selects(f filter.Filter) string {
	condition := f.SQLOver(&j.params, j.column)
	if j.tenant == nil {
		return condition
	}
	if j.scopeSQL == "" {
		j.scopeSQL = j.tenant.scope.SQL(&j.params)
	}
	return j.scopeSQL + " AND " + condition
}

// column is the SQL for a column's value, as the asker may see it.
func (j *job) column(c *schemas.Column) string {
	name := filter.StoredName(c.Name)
	value := filter.Identifier(name)
	if j.tenant != nil && !slices.Contains(publicColumns, name) {
		value = fmt.Sprintf("if(%s, %s, defaultValueOfArgumentType(%[2]s))", j.isTenant(parties[name]), value)
	}
	return filter.Expression(c, value)
}

// isTenant is the condition that a party to a flow is the tenant: that it alone brings the flow into scope.
func (j *job) isTenant(p party) string {
	if sql, done := j.partySQL[p]; done {
		return sql
	}
	certain := func(known ...party) string {
		return j.tenant.scope.Certain(&j.params, func(c *schemas.Column) bool { return parties[c.Name] == "" || slices.Contains(known, parties[c.Name]) })
	}
	var sql string
	switch p {
	case source, destination: // a router of the tenant's carries others' networks too
		sql = certain(exporterParty, p) + " AND NOT " + certain(exporterParty)
	case inputLink, outputLink, exporterParty:
		sql = certain(exporterParty, p) + " AND NOT " + certain()
	default:
		sql = "false"
	}
	j.partySQL[p] = sql
	return sql
}

// namesIn is the rows of a table of names that the asker may see. Only the operator names a private AS.
func (j *job) namesIn(t nameTable) string {
	if j.tenant != nil && t == asNames {
		return "(SELECT asn, name FROM as_names WHERE asn < 64512 OR asn BETWEEN 65552 AND 4199999999)"
	}
	return t.table
}

// TenantBills is Bills for a tenant's engine, and the accounts that it may see. They are worked out from all flows, so
// that they equal the operator's. They lack the notes, the interfaces and the filter, which can name routers and other customers.
func (e *Engine) TenantBills(ctx context.Context, q BillQuestion, accounts []string, now time.Time) (*Bills, error) {
	q.Visible = func(account string) bool {
		return slices.ContainsFunc(accounts, func(own string) bool { return strings.EqualFold(own, account) })
	}
	unscoped := &Engine{Database: e.Database, Columns: e.tenant.parent.Columns, Oldest: e.Oldest, Timeout: e.Timeout, MaxRows: e.MaxRows}
	bills, err := unscoped.Bills(ctx, q, now)
	if err != nil {
		return nil, err
	}
	bills.Notes = nil
	for _, b := range bills.Bills {
		b.Notes, b.Interfaces, b.Terms.Filter = nil, nil, ""
		if b.ClosedBy != "" {
			b.ClosedBy = "the network's operator"
		}
		if b.Problem != "" {
			b.Problem = "This bill has no figures. Ask the network's operator."
		}
	}
	return bills, nil
}

var errOutOfScope = errors.New("a statement for a tenant lacks the tenant's filter")

// checkScope refuses a tenant's statement that was not built with selects.
func (j *job) checkScope(sql string) error {
	if j.tenant != nil && (j.scopeSQL == "" || !strings.Contains(sql, j.scopeSQL)) {
		return errOutOfScope
	}
	return nil
}
