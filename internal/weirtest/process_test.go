package weirtest

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// failureRecorder keeps the failures that would fail a test.
type failureRecorder struct {
	testing.TB
	failures string
}

func (r *failureRecorder) Errorf(format string, args ...any) {
	r.failures += fmt.Sprintf(format, args...)
}

func TestLaunchFailsTheTestOnARaceReport(t *testing.T) {
	for output, want := range map[string]bool{
		"all is well": false,
		"==================\nWARNING: DATA RACE\nWrite at 0x10 by goroutine 7:\n==================": true,
	} {
		recorder := &failureRecorder{}
		t.Run("child", func(t *testing.T) {
			recorder.TB = t
			Launch(recorder, exec.Command("echo", output)).Wait()
		})
		if got := strings.Contains(recorder.failures, "Write at 0x10"); got != want {
			t.Errorf("after %q, the failures are %q", output, recorder.failures)
		}
	}
}
