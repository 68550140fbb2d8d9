package demo

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func TestDemo(t *testing.T) {
	weirtest.Binary(t)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	site := weirtest.NewSite(t)
	demo := site.Start("demo")
	weirtest.Eventually(t, func() error {
		if !demo.Exited() && !strings.Contains(demo.Log(), "Ctrl-C") {
			return errors.New("the demo has printed no report")
		}
		return nil
	})
	report := demo.Log()
	t.Log(report)
	if !regexp.MustCompile(`15169 +Google`).MatchString(report) {
		t.Fatal("the top destinations lack a well-known network")
	}

	commands := regexp.MustCompile(`(?m)^  (\S*weir\S* (query|top|route|status)\b.*)$`).FindAllStringSubmatch(report, -1)
	if len(commands) != 4 {
		t.Errorf("found %d commands to try", len(commands))
	}
	for _, command := range commands {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", command[1]).CombinedOutput()
		if t.Logf("%s\n%s", command[1], out); err != nil || strings.Count(string(out), "\n") < 2 {
			t.Errorf("it does not work as printed: %v", err)
		}
	}

	if loads := site.Run("whatif", "--down", "out_if_name = et-0/0/6"); !regexp.MustCompile(`Example Hosting .* overflow`).MatchString(loads) {
		t.Errorf("the hosting customer's backup port does not overflow:\n%s", loads)
	}

	site.Await(`SELECT uniqExact(flow_type), min(route_source = 'router' AND dst_as != 0 AND src_as != 0 AND notEmpty(dst_as_path)),
		min(exporter_name != '' AND in_if_name != '' AND out_if_provider != '' AND dst_country != ''), max(src_net_name != '')
		FROM flows WHERE time > now() - 3`, "3\t1\t1\t1")

	weirtest.Eventually(t, func() error {
		problems := site.Run("status", "problems")
		if strings.Count(problems, "of the counters") != 1 || !regexp.MustCompile(`127\.0\.0\.21.*its flows have 1024, and 4096 would fit`).MatchString(problems) {
			return errors.New("the core router's rate is not the one mismatch:\n" + problems)
		}
		return nil
	})

	weirtest.Eventually(t, func() error {
		attacks := site.Run("attacks", "--format", "csv")
		if !regexp.MustCompile(`^[^\n]*\n\w+,198.51.100.80,udp_amplification,.*active.*\n\w+,192.0.2.0/24,syn_flood,.*ended.*\n$`).MatchString(attacks) {
			return errors.New("the demo does not have its two attacks alone: " + attacks)
		}
		return nil
	})

	for command, want := range map[string]string{"rpki impact": "Example University", "rpki prefixes": "2001:db8:4000::/36", "spoofing": "uncovered,Example Hosting"} {
		if got := site.Run(append(strings.Fields(command), "--format", "csv")...); !strings.Contains(got, want) {
			t.Errorf("weir %s lacks %q:\n%s", command, want, got)
		}
	}

	if status := demo.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	for _, dir := range []string{site.DataDir, temp} {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("the demo left %v in %s", left, dir)
		}
	}
}
