package clickhouse

import (
	"testing"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

func TestExplainLeavesOutTheQuery(t *testing.T) {
	for message, want := range map[string]string{
		"Unknown table expression identifier 'weir.flows' in scope SELECT max(time) FROM weir.flows":    "Unknown table expression identifier 'weir.flows'",
		"Unknown expression identifier `tim` in scope SELECT tim FROM flows. Maybe you meant: ['time']": "Unknown expression identifier `tim`. Maybe you meant: ['time']",
		"Function with name `f` does not exist. In scope WITH 1 AS a SELECT f(a)":                       "Function with name `f` does not exist",
		"Table weir.flows does not exist\nStack trace":                                                  "Table weir.flows does not exist",
	} {
		if got := Explain(&clickhousego.Exception{Code: 60, Message: message}).Error(); got != "ClickHouse error 60: "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
