// Package result carries a benchmark's ratios to the table that `task bench` prints.
package result

import (
	"encoding/json"
	"fmt"
	"testing"
)

// Prefix starts each line of benchmark output that holds a Result.
const Prefix = "result: "

// Result is one comparison: Weir's figure as a ratio to a peer's in the same run.
type Result struct {
	Name   string  `json:"name"`
	Ratio  float64 `json:"ratio"`
	Goal   float64 `json:"goal"` // 0 for a figure that is only reported
	Met    bool    `json:"met"`
	Bound  string  `json:"bound"`  // "at least", "at most" or empty
	Detail string  `json:"detail"` // the figures behind the ratio
}

// AtLeast records a ratio whose goal is a floor.
func AtLeast(tb testing.TB, name string, ratio, goal float64, detail string, args ...any) {
	record(tb, Result{name, ratio, goal, ratio >= goal, "at least", fmt.Sprintf(detail, args...)})
}

// AtMost records a ratio whose goal is a ceiling.
func AtMost(tb testing.TB, name string, ratio, goal float64, detail string, args ...any) {
	record(tb, Result{name, ratio, goal, ratio <= goal, "at most", fmt.Sprintf(detail, args...)})
}

// Report records a figure that has no goal.
func Report(tb testing.TB, name string, value float64, detail string, args ...any) {
	record(tb, Result{name, value, 0, true, "", fmt.Sprintf(detail, args...)})
}

func record(tb testing.TB, r Result) {
	line, err := json.Marshal(r)
	if err != nil {
		tb.Fatalf("%s: %v", r.Name, err)
	}
	fmt.Printf("\n%s%s\n", Prefix, line)
}
