package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const reservedTopics = "topics that start with $ are reserved for the relays; choose another name"

func (a *app) pubCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pub TOPIC", Short: "Publish each line of standard input, and exit when all are acknowledged", Args: cobra.ExactArgs(1)}
	count, v := cmd.Flags().Uint("subscribers", 1, "wait for this `number` of subscribers before sending"), &visitor{}
	return a.visiting(v, cmd, func(cmd *cobra.Command, args []string) error {
		if strings.HasPrefix(args[0], "$") {
			return usagef(reservedTopics)
		}
		return publishLines(cmd.Context(), v.Node, args[0], cmd.InOrStdin(), int(*count), v.timeout)
	})
}

func (a *app) subCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sub PREFIX", Short: "Print each line that is published under a topic prefix", Args: cobra.ExactArgs(1)}
	v := &visitor{}
	return a.visiting(v, cmd, func(cmd *cobra.Command, args []string) error {
		if strings.HasPrefix(args[0], "$") {
			return usagef(reservedTopics)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Subscribed to %q as %s.\n", args[0], v.ID())
		return subscribeLines(cmd.Context(), v.Node, args[0], func(lines []byte) error { return printText(cmd.OutOrStdout(), string(lines)) })
	})
}
