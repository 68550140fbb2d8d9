package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) rpkiCommand() *cobra.Command {
	impact := a.report(&cobra.Command{
		Use:   "impact",
		Short: "Show what dropping RPKI-invalid routes would move and lose",
		Example: `  weir rpki impact --from -7d
  weir rpki impact --by as,prefix --filter 'in_if_provider = acme'`,
	}, request.RPKIImpact, func(cmd *cobra.Command, env *stage.Env) (*query.Table, string, error) {
		answer, err := ask(cmd, env, request.RPKIImpact, (*request.Request).RPKIImpact, (*query.Engine).RPKIImpact)
		if err != nil {
			return nil, "", err
		}
		return answer.Table(), answer.Unknown, nil
	})
	prefixes := a.report(&cobra.Command{
		Use:     "prefixes",
		Short:   "List your own and your customers' prefixes that are RPKI-invalid",
		Example: "  weir rpki prefixes\n  weir rpki prefixes --at -1d --format csv",
	}, request.RPKIPrefixes, func(cmd *cobra.Command, env *stage.Env) (*query.Table, string, error) {
		answer, err := ask(cmd, env, request.RPKIPrefixes, (*request.Request).RPKIPrefixes, (*query.Engine).InvalidPrefixes)
		if err != nil {
			return nil, "", err
		}
		return answer.Table(), answer.Unknown, nil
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
	}, request.Spoofing, func(cmd *cobra.Command, env *stage.Env) (*query.Table, string, error) {
		answer, err := ask(cmd, env, request.Spoofing, (*request.Request).Spoofing, (*query.Engine).Spoofing)
		if err != nil {
			return nil, "", err
		}
		if len(answer.Rows) == 0 {
			answer.Notes = append(answer.Notes, "No spoofed traffic was sampled.")
		}
		return answer.Table(), answer.Unknown, nil
	})
}

// report completes a command whose flags are an endpoint's parameters. It fails
// where the answer is unknown, so that a script never takes that for an empty list.
func (a *app) report(cmd *cobra.Command, parameters []request.Parameter, answer func(*cobra.Command, *stage.Env) (rows *query.Table, whyUnknown string, err error)) *cobra.Command {
	cmd.Args = cobra.NoArgs
	format := output.Flag(cmd.Flags())
	addParameterFlags(cmd, parameters)
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		table, whyUnknown, err := answer(cmd, env)
		if err != nil {
			return err
		} else if whyUnknown != "" {
			return errors.New(whyUnknown)
		}
		return printAnswer(cmd, table, *format)
	})
	return cmd
}
