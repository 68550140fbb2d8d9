package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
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
	cmd.Flags().String("at", "now", "the `time`, "+timeparse.Help)
	cmd.Flags().String("proto", "", "the `protocol`: tcp, udp, icmp or a number; by default, any")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		answer, err := ask(cmd, env, request.NAT, (*request.Request).NAT, (*query.Engine).NAT)
		if err != nil {
			return err
		}
		if answer.Outcome == query.NATUnknown {
			return errors.New(strings.Join(answer.Table().Notes, "\n"))
		}
		return printAnswer(cmd, answer.Table(), *format)
	})
	return cmd
}
