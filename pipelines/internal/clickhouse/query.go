package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Result is a query's answer, read a row at a time.
type Result struct {
	Names []string // of the columns; none if the statement returns no rows
	Types []string // the same columns' ClickHouse types

	rows   driver.Rows
	cancel context.CancelFunc
}

// Query runs any statement. Params fill placeholders such as {name:String} on
// the server. The caller must call the result's Each.
func (s *Store) Query(ctx context.Context, sql string, params map[string]string, settings map[string]any) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	ctx = clickhousego.Context(ctx, clickhousego.WithParameters(params), clickhousego.WithSettings(settings))
	rows, err := s.conn.Query(ctx, sql)
	if ErrorCode(err) == proto.ErrUnknownDatabase && s.conn.Ping(ctx) != nil { // ours is not there yet
		if rows, err = s.entry.SQL.Query(ctx, sql); ErrorCode(err) == proto.ErrUnknownTable {
			err = fmt.Errorf("database %s does not exist yet; run `weir migrate`, or check clickhouse.database", s.config.Database)
		}
	}
	if err != nil {
		cancel()
		if errors.Is(err, io.EOF) && s.entry.SQL.Ping(context.WithoutCancel(ctx)) == nil { // the driver's word for no result
			return &Result{}, nil
		}
		return nil, Explain(err)
	}
	result := &Result{Names: rows.Columns(), rows: rows, cancel: cancel}
	for _, t := range rows.ColumnTypes() {
		result.Types = append(result.Types, t.DatabaseTypeName())
	}
	return result, nil
}

// Each calls f with each row, whose values have the driver's Go types and may be
// kept. An error from f cancels the query.
func (r *Result) Each(f func(row []any) error) error {
	if r.rows == nil {
		return nil
	}
	defer r.rows.Close()
	defer r.cancel()
	types := r.rows.ColumnTypes()
	for r.rows.Next() {
		row := make([]any, len(types))
		for i, t := range types {
			switch typ := t.ScanType(); {
			case typ == nil:
				row[i] = new(any)
			case nullableTuple(t): // the driver cannot fill the pointer that it asks for
				row[i] = reflect.New(typ.Elem()).Interface()
			default:
				row[i] = reflect.New(typ).Interface()
			}
		}
		if err := r.rows.Scan(row...); err != nil {
			return err
		}
		for i := range row {
			value := reflect.ValueOf(row[i]).Elem()
			if row[i] = value.Interface(); nullableTuple(types[i]) && value.IsZero() {
				row[i] = nil
			}
		}
		if err := f(row); err != nil {
			return err
		}
	}
	return Explain(r.rows.Err())
}

func nullableTuple(t driver.ColumnType) bool {
	return strings.HasPrefix(t.DatabaseTypeName(), "Nullable(Tuple(")
}

// Select runs a query that the server lets change nothing, and calls f with each
// row. The server stops when ctx ends.
func (s *Store) Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, f func(row []any) error) error {
	readOnly := map[string]any{}
	maps.Copy(readOnly, settings)
	readOnly["readonly"] = 1
	result, err := s.Query(ctx, sql, params, readOnly)
	if err != nil {
		return err
	}
	return result.Each(f)
}
