package cli

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/pipelines/internal/respond"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) attacksCommand() *cobra.Command {
	cmd := a.attackListCommand(&cobra.Command{
		Use: "attacks", Short: "List attacks, and block or unblock them",
		Long: "List attacks, starting with those that are under way. This command works while ClickHouse is down.",
		Example: `  weir attacks --state active
  weir attacks --from -7d --target 203.0.113.0/24 --format json`,
	}, attackview.ListParameters, func(r *request.Request) func(*attackview.State) *query.Table {
		q := attackview.ReadQuestion(r)
		return func(s *attackview.State) *query.Table { return s.List(q).Table() }
	})
	cmd.AddCommand(a.attackShowCommand(),
		a.attackListCommand(&cobra.Command{Use: "rules", Short: "List the rules that are in force or proposed"}, attackview.RulesParameters,
			func(r *request.Request) func(*attackview.State) *query.Table {
				all, limit := r.Boolean("all"), attackview.ReadLimit(r)
				return func(s *attackview.State) *query.Table { return s.ListRules(all, limit).Table() }
			}),
		a.attackListCommand(&cobra.Command{Use: "log", Short: "List who blocked and unblocked what"}, attackview.LimitParameters,
			func(r *request.Request) func(*attackview.State) *query.Table {
				limit := attackview.ReadLimit(r)
				return func(s *attackview.State) *query.Table { return s.Log(limit).Table() }
			}),
		a.ruleChangeCommand(mitigation.Block, &cobra.Command{
			Short: "Have routers drop an attack, or traffic to an address",
			Long: `Have routers drop an attack, or traffic to an address.

If TARGET is an attack's id, Weir announces the narrowest rule that covers most of the attack.
If it is an address or a prefix, routers drop all traffic to it, unless flags narrow the rule.`,
			Example: `  weir attacks block 203.0.113.7 --method blackhole --for 30m --reason 'ticket 4711'
  weir attacks block 203.0.113.0/24 --proto udp --src-port 123,1900`,
		}),
		a.ruleChangeCommand(mitigation.Unblock, &cobra.Command{
			Short: "Withdraw rules",
			Long:  "Withdraw a rule, the rules against an attack, or all rules within an address or a prefix.",
		}),
		a.ruleChangeCommand(mitigation.Approve, &cobra.Command{
			Short: "Announce a rule that waits for approval",
			Long:  "Announce a rule that waits for approval. TARGET is the rule's id, its attack's id, or the address that it protects.",
		}))
	return cmd
}

func (a *app) alertsCommand() *cobra.Command {
	return a.attackListCommand(&cobra.Command{Use: "alerts", Short: "List the alerts that are firing, and the latest that have resolved"}, attackview.LimitParameters,
		func(r *request.Request) func(*attackview.State) *query.Table {
			limit := attackview.ReadLimit(r)
			return func(s *attackview.State) *query.Table { return s.ListAlerts(limit).Table() }
		})
}

func withResponses(cmd *cobra.Command, env *stage.Env, use func(*respond.Client) error) error {
	client, err := env.Kafka.NewClient(cmd.Context())
	if err != nil {
		return err
	}
	defer client.Close()
	return use(respond.NewClient(env.Kafka, client, env.Log))
}

// attackListCommand completes a command that prints one list of the attacks, rules and alerts in Kafka.
func (a *app) attackListCommand(cmd *cobra.Command, parameters []request.Parameter, prepare func(*request.Request) func(*attackview.State) *query.Table) *cobra.Command {
	format := output.Flag(cmd.Flags())
	addParameterFlags(cmd, parameters)
	cmd.Args = cobra.NoArgs
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		r := newRequest(cmd, parameters, nil)
		answer := prepare(r)
		if r.Err() != nil {
			return flagError(r.Err())
		}
		return withResponses(cmd, env, func(c *respond.Client) error {
			state, err := c.State(cmd.Context())
			if err != nil {
				return err
			}
			return printAnswer(cmd, answer(state), *format)
		})
	})
	return cmd
}

func (a *app) attackShowCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Print an attack's whole record as JSON, with its rules and their log", Args: cobra.ExactArgs(1),
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
			return withResponses(cmd, env, func(c *respond.Client) error {
				state, err := c.State(cmd.Context())
				if err != nil {
					return err
				}
				detail, err := state.Detail(args[0])
				if err != nil {
					return errors.Unwrap(err)
				}
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(detail)
			})
		}),
	}
}

// ruleChangeCommand completes a command that asks the active detector for a change.
func (a *app) ruleChangeCommand(verb mitigation.Verb, cmd *cobra.Command) *cobra.Command {
	format, parameters := output.Flag(cmd.Flags()), attackview.ChangeParameters[verb]
	addParameterFlags(cmd, parameters)
	cmd.Use, cmd.Args = string(verb)+" TARGET", cobra.ExactArgs(1)
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		r := newRequest(cmd, parameters, nil)
		q := attackview.ReadChange(r, verb)
		if r.Err() != nil {
			return flagError(r.Err(), "target")
		}
		q.By = operatorName()
		return withResponses(cmd, env, func(c *respond.Client) error {
			rules, err := c.Ask(cmd.Context(), q)
			if refusal, ok := errors.AsType[*query.InputError](err); ok {
				return fmt.Errorf("refused: %s", output.Escape(refusal.Err.Error()))
			} else if err != nil {
				return err
			}
			return printAnswer(cmd, rules.Table(), *format)
		})
	})
	return cmd
}
