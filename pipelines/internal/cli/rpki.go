package cli

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/routes/vrplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) rpkiCommand() *cobra.Command {
	impact := a.report(&cobra.Command{
		Use:   "impact",
		Short: "Show what dropping RPKI-invalid routes would move and lose",
		Example: `  weir rpki impact --from -7d
  weir rpki impact --by as,prefix --filter 'in_if_provider = acme'`,
	}, request.RPKIImpact, func(r *request.Request) answerer {
		q := r.RPKIImpact()
		return func(ctx context.Context, e *query.Engine) (*query.Table, string, error) {
			answer, err := e.RPKIImpact(ctx, q, r.Now)
			if err != nil {
				return nil, "", err
			}
			return answer.Table(), answer.Unknown, nil
		}
	})
	prefixes := a.report(&cobra.Command{
		Use:     "prefixes",
		Short:   "List your own and your customers' prefixes that are RPKI-invalid",
		Example: "  weir rpki prefixes\n  weir rpki prefixes --at -1d --format csv",
	}, request.RPKIPrefixes, func(r *request.Request) answerer {
		q := r.RPKIPrefixes()
		return func(ctx context.Context, e *query.Engine) (*query.Table, string, error) {
			answer, err := e.InvalidPrefixes(ctx, q, r.Now)
			if err != nil {
				return nil, "", err
			}
			return answer.Table(), answer.Unknown, nil
		}
	})
	return group("rpki", "Report on RPKI-invalid routes", impact, prefixes)
}

func (a *app) spoofingCommand() *cobra.Command {
	return a.report(&cobra.Command{
		Use:   "spoofing",
		Short: "List traffic whose source does not belong on the port where it entered",
		Long: "List traffic from a customer with a source outside its BGP routes and networks,\n" +
			"and traffic from outside whose source is reserved or is one of your own addresses.",
		Example: `  weir spoofing
  weir spoofing --from -1d --by source --filter 'in_if_provider = acme'`,
	}, request.Spoofing, func(r *request.Request) answerer {
		q := r.Spoofing()
		return func(ctx context.Context, e *query.Engine) (*query.Table, string, error) {
			answer, err := e.Spoofing(ctx, q, r.Now)
			if err != nil {
				return nil, "", err
			}
			if len(answer.Rows) == 0 {
				answer.Notes = append(answer.Notes, "No spoofed traffic was sampled.")
			}
			return answer.Table(), answer.Unknown, nil
		}
	})
}

// answerer returns a question's rows, or why they cannot be known.
type answerer func(context.Context, *query.Engine) (rows *query.Table, unknown string, err error)

// report completes a command whose flags are an endpoint's parameters. It fails
// where the answer is unknown, so that a script never takes that for an empty list.
func (a *app) report(cmd *cobra.Command, parameters []request.Parameter, read func(*request.Request) answerer) *cobra.Command {
	cmd.Args = cobra.NoArgs
	format := output.Flag(cmd.Flags())
	for _, p := range parameters {
		cmd.Flags().String(p.Name, p.Default, flagUsage(p))
	}
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		values := url.Values{}
		for _, p := range parameters {
			values.Set(p.Name, cmd.Flag(p.Name).Value.String())
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		r := request.New(cmd.Name(), parameters, values, store.Columns(), time.Now().UTC())
		answer := read(r)
		if err := r.Err(); err != nil {
			return flagError(err)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), env.Config.Console.QueryTimeout)
		defer cancel()
		engine := queryEngine(env, store)
		engine.Database = withVRPs{store, env}
		table, unknown, err := answer(ctx, engine)
		if err != nil {
			return flagError(engine.ExplainTimeout(ctx, err))
		} else if unknown != "" {
			return errors.New(unknown)
		}
		err = table.Write(cmd.OutOrStdout(), *format)
		printNotes(cmd, table.Notes)
		return err
	})
	return cmd
}

// withVRPs is a database that is a query.VRPSource too.
type withVRPs struct {
	*clickhouse.Store
	env *stage.Env
}

func (w withVRPs) VRPs(ctx context.Context) (*rpki.Table, error) {
	return new(vrplog.OnDemand).Read(ctx, w.env.Kafka, w.env.Telemetry)
}
