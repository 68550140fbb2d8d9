//go:build suite

// Package deploy checks the files in deploy/ with the tools that read them.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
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

func TestUnit(t *testing.T) {
	unit := write(t, "weir@up.service", strings.Replace(read(t, "deploy/systemd/weir@.service"), "/usr/bin/weir", weirtest.Binary(t), 1))
	if out, err := exec.Command("systemd-analyze", "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(out), "weir@") {
		t.Errorf("%v\n%s", err, out)
	}
	// It fails if the sandbox's exposure is over 2.0, on a scale to 10.
	run(t, exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=20", unit))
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
