package cli

import (
	"strings"
	"testing"
)

func TestVersionIsACommandAndAFlag(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		var out strings.Builder
		if status := Run(t.Context(), []string{arg}, nil, &out, t.Output()); status != 0 || out.String() != versionLine() {
			t.Errorf("weir %s ends with status %d, and prints %q", arg, status, &out)
		}
	}
}
