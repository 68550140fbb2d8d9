package ingest_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func corpusFiles(t *testing.T, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, err := filepath.Glob(weirtest.Corpus(t, pattern))
		if len(found) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

func openCorpusFile(t *testing.T, path string) *os.File {
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}
