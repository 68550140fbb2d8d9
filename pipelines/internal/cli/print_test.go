package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestPrintNotesEscapesControlCharacters(t *testing.T) {
	var stderr strings.Builder
	cmd := &cobra.Command{}
	cmd.SetErr(&stderr)
	printNotes(cmd, []string{"edge1\x1b[2J was silent.", "Sample et-1."})
	if want := "edge1\\x1b[2J was silent.\nSample et-1.\n"; stderr.String() != want {
		t.Errorf("got %q, want %q", stderr.String(), want)
	}
}
