// Bench runs the side-by-side benchmarks, prints their ratios as one table, and
// writes them to results.json. Its arguments name the folders to run; with none
// it runs all but the soak.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

func main() {
	results, err := run(os.Args[1:])
	if err = errors.Join(err, printTable(results), save(results)); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run returns the results that there are, also after a failure.
func run(folders []string) ([]result.Result, error) {
	args := []string{"test", "-run=^$", "-bench=.", "-benchtime=1x", "-p=1", "-timeout=0"}
	if len(folders) == 0 {
		folders = everyday()
	}
	for _, folder := range folders {
		args = append(args, "./"+folder)
	}
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	results := []result.Result{}
	lines := bufio.NewScanner(out)
	for lines.Scan() {
		text, isResult := strings.CutPrefix(lines.Text(), result.Prefix)
		var r result.Result
		if isResult && json.Unmarshal([]byte(text), &r) == nil {
			results = append(results, r)
		} else if text != "" {
			fmt.Fprintln(os.Stderr, text)
		}
	}
	return results, errors.Join(lines.Err(), cmd.Wait())
}

// everyday lists the folders of benchmarks, less the soak, which takes as long as all others.
func everyday() (folders []string) {
	files, _ := filepath.Glob("*/*_test.go") // only a bad pattern is an error
	for _, file := range files {
		if folder := filepath.Dir(file); folder != "soak" {
			folders = append(folders, folder)
		}
	}
	return slices.Compact(folders)
}

func printTable(results []result.Result) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "what\tratio\tgoal\tmet\tfrom")
	for _, r := range results {
		goal, met := "none", ""
		if r.Bound != "" {
			goal, met = fmt.Sprintf("%s %.3g", r.Bound, r.Goal), map[bool]string{true: "yes", false: "NO"}[r.Met]
		}
		fmt.Fprintf(w, "%s\t%.4g\t%s\t%s\t%s\n", r.Name, r.Ratio, goal, met, r.Detail)
	}
	return w.Flush()
}

func save(results []result.Result) error {
	text, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile("results.json", append(text, '\n'), 0o644)
}
