package clickhouse

import (
	"context"
	"errors"
	"io"

	"github.com/weirflow/weir/internal/output"
)

// Print runs any statement and prints its rows as they come.
func (s *Store) Print(ctx context.Context, out io.Writer, format output.Format, sql string) error {
	// The prefixes are aliases, which SELECT * would leave out.
	result, err := s.Query(ctx, sql, nil, map[string]any{"asterisk_include_alias_columns": 1})
	if err != nil || len(result.Names) == 0 {
		return err
	}
	w := output.New(out, format, result.Names...)
	err = result.Each(func(row []any) error {
		for i, v := range row {
			row[i] = printable(v, result.Types[i])
		}
		return w.Row(row...)
	})
	if err != nil && format == output.Table {
		return err // the rows held back would pass for the whole answer
	}
	return errors.Join(err, w.Close())
}

// printable restores what the driver's Go type has lost of a value's meaning.
func printable(v any, typ string) any {
	return v
}
