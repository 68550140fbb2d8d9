package filter

import (
	"fmt"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func parsed(t *testing.T, text string) (Filter, schemas.Columns) {
	t.Helper()
	columns, _ := schemas.FlowColumns(nil, nil)
	f, err := Parse(text, columns)
	if err != nil {
		t.Fatal(err)
	}
	return f, columns
}

func TestRowsMatch(t *testing.T) {
	rows := NewRows([]string{"exporter", "in_if", "in_if_description"}, [][]string{
		{"192.0.2.1", "1", "Cust: ACME_1"}, {"192.0.2.1", "2", "cust: acmex1"}, {"192.0.2.130", "1", ""}, {"2001:db8::1", "10", "Transit: Ünï"},
	})
	for text, want := range map[string]string{
		"in_if = 1": "[0 2]",
		"in_if in (1, 1, 10) and exporter = 192.0.2.1": "[0]",
		"in_if = 2 or exporter = 2001:DB8:0::1":        "[1 3]",
		"in_if = 2 or in_if > 2":                       "[1 3]",
		"in_if <= 2 and not in_if < 2":                 "[1]",
		"in_if >= 10":                                  "[3]",
		"exporter in 192.0.2.0/25":                     "[0 1]",
		"exporter in ::/0":                             "[3]",
		"exporter != 192.0.2.1":                        "[2 3]",
		`in_if_description like "*acme_1"`:             "[0]",
		`in_if_description like ("cust*", "*ÜNÏ")`:     "[0 1 3]",
		`in_if_description like "acme*"`:               "[]",
		`in_if_description like "*"`:                   "[0 1 2 3]",
		`in_if_description = ""`:                       "[2]",
		`in_if_description = "cust: acme_1"`:           "[]",
	} {
		if f, _ := parsed(t, text); fmt.Sprint(rows.Match(f)) != want {
			t.Errorf("%s matches %v, want %s", text, rows.Match(f), want)
		}
	}
}

func TestInboundPutsThePartyOnTheInputSide(t *testing.T) {
	for text, want := range map[string]string{
		"in_if = 1":                                         "[in_if]",
		"out_if = 1 and dst_as = 5":                         "[in_if src_as]",
		"dst_net_name = a":                                  "[src_net_name]",
		"src_net_name = a or dst_net_name = a":              "[src_net_name src_net_name]",
		"site = a and (in_if = 1 or out_if = 1)":            "[site in_if in_if]",
		"in_if = 1 and out_if_provider = b":                 "[in_if out_if_provider]",
		"src_net_name = a and dst_net_role != b":            "[src_net_name dst_net_role]",
		"(in_if = 1 or out_if = 1) and out_if_provider = b": "[in_if in_if out_if_provider]",
	} {
		if f, columns := parsed(t, text); fmt.Sprint(f.Inbound(columns).Columns()) != want {
			t.Errorf("%s reads %v, want %s", text, f.Inbound(columns).Columns(), want)
		}
	}
}
