//go:build suite

// Package install installs Weir in the ways that users do, and runs what they get.
// It needs root, for dpkg and to become an ordinary user, and undoes all that it does.
package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

const module = "github.com/weirflow/weir"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns the output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func goEnv(t *testing.T, name string) string { return run(t, exec.Command("go", "env", name)) }

func wantVersion(t *testing.T, u account, weir, version string) {
	t.Helper()
	want := fmt.Sprintf("weir v%s (%s, linux/%s)", version, runtime.Version(), runtime.GOARCH)
	if got := run(t, u.command(weir, "version")); got != want {
		t.Errorf("%s says %q, want %q", weir, got, want)
	}
}

func TestPackages(t *testing.T) {
	u := newAccount(t, "nobody")
	dist := t.TempDir()
	task := exec.Command("go", "tool", "-modfile=tools/go.mod", "task", "package", "--", runtime.GOARCH)
	task.Dir, task.Env = weirtest.Root(), append(os.Environ(), "DIST="+dist)
	run(t, task)
	debs, _ := filepath.Glob(filepath.Join(dist, "weir_*_"+runtime.GOARCH+".deb"))
	if len(debs) != 1 {
		t.Fatalf("the packages are %v", debs)
	}
	version := strings.Split(filepath.Base(debs[0]), "_")[1]

	archive := "weir_" + version + "_linux_" + runtime.GOARCH
	run(t, exec.Command("tar", "-xzf", filepath.Join(dist, archive+".tar.gz"), "-C", u.home))
	wantVersion(t, u, filepath.Join(u.home, archive, "weir"), version)

	installDeb(t, debs[0])
	wantVersion(t, u, "/usr/bin/weir", version)
	config := run(t, newAccount(t, "weir").command("/usr/bin/weir", "config", "show", "--config", "/etc/weir/weir.yaml"))
	if !strings.Contains(config, "data_dir: /var/lib/weir/weir-data") {
		t.Errorf("the config does not name the unit's data folder:\n%s", config)
	}
	if u.command("cat", "/etc/weir/weir.yaml").Run() == nil {
		t.Error("any user can read the config, which will hold passwords")
	}
	run(t, exec.Command("systemd-analyze", "verify", "weir@up.service", "weir@up.socket"))
	u.completes(t, "/usr/bin/weir", "source /usr/share/bash-completion/completions/weir")
	u.runsDemo(t, "/usr/bin/weir")
}

// installDeb installs a package until the test ends, and checks that a purge removes it.
func installDeb(t *testing.T, deb string) {
	paths := []string{"/usr/bin/weir", "/etc/weir", "/usr/share/doc/weir", "/lib/systemd/system/weir@.service", "/var/cache/weir"}
	absent := func() (err error) {
		for _, path := range paths {
			if _, missing := os.Lstat(path); !errors.Is(missing, fs.ErrNotExist) {
				err = errors.Join(err, fmt.Errorf("%s exists", path))
			}
		}
		return err
	}
	if err := absent(); err != nil {
		t.Fatalf("this test would replace a Weir that is installed here: %v", err)
	}
	_, noUser := user.Lookup("weir")
	t.Cleanup(func() {
		run(t, exec.Command("dpkg", "--purge", "weir"))
		if noUser != nil {
			run(t, exec.Command("userdel", "weir"))
		}
		must(t, absent())
	})
	run(t, exec.Command("dpkg", "--install", deb))
	run(t, exec.Command("dpkg", "--install", deb)) // the scripts' part in an upgrade
}

// TestGoInstall publishes the working tree as a release in a repository of its
// own, to which git is sent in place of the module's URL.
func TestGoInstall(t *testing.T) {
	u, repository := newAccount(t, "nobody"), t.TempDir()
	env := append(os.Environ(), "GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"), "GIT_ALLOW_PROTOCOL=file")
	for _, args := range [][]string{
		{"init", "--bare"},
		{"config", "--global", "url.file://" + repository + ".insteadOf", "https://" + module},
		{"--work-tree", weirtest.Root(), "add", "--all"},
		{"--work-tree", weirtest.Root(), "-c", "user.name=test", "-c", "user.email=test@example.net", "commit", "--message", "Release"},
		{"tag", "v0.1.0"},
	} {
		git := exec.Command("git", append([]string{"--git-dir", repository}, args...)...)
		git.Env = env
		run(t, git)
	}

	// A module cache of its own keeps the made-up release out of the real one, which
	// serves the dependencies. cgo is on, as it is for a user who has a C compiler.
	run(t, exec.Command("go", "-C", weirtest.Root(), "mod", "download"))
	install := exec.Command("go", "install", "-modcacherw", module+"/cmd/weir@latest")
	install.Dir, install.Env = t.TempDir(), append(env, "GOBIN="+u.home, "CGO_ENABLED=1", "GOMODCACHE="+t.TempDir(),
		"GOPROXY=file://"+goEnv(t, "GOMODCACHE")+"/cache/download", "GONOPROXY="+module, "GOSUMDB=off")
	run(t, install)

	weir := filepath.Join(u.home, "weir")
	wantVersion(t, u, weir, "0.1.0")
	u.completes(t, weir, "source <(weir completion bash)")
	u.runsDemo(t, weir)
}
