package cli

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

func TestRunNamesAMissingArgument(t *testing.T) {
	var stderr bytes.Buffer
	status := Run(t.Context(), []string{"store", "get", "notes"}, nil, io.Discard, &stderr)
	if status != 2 || !strings.Contains(stderr.String(), "weir store get STORE KEY") {
		t.Errorf("got status %d and %q", status, &stderr)
	}
}
