package chdb

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

// oldestProgram is the version of the chDB build, so that either can open the
// other's data.
var oldestProgram = []int{26, 7}

var versionPattern = regexp.MustCompile(`version (\d+)\.(\d+)`)

// findCommand returns the child's program and arguments.
func findCommand(ctx context.Context, o Options, address *net.TCPAddr) ([]string, error) {
	switch path, err := program(ctx, cmp.Or(o.Binary, "clickhouse")); {
	case err == nil:
		return serverCommand(path, o, address)
	case o.Binary != "":
		return nil, fmt.Errorf("clickhouse.embedded_binary: %w", err)
	}
	library, err := fetchLibrary(ctx, runtime.GOOS+"/"+runtime.GOARCH, o.Progress)
	if err != nil {
		return nil, fmt.Errorf("the embedded ClickHouse could not be fetched: %w. "+
			"To do without it, put `clickhouse` %d.%d or later on PATH, or name a server in clickhouse.addresses", err, oldestProgram[0], oldestProgram[1])
	}
	self, err := os.Executable()
	command := []string{
		self, ChildCommand, library, "--path=" + o.Dir, "--listen_host=" + address.IP.String(), fmt.Sprint("--tcp_port=", address.Port), "--query=" + startupSQL,
	}
	if err != nil || o.Secret == "" {
		return command, err
	}
	config, err := writeConfig(o, false, "")
	return append(command, config), err
}

const serverConfig = `
  <logger><console>1</console><level>error</level></logger>
  <path>./</path>
  <listen_host>%s</listen_host>
  <tcp_port>%d</tcp_port>`

// untilInputCloses becomes the program in its arguments, and leaves a process
// behind that asks it to stop when standard input closes.
const untilInputCloses = `exec 4<&0; (cat <&4 >/dev/null; kill $$) 3>&- & exec "$@" </dev/null`

func serverCommand(path string, o Options, address *net.TCPAddr) ([]string, error) {
	o.Open = o.Open || o.Secret == ""
	config, err := writeConfig(o, true, fmt.Sprintf(serverConfig, address.IP, address.Port))
	return []string{"/bin/sh", "-c", untilInputCloses, "sh", path, "server", config}, err
}

// program returns the path of a ClickHouse that is recent enough.
func program(ctx context.Context, name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, path, "local", "--version").Output()
	m := versionPattern.FindStringSubmatch(string(out))
	if err != nil || m == nil {
		return "", fmt.Errorf("`%s local --version` gives no ClickHouse version", path)
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	if slices.Compare([]int{major, minor}, oldestProgram) < 0 {
		return "", fmt.Errorf("%s is version %d.%d, and Weir needs %d.%d or later", path, major, minor, oldestProgram[0], oldestProgram[1])
	}
	return filepath.Abs(path)
}
