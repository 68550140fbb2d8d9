package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
)

const reservedTopics = "topics that start with $ are the relays' own"

func (a *app) pubCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pub TOPIC", Short: "Send each line of standard input, and end when all are acknowledged", Args: cobra.ExactArgs(1)}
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

// printText writes lines unchanged, except that they cannot control a terminal.
func printText(out io.Writer, text string) error {
	if output.IsTerminal(out) {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = output.Escape(line)
		}
		text = strings.Join(lines, "\n")
	}
	_, err := io.WriteString(out, text)
	return err
}
