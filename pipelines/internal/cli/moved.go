package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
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
	flags := cmd.Flags()
	format := output.Flag(flags)
	flags.String("from", "-1h", "the later period's start `time`, "+timeparse.Help)
	flags.String("to", "now", "the later period's end `time`")
	flags.String("before-from", "", "the earlier period's start `time`; by default that period is as long as the later one")
	flags.String("before-to", "", "the earlier period's end `time`; without this and --before-from, it ends where the later one starts")
	flags.String("by", "prefix", "group destinations by this `unit`: prefix or as")
	flags.String("filter", "", "compare only the flows that match this `filter`")
	flags.String("limit", "20", "list at most this `number` of moves")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		moved, err := ask(cmd, env, request.Moved, (*request.Request).Moved, (*query.Engine).Moved)
		if err != nil {
			return err
		}
		if len(moved.Moves) == 0 && moved.Unknown == "" {
			moved.Notes = append(moved.Notes, "Nothing moved between the two periods.")
		}
		return printAnswer(cmd, moved.Table(), *format)
	})
	return cmd
}
