package result

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

// releaseCommit is Weir's first release, the baseline for what a flow costs.
const releaseCommit = "34415cb"

// Release returns the path of the first release's weir. The first call builds it
// from the repository's history, so a shallow clone will not do.
func Release(tb testing.TB) string {
	tb.Helper()
	path := filepath.Join(weirtest.Root(), "bin", "weir-"+releaseCommit)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	source := tb.TempDir()
	for _, args := range [][]string{
		{"git", "clone", "--quiet", "--shared", "--no-checkout", weirtest.Root(), "."},
		{"git", "checkout", "--quiet", releaseCommit},
		{"go", "build", "-ldflags=-s -w", "-o", path, "./cmd/weir"},
	} {
		cmd := exec.CommandContext(tb.Context(), args[0], args[1:]...)
		cmd.Dir = source
		if out, err := cmd.CombinedOutput(); err != nil {
			tb.Fatalf("building the release: %v: %v\n%s", cmd, err, out)
		}
	}
	return path
}
