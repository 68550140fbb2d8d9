package cli

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) movedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "moved",
		Short: "List the traffic that changed exit or AS path, and the route changes behind it",
		Example: `  weir moved
  weir moved --from 03:15 --to 03:30 --by as
  weir moved --from -1h --before-from -25h --filter 'exporter_name = edge1'`,
		Args: cobra.NoArgs,
	}
	format := output.Flag(cmd.Flags())
	// Each flag is the API's parameter of the same name.
	parameters := map[string]*string{}
	for _, f := range []struct{ name, fallback, usage string }{
		{"from", "-1h", "the later period's start `time`, " + timeparse.Help},
		{"to", "now", "the later period's end `time`"},
		{"before-from", "", "the earlier period's start `time`; by default it is as long as the later one"},
		{"before-to", "", "the earlier period's end `time`; with neither, it ends where the later one starts"},
		{"by", "prefix", "list each `destination` as a prefix or an as"},
		{"filter", "", "compare only the flows that match this `filter`"},
		{"limit", "20", "list at most this `number` of moves"},
	} {
		parameters[strings.ReplaceAll(f.name, "-", "_")] = cmd.Flags().String(f.name, f.fallback, f.usage)
	}
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		values := url.Values{}
		for name, value := range parameters {
			values.Set(name, *value)
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		r := request.New("moved", request.Moved, values, store.Columns(), time.Now().UTC())
		question := r.Moved()
		if err := r.Err(); err != nil {
			return flagError(err)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), env.Config.Console.QueryTimeout)
		defer cancel()
		engine := queryEngine(env, store)
		moved, err := engine.Moved(ctx, question, r.Now)
		if err != nil {
			return flagError(engine.ExplainTimeout(ctx, err))
		}
		if len(moved.Moves) == 0 && moved.Unknown == "" {
			moved.Notes = append(moved.Notes, "Nothing moved between the two periods.")
		}
		table := moved.Table()
		err = table.Write(cmd.OutOrStdout(), *format)
		printNotes(cmd, table.Notes)
		return err
	})
	return cmd
}

// queryEngine returns an engine with the console's limits.
func queryEngine(env *stage.Env, store *clickhouse.Store) *query.Engine {
	c := &env.Config.Console
	return &query.Engine{Database: store, Columns: store.Columns(), Oldest: store.Oldest, Timeout: c.QueryTimeout, MaxRows: uint64(c.MaxRows)}
}

// flagError words a mistake in a question's parameter as one in the flag of the same name.
func flagError(err error) error {
	if mistake, ok := errors.AsType[*query.InputError](err); ok {
		return usagef("--%s: %v", strings.ReplaceAll(mistake.Parameter, "_", "-"), mistake.Err)
	}
	return err
}
