package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// maxSQL is ClickHouse's own default limit on a statement.
const maxSQL = 256 << 10

func (a *app) queryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query [SQL]",
		Short: "Run SQL in ClickHouse",
		Long:  "Run one SQL statement in Weir's database. With no SQL, or with -, read it from standard input.",
		Example: `  weir query "SELECT dst_as, sum(ip_bytes) AS total FROM traffic_1m(since = now() - 3600, until = now()) GROUP BY ALL ORDER BY total DESC LIMIT 10"
  weir query --format csv < report.sql`,
		Args: cobra.MaximumNArgs(1),
	}
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		sql, err := readSQL(cmd.InOrStdin(), args)
		if err != nil {
			return err
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		return printQuery(cmd.Context(), store, cmd.OutOrStdout(), *format, sql)
	})
	return cmd
}

// printQuery runs any statement and prints its rows as they come.
func printQuery(ctx context.Context, store *clickhouse.Store, out io.Writer, format output.Format, sql string) error {
	names, each, err := store.QueryAny(ctx, sql)
	if err != nil || len(names) == 0 {
		return err
	}
	w := output.New(out, format, names...)
	err = each(func(row []any) error { return w.Row(row...) })
	if err != nil && format == output.Table {
		return err // the rows held back would pass for the whole answer
	}
	return errors.Join(err, w.Close())
}

func readSQL(stdin io.Reader, args []string) (string, error) {
	var sql string
	if len(args) == 1 && args[0] != "-" {
		sql = args[0]
	} else if len(args) == 1 || !output.IsTerminal(stdin) {
		text, err := io.ReadAll(io.LimitReader(stdin, maxSQL+1))
		if err != nil {
			return "", fmt.Errorf("reading SQL: %w", err)
		}
		sql = strings.TrimPrefix(string(text), "\ufeff")
	}
	switch {
	case len(sql) > maxSQL:
		return "", usagef("the SQL is longer than %d KiB; shorten it, or use a ClickHouse client", maxSQL>>10)
	case strings.TrimSpace(sql) == "":
		return "", usageError{errors.New(`give SQL as an argument or on standard input, such as: weir query "SELECT count() FROM flows"`)}
	}
	return sql, nil
}
