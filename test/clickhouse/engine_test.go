//go:build suite

package clickhouse

import (
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

//go:embed engine.py
var engineScript string

// engine is one session of a chDB package, in a child process. It runs one statement at a time.
type engine struct {
	dir        string
	statements *json.Encoder
	answers    *json.Decoder
}

// startEngine gives the child a session of its own and never a signal that it
// could handle, because chDB's handlers are not safe for other processes.
func startEngine(t *testing.T, version, config string) *engine {
	pkg, err := filepath.Abs(filepath.Join("../../bin/clickhouse", version))
	must(t, err)
	if _, err := os.Stat(pkg); err != nil {
		t.Fatalf("run `task clickhouse:versions` first: %v", err)
	}
	answers, childEnd, err := os.Pipe()
	must(t, err)
	defer childEnd.Close()
	dir := t.TempDir()
	connection := filepath.Join(dir, "data")
	if config != "" {
		must(t, os.WriteFile(filepath.Join(dir, "server.xml"), []byte(config), 0o600))
		connection += "?config-file=" + filepath.Join(dir, "server.xml")
	}
	child := exec.Command("python3", "-c", engineScript, pkg, connection)
	child.Dir, child.Env = dir, append(os.Environ(), "TZ=UTC")
	child.Stdout, child.Stderr, child.ExtraFiles = io.Discard, t.Output(), []*os.File{childEnd}
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	stdin, err := child.StdinPipe()
	must(t, err)
	must(t, child.Start())
	t.Cleanup(func() {
		stdin.Close()
		defer time.AfterFunc(20*time.Second, func() { _ = child.Process.Kill() }).Stop()
		must(t, errors.Join(child.Wait(), answers.Close()))
	})
	return &engine{dir, json.NewEncoder(stdin), json.NewDecoder(answers)}
}

// run returns a statement's rows in the Native format. No rows are no bytes.
func (e *engine) run(statement string) ([]byte, error) {
	var answer struct {
		Native []byte
		Error  string
	}
	if err := errors.Join(e.statements.Encode(statement), e.answers.Decode(&answer)); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return answer.Native, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
