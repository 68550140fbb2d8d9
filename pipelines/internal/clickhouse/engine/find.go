package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// oldestProgram is the version of the chDB build, so that either can open the
// other's data.
var oldestProgram = []int{26, 7}

var versionPattern = regexp.MustCompile(`version (\d+)\.(\d+)`)

// findCommand returns the program, and its first arguments, that acts as `clickhouse local`.
func findCommand(ctx context.Context, o Options) ([]string, error) {
	if o.Binary != "" {
		command, err := program(ctx, o.Binary)
		if err != nil {
			return nil, fmt.Errorf("clickhouse.embedded_binary: %w", err)
		}
		return command, nil
	}
	if command, err := program(ctx, "clickhouse"); err == nil {
		return command, nil
	}
	library, err := fetchLibrary(ctx, o.Progress)
	if err != nil {
		return nil, fmt.Errorf("the embedded ClickHouse could not be fetched: %w. Install npm and try again, "+
			"or install ClickHouse %d.%d or later, or name a server in clickhouse.addresses", err, oldestProgram[0], oldestProgram[1])
	}
	self, err := os.Executable()
	return []string{self, ChildCommand, library}, err
}

func program(ctx context.Context, name string) ([]string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return nil, err
	}
	out, err := exec.CommandContext(ctx, path, "local", "--version").Output()
	m := versionPattern.FindStringSubmatch(string(out))
	if err != nil || m == nil {
		return nil, fmt.Errorf("`%s local --version` gives no ClickHouse version", path)
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	if slices.Compare([]int{major, minor}, oldestProgram) < 0 {
		return nil, fmt.Errorf("%s is version %d.%d, and Weir needs %d.%d or later", path, major, minor, oldestProgram[0], oldestProgram[1])
	}
	path, err = filepath.Abs(path)
	return []string{path, "local"}, err
}
