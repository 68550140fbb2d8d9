//go:build suite

// Package deploy checks the files in deploy/ with the tools that read them.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func path(name string) string { return filepath.Join(weirtest.Root(), name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(path(name))
	must(t, err)
	return string(text)
}

// write puts text in a new folder, and returns the file's path.
func write(t *testing.T, name, text string) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &complaint)
	}
	return out
}

func TestServiceAndSocketUnits(t *testing.T) {
	unit := write(t, "weir@up.service", strings.Replace(read(t, "deploy/systemd/weir@.service"), "/usr/bin/weir", weirtest.Binary(t), 1))
	socket := strings.TrimSuffix(unit, ".service") + ".socket"
	must(t, os.WriteFile(socket, []byte(read(t, "deploy/systemd/weir@.socket")), 0o600))
	if out, err := exec.Command("systemd-analyze", "verify", unit, socket).CombinedOutput(); err != nil || strings.Contains(string(out), "weir@") {
		t.Errorf("%v\n%s", err, out)
	}
	// It fails if the sandbox's exposure is over 2.0, on a scale to 10.
	run(t, exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=20", unit))
}

func TestSocketUnitHasTheDefaultPorts(t *testing.T) {
	shown := string(run(t, exec.Command(weirtest.Binary(t), "config", "show")))
	_, collect, _ := strings.Cut(shown, "flow_listen:")
	collect, _, _ = strings.Cut(collect, "allow:")
	ports := func(pattern, text string) (found []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, m[1])
		}
		return found
	}
	want, got := ports(`:(\d+)`, collect), ports(`(?m)^Listen\w+=(\d+)$`, read(t, "deploy/systemd/weir@.socket"))
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("the unit listens on %v, and the config on %v", got, want)
	}
}

func TestExamples(t *testing.T) {
	t.Setenv("WEIR_REGISTRY__TOKEN", "token")
	t.Setenv("WEIR_CONSOLE__PASSWORD", "a long password")
	examples, err := os.ReadDir(path("deploy/examples"))
	must(t, err)
	for _, example := range examples {
		t.Run(example.Name(), func(t *testing.T) {
			file := write(t, "weir.yaml", read(t, "deploy/examples/"+example.Name()))
			run(t, exec.Command(weirtest.Binary(t), "overlay", "certs", "--dir", filepath.Join(filepath.Dir(file), "certs"), "core", "ams", "fra"))
			run(t, exec.Command(weirtest.Binary(t), "config", "check", file))
		})
	}
}
