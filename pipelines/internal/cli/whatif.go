package cli

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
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
	down := flags.StringArray("down", nil, "a `filter` that selects the routers, links or peers that fail; may be repeated")
	flags.Bool("drop-invalid", false, "have the routers drop RPKI-invalid routes, alone or beside --down")
	flags.String("from", "-1h", "the range's start `time`, "+timeparse.Help)
	flags.String("to", "now", "the range's end `time`")
	flags.Bool("peak", false, "use the range's busiest minutes in place of its average")
	flags.String("multipath", "", "the equal `paths` that share traffic: on, same-as or off; by default all, marked as uncertain")
	flags.String("by", "link", "print a `row` for each link, or for each as or prefix that moves")
	flags.String("limit", "10", "list at most this `number` of ASes or prefixes for each shift")
	flags.String("failures", "link,router", "with no --down, the `kinds` to try: link, router, provider")
	flags.String("load", "80", "with no --down, forecast the date on which each link reaches this `percent` of its speed")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		values := url.Values{}
		for _, p := range request.WhatIf {
			values.Set(p.Name, flags.Lookup(strings.ReplaceAll(p.Name, "_", "-")).Value.String())
		}
		values.Set("down", anyOf(*down))
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		r := request.New("whatif", request.WhatIf, values, store.Columns(), time.Now().UTC())
		question := r.WhatIf()
		if err := r.Err(); err != nil {
			return flagError(err)
		}
		question.Routes = lookingglass.Tables{Config: &env.Config.RIB, Store: store}
		ctx, cancel := context.WithTimeout(cmd.Context(), env.Config.Console.QueryTimeout)
		defer cancel()
		engine := queryEngine(env, store)
		engine.Database = withVRPs{store, env}
		answer, err := engine.WhatIf(ctx, question, r.Now)
		if err != nil {
			return flagError(engine.ExplainTimeout(ctx, err))
		}
		return printWhatIf(cmd, answer, *format)
	})
	return cmd
}

// anyOf joins filters into one that matches what any of them does.
func anyOf(filters []string) (all string) {
	if len(filters) == 1 {
		return filters[0]
	}
	for i, f := range filters {
		if i > 0 {
			all += " or "
		}
		all += "(" + f + ")"
	}
	return all
}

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
