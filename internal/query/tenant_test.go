package query

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query/filter"
)

// emptyDatabase has no rows. It keeps each statement with its values written in, and those that had no limit on threads.
type emptyDatabase struct{ statements, unlimited []string }

func (d *emptyDatabase) Select(_ context.Context, sql string, params map[string]string, settings map[string]any, _ func([]any) error) error {
	if d.statements = append(d.statements, filter.Params(params).Inline(sql)); settings["max_threads"] != tenantThreads {
		d.unlimited = append(d.unlimited, sql)
	}
	return nil
}

func acmeEngine(t *testing.T) (*Engine, *emptyDatabase) {
	scope, err := filter.ParseScope("src_net_tenant = acme or dst_net_tenant = acme or in_if_provider = acme", builtIn)
	if err != nil {
		t.Fatal(err)
	}
	d := &emptyDatabase{}
	return (&Engine{Database: d, Columns: builtIn, Oldest: func(string, time.Time) time.Time { return time.Time{} }}).ForTenant(scope), d
}

var midMonth = time.Date(2026, 3, 15, 0, 0, 0, 0, time.UTC)

func TestTenantExportHidesTheSameNamesOnEveryPage(t *testing.T) {
	e, d := acmeEngine(t)
	p := Period{midMonth.Unix() - hour, midMonth.Unix()}
	x, err := e.ExportFlows(t.Context(), Traffic{Period: p, Count: All}, midMonth)
	if err != nil {
		t.Fatal(err)
	}
	for x.windows, d.statements = []Period{p, p}, nil; x.More(); {
		if _, err := x.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if d.statements[0] != d.statements[1] {
		t.Errorf("the same window is read by\n%s\nand then by\n%s", d.statements[0], d.statements[1])
	}
}

func TestTenantBillsNameNobodyElseAndKeepToTheLimits(t *testing.T) {
	e, d := acmeEngine(t)
	terms := billing.Terms{Name: "acme", Filter: "in_if_provider = acme and src_net_tenant != globex"}
	bills, err := e.TenantBills(t.Context(), BillQuestion{Accounts: Accounts{List: []billing.Terms{terms}}}, []string{"acme"}, midMonth)
	if err != nil || len(bills.Bills) != 1 {
		t.Fatal(bills, err)
	}
	if text, err := json.Marshal(bills); err != nil || strings.Contains(string(text), "globex") {
		t.Errorf("%s, %v", text, err)
	}
	if len(d.statements) == 0 || len(d.unlimited) > 0 {
		t.Errorf("%d of %d statements may take every thread", len(d.unlimited), len(d.statements))
	}
}
