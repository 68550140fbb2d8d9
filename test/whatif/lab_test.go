//go:build suite && linux

package whatif

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/internal/weirtest"
)

// node is a network namespace with FRR in it. It has no way to the host's network.
type node struct {
	*testing.T
	pid int    // of the process that holds the namespace
	dir string // FRR's sockets and files
}

func newNode(t *testing.T) *node {
	dir, err := os.MkdirTemp("", "weir-frr") //nolint:usetesting // FRR's own user could not reach the test's folder
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	n := &node{t, weirtest.Launch(t, exec.CommandContext(t.Context(), "unshare", "--net", "sleep", "3600")).PID(), dir}
	own, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	weirtest.Eventually(t, func() error {
		if its, err := os.Readlink(n.namespace()); err != nil || its == own {
			return fmt.Errorf("no namespace yet: %w", err)
		}
		return nil
	})
	n.run("ip", "link", "set", "lo", "up")
	return n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) namespace() string { return fmt.Sprintf("/proc/%d/ns/net", n.pid) }

func (n *node) command(args ...string) *exec.Cmd {
	return exec.CommandContext(n.Context(), "nsenter", append([]string{"--net=" + n.namespace()}, args...)...)
}

func (n *node) run(args ...string) string {
	n.Helper()
	out, err := n.command(args...).CombinedOutput()
	if err != nil {
		n.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// inside calls f on a thread in the namespace. The sockets that it opens stay there.
func (n *node) inside(f func() error) {
	n.Helper()
	file, err := os.Open(n.namespace())
	must(n.T, err)
	defer file.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = f()
		}
		done <- err
	}()
	must(n.T, <-done)
}

// daemon starts one of FRR's.
func (n *node) daemon(name, config string, flags ...string) {
	file := filepath.Join(n.dir, name+".conf")
	must(n.T, os.WriteFile(file, []byte(config), 0o644))
	weirtest.Launch(n.T, n.command(append([]string{
		"/usr/lib/frr/" + name, "-f", file, "--log", "stdout", "--vty_port", "0", "--vty_socket", n.dir,
		"--pid_file", filepath.Join(n.dir, name+".pid"), "--socket", filepath.Join(n.dir, "zebra.api"),
	}, flags...)...))
	weirtest.Eventually(n.T, func() error {
		_, err := os.Stat(filepath.Join(n.dir, name+".vty"))
		return err
	})
}

func (n *node) configure(lines ...string) {
	args := []string{"vtysh", "--vty_socket", n.dir, "-d", "bgpd", "-c", "configure terminal"}
	for _, line := range lines {
		args = append(args, "-c", line)
	}
	n.run(args...)
}

// forward passes the next connection to a port of the namespace on to an address of the host.
func (n *node) forward(port int, to string) {
	var l net.Listener
	n.inside(func() (err error) {
		l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		return err
	})
	defer l.Close()
	in, err := l.Accept()
	must(n.T, err)
	out, copied := weirtest.Dial(n.T, "tcp", "127.0.0.1", to), make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(out, in) // it ends with the test
	}()
	n.Cleanup(func() {
		in.Close()
		<-copied
	})
}
