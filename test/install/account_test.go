//go:build suite

package install

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

// account is an ordinary user, with an empty home outside the checkout.
type account struct {
	name, home string
	ids        syscall.Credential
}

func newAccount(t *testing.T, name string) account {
	found, err := user.Lookup(name)
	must(t, err)
	uid, errUID := strconv.Atoi(found.Uid)
	gid, errGID := strconv.Atoi(found.Gid)
	home, err := os.MkdirTemp("/tmp", "weir-install-") // only root can enter a test's own folder
	must(t, errors.Join(err, errUID, errGID))
	t.Cleanup(func() { must(t, os.RemoveAll(home)) })
	must(t, os.Chown(home, uid, gid))
	return account{name, home, syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
}

func (u account) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.home, []string{"HOME=" + u.home, "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &u.ids}
	return cmd
}

// completes asks bash, after a line that sets it up, what Tab makes of "weir overlay pe".
func (u account) completes(t *testing.T, weir, setUp string) {
	script := `PATH=$1:$PATH; source /usr/share/bash-completion/bash_completion; ` + setUp + `
		COMP_WORDS=(weir overlay pe) COMP_CWORD=2 COMP_LINE='weir overlay pe' COMP_POINT=15
		[[ $(complete -p weir) =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" 2>/dev/null
		echo "${COMPREPLY[*]}"`
	if got := run(t, u.command("bash", "-c", script, "bash", filepath.Dir(weir))); got != "peers" {
		t.Errorf("bash completes to %q", got)
	}
}

// copyEngine gives the user the embedded ClickHouse as docs/guide/production.md says
// to for a host with no internet access.
func (u account) copyEngine(t *testing.T) {
	weirtest.NewSite(t).Start("engine", "clickhouse").Stop() // which fetches it, if need be
	cache, err := os.UserCacheDir()
	must(t, err)
	own := filepath.Join(u.home, ".cache")
	must(t, os.CopyFS(filepath.Join(own, "weir"), os.DirFS(filepath.Join(cache, "weir"))))
	run(t, exec.Command("chown", "-R", u.name, own))
}

// runsDemo starts the demo, opens its console, and tries the commands that it prints.
func (u account) runsDemo(t *testing.T, weir string) {
	u.copyEngine(t)
	site := weirtest.NewSite(t)
	demo := weirtest.Launch(t, u.command(weir, site.Command(t.Context(), "demo").Args[1:]...))
	demo.HTTP = site.HTTP
	weirtest.Eventually(t, func() error {
		if !demo.Exited() && !strings.Contains(demo.Log(), "Ctrl-C") {
			return errors.New("the demo has printed no report")
		}
		return nil
	})
	commands := regexp.MustCompile(`(?m)^  (`+regexp.QuoteMeta(weir)+` .*)$`).FindAllStringSubmatch(demo.Log(), -1)
	if len(commands) == 0 || strings.Contains(demo.Log(), "Fetching") {
		t.Fatal("the demo printed no command to try, or did not use the copied engine")
	}
	for _, command := range commands {
		if out := run(t, u.command("sh", "-c", command[1])); !strings.Contains(out, "\n") {
			t.Errorf("%s prints only %q", command[1], out)
		}
	}
	if script, err := demo.Get("/app.js"); err != nil || len(script) < 10_000 {
		t.Errorf("the console's script has %d bytes: %v", len(script), err)
	}
	if status := demo.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}
