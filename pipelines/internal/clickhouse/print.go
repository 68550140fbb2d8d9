package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/chcol"
	drivercolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/shopspring/decimal"

	"github.com/weirflow/weir/internal/output"
)

// Print runs any statement and prints its rows as they come.
func (s *Store) Print(ctx context.Context, out io.Writer, format output.Format, sql string) error {
	// The prefixes are aliases, which SELECT * would leave out.
	result, err := s.Query(ctx, sql, nil, map[string]any{"asterisk_include_alias_columns": 1})
	if _, unsupported := errors.AsType[*drivercolumn.UnsupportedColumnTypeError](err); unsupported {
		return fmt.Errorf("select toString() or finalizeAggregation() of that column: %w", err)
	}
	if err != nil || len(result.Names) == 0 {
		return err
	}
	dates := make([]bool, len(result.Types))
	for i, typ := range result.Types {
		dates[i] = datePattern.MatchString(typ) && !dateTimePattern.MatchString(typ)
	}
	w := output.New(out, format, result.Names...)
	err = result.Each(func(row []any) error {
		for i, v := range row {
			row[i] = printable(v, dates[i])
		}
		return w.Row(row...)
	})
	if err != nil && format == output.Table {
		return err // the rows held back would pass for the whole answer
	}
	return errors.Join(err, w.Close())
}

var (
	datePattern     = regexp.MustCompile(`\bDate(32)?\b`)
	dateTimePattern = regexp.MustCompile(`\bDateTime`)
)

// printable unwraps the driver's own types. Dates says that times are whole days.
func printable(v any, dates bool) any {
	switch v := v.(type) {
	case chcol.Variant:
		return printable(v.Any(), dates)
	case chcol.JSON:
		return printable(v.NestedMap(), dates)
	case decimal.Decimal:
		return output.Number(v.String())
	case time.Time:
		if dates {
			return v.Format(time.DateOnly)
		}
		return v
	}
	switch r := reflect.ValueOf(v); r.Kind() {
	case reflect.Pointer:
		if !r.IsNil() {
			return printable(r.Elem().Interface(), dates)
		}
	case reflect.Slice:
		if _, spellsItself := v.(fmt.Stringer); !spellsItself {
			list := make([]any, r.Len())
			for i := range list {
				list[i] = printable(r.Index(i).Interface(), dates)
			}
			return list
		}
	case reflect.Map:
		object := make(map[any]any, r.Len())
		for key, value := range r.Seq2() {
			object[printable(key.Interface(), dates)] = printable(value.Interface(), dates)
		}
		return object
	}
	return v
}
