package weirtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

// firstStartTimeout allows for the download of the ClickHouse engine.
const firstStartTimeout = 8 * time.Minute

// Site is one deployment: a data folder, and settings that its commands share.
type Site struct {
	DataDir string
	Binary  string // the weir to run, if not this checkout's
	// The addresses of the listeners, as host:port.
	Kafka, ClickHouse, Flows, BMP, HTTP, Registry string

	tb   testing.TB
	sets []string
	http *Process // the process that listens on HTTP
}

// NewSite picks free ports and a data folder. Each set is key=value, and
// overrides those choices.
func NewSite(tb testing.TB, sets ...string) *Site {
	tb.Helper()
	s := &Site{tb: tb, DataDir: tb.TempDir()}
	s.Set("data_dir="+s.DataDir, "worker.batch_interval=200ms")
	for key, address := range map[string]*string{
		"kafka.embedded_listen":      &s.Kafka,
		"clickhouse.embedded_listen": &s.ClickHouse,
		"collect.flow_listen":        &s.Flows,
		"collect.bmp_listen":         &s.BMP,
		"http.listen":                &s.HTTP,
		"registry.listen":            &s.Registry,
	} {
		*address = FreeAddress(tb)
		s.Set(key + "=" + *address)
	}
	s.Set(sets...)
	return s
}

// Set adds key=value settings for the commands that start from now on.
func (s *Site) Set(sets ...string) { s.sets = append(s.sets, sets...) }

// Command prepares weir with the site's settings. A --set among args wins over them.
func (s *Site) Command(ctx context.Context, args ...string) *exec.Cmd {
	s.tb.Helper()
	var flags []string
	for _, set := range s.sets {
		flags = append(flags, "--set", set)
	}
	if len(args) > 0 && args[0] == "engine" && s.Binary == "" { // it stands in for a server, which any client may reach
		flags = append(flags, "--open")
	}
	at := min(1, len(args))
	return exec.CommandContext(ctx, s.binary(), slices.Concat(args[:at], flags, args[at:])...)
}

func (s *Site) binary() string {
	s.tb.Helper()
	if s.Binary != "" {
		return s.Binary
	}
	return Binary(s.tb)
}

// Launch starts a long-running command, and does not wait for it to be ready.
// It listens on s.HTTP if no other process of the site does.
func (s *Site) Launch(args ...string) *Process {
	s.tb.Helper()
	address := s.HTTP
	if s.http != nil && !s.http.Exited() {
		address = FreeAddress(s.tb)
	}
	p := Launch(s.tb, s.Command(context.Background(), append(slices.Clip(args), "--set", "http.listen="+address)...))
	if p.HTTP = address; address == s.HTTP {
		s.http = p
	}
	return p
}

// Start is like Launch, and waits for /readyz.
func (s *Site) Start(args ...string) *Process {
	s.tb.Helper()
	p := s.Launch(args...)
	for deadline := time.Now().Add(firstStartTimeout); ; time.Sleep(50 * time.Millisecond) {
		_, err := p.Get("/readyz")
		if err == nil {
			return p
		}
		if p.Exited() || time.Now().After(deadline) {
			s.tb.Fatalf("weir %s did not become ready: %v", strings.Join(args, " "), err)
		}
	}
}

// Result is what a command printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Try runs a command to its end.
func (s *Site) Try(args ...string) Result {
	s.tb.Helper()
	s.binary() // building must not count against the command's time
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := s.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			s.tb.Fatal(err)
		}
	}
	failOnRace(s.tb, stderr.String())
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that must succeed, and returns its standard output.
func (s *Site) Run(args ...string) string {
	s.tb.Helper()
	r := s.Try(args...)
	if r.Status != 0 {
		s.tb.Fatalf("weir %s: status %d\n%s", strings.Join(args, " "), r.Status, r.Stderr)
	}
	return r.Stdout
}

// Query runs SQL and returns the rows: one a line, with tabs between values.
func (s *Site) Query(sql string) string {
	s.tb.Helper()
	return rows(s.Run("query", "--format", "tsv", sql))
}

// Await repeats a query until it returns the wanted rows, written as for Query.
func (s *Site) Await(sql, want string) {
	s.tb.Helper()
	Eventually(s.tb, func() error {
		r := s.Try("query", "--format", "tsv", sql)
		if got := rows(r.Stdout); r.Status != 0 || got != want {
			return fmt.Errorf("%s\ngives %q, want %q %s", sql, got, want, r.Stderr)
		}
		return nil
	})
}

// AwaitRollups waits until every rollup has as many flows as the table flows, which a worker fills first.
func (s *Site) AwaitRollups() {
	s.tb.Helper()
	var counts []string
	for _, t := range schemas.Rollups() {
		counts = append(counts, "SELECT sum(flows) AS n FROM "+t.Name)
	}
	s.Await("SELECT min(n) >= (SELECT count() FROM flows) FROM ("+strings.Join(counts, " UNION ALL ")+")", "1")
}

// rows cuts the header and the last line end from TSV.
func rows(tsv string) string {
	_, body, _ := strings.Cut(tsv, "\n")
	return strings.TrimSuffix(body, "\n")
}
