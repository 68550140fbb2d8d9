package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
)

// printNotes writes an answer's notes to standard error. They can hold names
// that routers gave, which must not steer the terminal.
func printNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		cmd.PrintErrln(output.Escape(note))
	}
}

// printAnswer writes a table, and then its notes.
func printAnswer(cmd *cobra.Command, table *query.Table, format output.Format) error {
	err := table.Write(cmd.OutOrStdout(), format)
	printNotes(cmd, table.Notes)
	return err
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

// joined is a list that a table shows with a separator.
func joined(items []string, separator string) output.Shown {
	return output.Shown{Value: append([]string{}, items...), Text: strings.Join(items, separator)}
}
