package clickhouse_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

func printJSON(t *testing.T, s *clickhouse.Store, out io.Writer, sql string) error {
	names, each, err := s.QueryAny(t.Context(), sql)
	if err != nil {
		return err
	}
	w := output.New(out, output.JSON, names...)
	return errors.Join(each(func(row []any) error { return w.Row(row...) }), w.Close())
}

func TestQueryAnyUnwrapsEachType(t *testing.T) {
	s, err := open(t, clickhousetest.Env(t)) // its database does not exist
	must(t, err)
	for expression, want := range map[string]string{
		"[toDate('2026-01-02')]":                          `["2026-01-02"]`,
		"toDateTime64('2026-01-02 03:04:05.6', 3, 'CET')": `"2026-01-02T02:04:05.6Z"`,
		"toNullable(toDecimal64(1.5, 3))":                 `1.5`,
		"(SELECT (1, 2))":                                 `[1,2]`,
		"(SELECT (1, 2) WHERE 0)":                         `null`,
		"toInt128(-5)":                                    `-5`,
		"(NULL, nan, 1e300)":                              `[null,"nan",1e+300]`,
		"map('a', [toIPv6('192.0.2.1'), toIPv6('::1')])":  `{"a":["192.0.2.1","::1"]}`,
		"CAST((1, 'a'), 'Tuple(x UInt8, y String)')":      `{"x":1,"y":"a"}`,
		`'{"a":{"b":1}}'::JSON`:                           `{"a":{"b":1}}`,
		"'a'::Variant(String, UInt8)":                     `"a"`,
		"toUUID('8e66b92c-abb6-4b1b-96ed-3e5ea17cda9f')":  `"8e66b92c-abb6-4b1b-96ed-3e5ea17cda9f"`,
		"'{a:b} ? $1'":                                    `"{a:b} ? $1"`,
	} {
		var out strings.Builder
		must(t, printJSON(t, s, &out, "SELECT "+expression+" AS v;"))
		if out.String() != `{"v":`+want+"}\n" {
			t.Errorf("%s prints %s, want %s", expression, out.String(), want)
		}
	}
	expectError(t, printJSON(t, s, t.Output(), "SELECT sumState(1)"), "finalizeAggregation")
	expectError(t, printJSON(t, s, t.Output(), "SELECT * FROM flows"), "weir migrate")
	expectError(t, printJSON(t, s, t.Output(), "SELEC 1"), "Syntax error")
}

func TestSelectChangesNothingAndStopsWithItsContext(t *testing.T) {
	s := clickhousetest.Open(t)
	ignore := func([]any) error { return nil }
	for _, sql := range []string{"DROP TABLE flows", "INSERT INTO flows (bytes) SELECT 1", "SELECT 1 SETTINGS readonly = 0"} {
		expectError(t, s.Select(t.Context(), sql, nil, map[string]any{"readonly": 0}, ignore), "readonly")
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := s.Select(ctx, "SELECT number + {n:UInt8} AS endless FROM system.numbers", map[string]string{"n": "1"}, nil, func([]any) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Select = %v", err)
	}
	weirtest.Eventually(t, func() error {
		if clickhousetest.Query(t, s, "SELECT count() FROM system.processes WHERE query LIKE '%AS end' || 'less%'") != "0" {
			return errors.New("the query still runs")
		}
		return nil
	})
}
