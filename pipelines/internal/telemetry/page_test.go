package telemetry_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The stages register their metrics only as they run, so this reads the names from their source.
func TestMetricsPageListsEveryMetric(t *testing.T) {
	const page = "../../../docs/reference/metrics.md"
	declared, listed := map[string]string{}, map[string]string{}
	collect := func(into map[string]string, pattern *regexp.Regexp, path string) error {
		text, err := os.ReadFile(path)
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			into[string(match[1])] = path
		}
		return err
	}
	literal := regexp.MustCompile(`"(weir_\w+)"`)
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		return collect(declared, literal, path)
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := collect(listed, regexp.MustCompile("(?m)^\\| `(weir_\\w+)`"), page); err != nil {
		t.Fatal(err)
	}
	if len(declared) == 0 {
		t.Fatal("the source declares no metric")
	}
	for name, path := range declared {
		if listed[name] == "" {
			t.Errorf("%s has no row for %s, which %s declares", page, name, path)
		}
	}
	for name := range listed {
		if declared[name] == "" {
			t.Errorf("%s lists %s, which the source does not declare", page, name)
		}
	}
}
