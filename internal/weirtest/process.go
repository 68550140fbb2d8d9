package weirtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Timeout is how long a test waits for something that must happen. It is long
// because a busy machine must not fail a test.
const Timeout = 2 * time.Minute

// Process is a program that runs beside a test. It ends with the test, and its
// output is shown if the test failed.
type Process struct {
	HTTP string // a weir stage's http.listen

	tb   testing.TB
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Launch starts cmd in the background.
func Launch(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, log: filepath.Join(tb.TempDir(), "log"), done: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		tb.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait gives the status
		close(p.done)
	}()
	tb.Cleanup(func() {
		p.Signal(syscall.SIGCONT)
		p.Stop()
		failOnRace(tb, p.Log())
		if text := p.Log(); tb.Failed() && text != "" {
			tb.Logf("the end of the output of %s:\n%s", p.name(), text[max(0, len(text)-1500):])
		}
	})
	return p
}

func (p *Process) name() string {
	words := p.cmd.Args[:min(len(p.cmd.Args), 3)]
	return filepath.Base(words[0]) + " " + strings.Join(words[1:], " ")
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the process has printed so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		p.tb.Error(err)
	}
	return string(text)
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(s os.Signal) { _ = p.cmd.Process.Signal(s) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait() int {
	select {
	case <-p.done:
	case <-time.After(Timeout):
		p.tb.Errorf("%s did not end", p.name())
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and returns the exit status.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL, and waits for the process to end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Eventually calls check until it returns nil. If that takes too long, it fails
// the test with the last error.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("still, after %v: %v", Timeout, err)
		}
		time.Sleep(pause)
	}
}
