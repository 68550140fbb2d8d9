//go:build suite

// Package overlay tests real relays in network namespaces. It needs unshare,
// nsenter, ip and nft.
package overlay

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

const insideVariable = "WEIR_TEST_IN_NAMESPACE"

// TestMain runs the tests again in a namespace of their own, so that they need
// no root and cannot touch the host's network.
func TestMain(m *testing.M) {
	if os.Getenv(insideVariable) != "" {
		os.Exit(m.Run())
	}
	flags := []string{"--net"}
	if os.Getuid() != 0 {
		flags = append(flags, "--user", "--map-root-user")
	}
	cmd := exec.Command("unshare", append(flags, os.Args...)...)
	cmd.Env = append(os.Environ(), insideVariable+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "in a network namespace:", err)
		os.Exit(1)
	}
}

// host is a network namespace.
type host struct {
	t    *testing.T
	name string
	pid  int // of a process that is in it
}

func newHost(t *testing.T, name string) *host {
	holder := weirtest.Launch(t, exec.Command("unshare", "--net", "sh", "-c", "echo ready; exec sleep 1800"))
	weirtest.Eventually(t, func() error {
		if !strings.Contains(holder.Log(), "ready") {
			return errors.New("no namespace yet: " + holder.Log())
		}
		return nil
	})
	h := &host{t, name, holder.PID()}
	h.run("ip", "link", "set", "lo", "up")
	return h
}

func (h *host) command(args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net", "--target", strconv.Itoa(h.pid)}, args...)...)
}

func (h *host) run(args ...string) string {
	h.t.Helper()
	out, err := h.command(args...).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s at %s: %v\n%s", strings.Join(args, " "), h.name, err, out)
	}
	return string(out)
}

// wire joins two hosts as 10.0.NET.1 and 10.0.NET.2. Each interface is named after the far end.
func wire(a, b *host, net int) {
	a.run("ip", "link", "add", b.name, "type", "veth", "peer", "name", a.name, "netns", strconv.Itoa(b.pid))
	for i, ends := range [][2]*host{{a, b}, {b, a}} {
		ends[0].run("ip", "address", "add", fmt.Sprintf("10.0.%d.%d/24", net, i+1), "dev", ends[1].name)
		ends[0].run("ip", "link", "set", ends[1].name, "up")
	}
}

// cut silently drops every packet to and from some neighbours, until heal.
func (h *host) cut(neighbours string) {
	h.run("nft", fmt.Sprintf(`table inet cut {
		chain in { type filter hook input priority 0; iifname { %[1]s } drop; }
		chain out { type filter hook output priority 0; oifname { %[1]s } drop; }
	}`, neighbours))
}

func (h *host) heal() { h.run("nft", "flush", "ruleset") }
