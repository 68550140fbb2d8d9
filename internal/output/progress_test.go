package output

import (
	"strings"
	"testing"
)

func TestProgressWritesWholeLinesToALog(t *testing.T) {
	var log strings.Builder
	bar := NewProgress(&log, 10, "reading")
	for range 10 {
		if err := bar.Add(1); err != nil {
			t.Fatal(err)
		}
	}
	if got := log.String(); strings.Contains(got, "\r") || !strings.HasSuffix(got, "\n") || !strings.Contains(got, "10/10") {
		t.Errorf("the log has %q", got)
	}
}
