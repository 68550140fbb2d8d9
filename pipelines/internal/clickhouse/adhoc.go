package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/chcol"
	drivercolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/shopspring/decimal"

	"github.com/weirflow/weir/internal/output"
)

// QueryAny runs a user's statement, whose columns may have any type. Unlike
// Query, it gives rows without the driver's own types.
func (s *Store) QueryAny(ctx context.Context, sql string) (names []string, each func(func(row []any) error) error, err error) {
	// The prefixes are aliases, which SELECT * would leave out.
	result, err := s.Query(ctx, sql, nil, map[string]any{"asterisk_include_alias_columns": 1})
	if _, unsupported := errors.AsType[*drivercolumn.UnsupportedColumnTypeError](err); unsupported {
		return nil, nil, fmt.Errorf("select toString() or finalizeAggregation() of that column: %w", err)
	} else if err != nil {
		return nil, nil, err
	}
	dates := make([]bool, len(result.Types))
	for i, typ := range result.Types {
		dates[i] = datePattern.MatchString(typ) && !dateTimePattern.MatchString(typ)
	}
	return result.Names, func(f func(row []any) error) error {
		return result.Each(func(row []any) error {
			for i, v := range row {
				row[i] = unwrap(v, dates[i])
			}
			return f(row)
		})
	}, nil
}

var (
	datePattern     = regexp.MustCompile(`\bDate(32)?\b`)
	dateTimePattern = regexp.MustCompile(`\bDateTime`)
)

// unwrap removes the driver's own types. Dates says that times are whole days.
func unwrap(v any, dates bool) any {
	switch v := v.(type) {
	case chcol.Variant:
		return unwrap(v.Any(), dates)
	case chcol.JSON:
		return unwrap(v.NestedMap(), dates)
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
			return unwrap(r.Elem().Interface(), dates)
		}
	case reflect.Slice:
		if _, isStringer := v.(fmt.Stringer); !isStringer {
			list := make([]any, r.Len())
			for i := range list {
				list[i] = unwrap(r.Index(i).Interface(), dates)
			}
			return list
		}
	case reflect.Map:
		object := make(map[any]any, r.Len())
		for key, value := range r.Seq2() {
			object[unwrap(key.Interface(), dates)] = unwrap(value.Interface(), dates)
		}
		return object
	}
	return v
}
