package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) whatIfCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "whatif",
		Short: "Show where traffic would go if a link, provider, peer or router were down",
		Long: `Show where outbound traffic would go if a link, provider, peer or router were down.

With no --down, show each link's worst case over all single failures, and the
date on which its growth reaches --load.`,
		Example: `  weir whatif --down 'exporter_name = edge1 and out_if_name = et-0/0/1'
  weir whatif --down 'out_if_provider = acme' --from -7d --peak
  weir whatif --down 'dst_peer_as = 64500' --by prefix
  weir whatif --down 'exporter = 192.0.2.1'
  weir whatif --drop-invalid
  weir whatif --from -7d --peak --load 70`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	format := output.Flag(flags)
	// Each flag is the API's parameter of the same name.
	flags.Var(new(anyFilter), "down", "a `filter` that selects the routers, links or peers that fail; may be repeated")
	flags.Bool("drop-invalid", false, "have the routers drop RPKI-invalid routes, alone or beside --down")
	flags.String("from", "-1h", "the range's start `time`, "+timeparse.Help)
	flags.String("to", "now", "the range's end `time`")
	flags.Bool("peak", false, "use the range's busiest minutes in place of its average")
	flags.String("multipath", "", "which equal `paths` share traffic: on, same-as or off; by default all do, and the result is marked as uncertain")
	flags.String("by", "link", "print a row for each `item` of this kind: link, or the as or prefix that moves")
	flags.String("limit", "10", "list at most this `number` of ASes or prefixes for each shift")
	flags.String("failures", "link,router", "with no --down, the `kinds` of failure to try: link, router, provider")
	flags.String("load", "80", "with no --down, forecast the date on which each link reaches this `percent` of its speed")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		answer, err := ask(cmd, env, request.WhatIf, (*request.Request).WhatIf,
			func(e *query.Engine, ctx context.Context, q query.WhatIfQuestion, now time.Time) (*query.WhatIf, error) {
				q.Routes = lookingglass.Tables{Config: &env.Config.RIB, Store: e.Database.(withVRPs).Store}
				return e.WhatIf(ctx, q, now)
			})
		if err != nil {
			return err
		}
		return printWhatIf(cmd, answer, *format)
	})
	return cmd
}

// anyFilter is a flag that may be repeated. Its text is a filter that matches what any of its values does.
type anyFilter []string

func (f *anyFilter) Set(filter string) error {
	*f = append(*f, filter)
	return nil
}

func (f *anyFilter) String() string {
	if len(*f) < 2 {
		return strings.Join(*f, "")
	}
	return "(" + strings.Join(*f, ") or (") + ")"
}

func (*anyFilter) Type() string { return "filter" }

func printWhatIf(cmd *cobra.Command, answer *query.WhatIf, format output.Format) error {
	tables := []*query.Table{answer.Table()}
	if format == output.Table {
		tables = answer.Brief()
	}
	defer printNotes(cmd, tables[0].Notes)
	for i, t := range tables {
		if i > 0 {
			_, _ = cmd.OutOrStdout().Write([]byte("\n")) // the table's own write fails too
		}
		if err := t.Write(cmd.OutOrStdout(), format); err != nil {
			return err
		}
	}
	return nil
}
