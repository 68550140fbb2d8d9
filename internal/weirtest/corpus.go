// Package weirtest runs real weir processes for tests, on free loopback ports.
package weirtest

import (
	"os"
	"path/filepath"
	"testing"
)

// Corpus returns a path within the public captures that WEIR_CORPUS names. It
// skips the test if the variable is not set.
func Corpus(tb testing.TB, elem ...string) string {
	tb.Helper()
	root := os.Getenv("WEIR_CORPUS")
	if root == "" {
		tb.Skip("WEIR_CORPUS is not set, so the public captures are not at hand")
	}
	return filepath.Join(root, filepath.Join(elem...))
}
