package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
)

// printNotes writes an answer's notes to standard error. They can hold names
// that routers gave, which must not steer the terminal.
func printNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		cmd.PrintErrln(output.Escape(note))
	}
}
