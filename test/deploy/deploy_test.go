//go:build suite

// Package deploy checks the files in deploy/ with the tools that read them.
package deploy

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func path(name string) string { return filepath.Join(weirtest.Root(), name) }

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAlertRules(t *testing.T) {
	run(t, path("deploy/prometheus"), "promtool", "test", "rules", "alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/prometheus/alerts.yaml"), -1) {
		for _, file := range []string{"docs/operations.md", "deploy/prometheus/alerts_test.yaml"} {
			if !strings.Contains(read(t, file), alert[1]) {
				t.Errorf("%s lacks %s", file, alert[1])
			}
		}
	}
}

func TestUnit(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "weir@up.service"), strings.Replace(read(t, "deploy/systemd/weir@.service"), "/usr/bin/weir", weirtest.Binary(t), 1))
	if out := run(t, dir, "systemd-analyze", "verify", "./weir@up.service"); strings.Contains(out, "weir@") {
		t.Error(out)
	}
}

func TestConfigs(t *testing.T) {
	dir, weir := t.TempDir(), weirtest.Binary(t)
	run(t, dir, weir, "overlay", "certs", "core", "ams", "fra")
	t.Setenv("WEIR_REGISTRY__TOKEN", "token")
	t.Setenv("WEIR_CONSOLE__PASSWORD", "a long password")
	examples, _ := filepath.Glob(path("deploy/examples/*.yaml"))
	for _, file := range append(examples, path("deploy/compose/weir.yaml"), path("deploy/kubernetes/weir.yaml")) {
		name, _ := filepath.Rel(weirtest.Root(), file)
		t.Run(name, func(t *testing.T) {
			write(t, filepath.Join(dir, "weir.yaml"), read(t, name))
			run(t, dir, weir, "config", "check", "--config", "weir.yaml")
		})
	}
}

// TestMetricsExist looks for each metric of the alerts and the dashboard in a running Weir.
func TestMetricsExist(t *testing.T) {
	mesh := weirtest.FreeAddress(t)
	site := weirtest.NewSite(t, "site=ams", "overlay.listen="+mesh, "relay.export=weir.flows")
	up := site.Start("up")
	weirtest.NewSite(t, "site=core", "overlay.peers="+mesh, "relay.import=weir.flows").Start("up", "--stages", "relay")
	weirtest.Send(t, weirtest.Dial(t, "tcp", "127.0.0.1", site.BMP), routegen.AppendInitiation(nil, "edge1"))
	flows := flowgen.NewMix(1, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.0/24")}).Flows(time.Now(), 5)
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), flows)...)

	named := regexp.MustCompile(`\b(weir|process)_[a-z_]+`).FindAllString(read(t, "deploy/prometheus/alerts.yaml")+read(t, "deploy/grafana/weir.json"), -1)
	weirtest.Eventually(t, func() error {
		page, err := up.Get("/metrics")
		for _, name := range named {
			if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(page) {
				return fmt.Errorf("no metric %s", name)
			}
		}
		return err
	})
}
