package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
	consolestage "github.com/weirflow/weir/pipelines/internal/stages/console"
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
	// Each flag is the API's parameter of the same name, and the API checks it.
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
		rows, notes, err := consolestage.New(env, store).Print(cmd.Context(), cmd.OutOrStdout(), format.String(), "moved", values)
		if mistake, ok := errors.AsType[*console.InputError](err); ok && parameters[mistake.Parameter] != nil {
			return usagef("--%s: %v", strings.ReplaceAll(mistake.Parameter, "_", "-"), mistake.Err)
		}
		if err == nil && rows == 0 {
			notes = append(notes, "Nothing moved between the two periods. Both need flows that have a route.")
		}
		for _, note := range notes {
			fmt.Fprintln(cmd.ErrOrStderr(), note)
		}
		return err
	})
	return cmd
}
