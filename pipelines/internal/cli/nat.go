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

func (a *app) natCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nat ADDRESS:PORT",
		Short: "Name the subscriber who held a translated address and port at a time",
		Long: `Name the subscriber who held a translated address and port at a time.

The command prints no row if nobody held the port, and fails if the answer is unknown.`,
		Example: `  weir nat 203.0.113.7:40312 --at '2026-12-24 13:00:05'
  weir nat 203.0.113.7:40312 --at 2026-12-24T14:00:05.250+01:00 --proto tcp --format json`,
		Args: cobra.ExactArgs(1),
	}
	format := output.Flag(cmd.Flags())
	at := cmd.Flags().String("at", "now", "the `time`, "+timeparse.Help)
	proto := cmd.Flags().String("proto", "", "the `protocol`: tcp, udp, icmp or a number; by default, any")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		r := request.New("nat", request.NAT, url.Values{"address": args, "at": {*at}, "proto": {*proto}}, nil, time.Now().UTC())
		question := r.NAT()
		if mistake, ok := errors.AsType[*query.InputError](r.Err()); ok && mistake.Parameter == "address" {
			return usageError{mistake}
		} else if ok {
			return flagError(mistake)
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), env.Config.Console.QueryTimeout)
		defer cancel()
		engine := queryEngine(env, store)
		answer, err := engine.NAT(ctx, question, r.Now)
		if err != nil {
			return engine.ExplainTimeout(ctx, err)
		}
		if answer.Outcome == query.NATUnknown {
			return errors.New(strings.Join(answer.Table().Notes, "\n"))
		}
		table := answer.Table()
		err = table.Write(cmd.OutOrStdout(), *format)
		printNotes(cmd, table.Notes)
		return err
	})
	return cmd
}
