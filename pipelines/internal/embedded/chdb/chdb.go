// Package chdb runs the embedded ClickHouse, in a child process that serves
// the native protocol on loopback.
//
// The child is a ClickHouse server, or this program with the chDB library loaded.
// Either runs until its standard input closes, so it ends with its parent however
// that dies. It has a session of its own, and chDB is never sent a signal that it
// could handle, because its handlers are not safe beside Go's.
package chdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ClickHouse/ch-go"

	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/pipelines/internal/embedded/folderlock"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

const (
	startTimeout = 5 * time.Minute // loading many parts from a slow disk takes a while
	stopTimeout  = 20 * time.Second
	exitTimeout  = 2 * time.Minute // for an engine whose parent has died
	pollInterval = 50 * time.Millisecond
	engineLock   = "engine.lock"
	listenKey    = "clickhouse.embedded_listen"
)

// Options say where the engine keeps its data and listens.
type Options struct {
	Dir      string
	Listen   string
	Secret   string       // the password of enginesecret.User; with none, a config.xml in Dir sets the users
	Open     bool         // let the user default in as well, with no password
	Binary   string       // a clickhouse program; empty to find or fetch an engine
	Progress io.Writer    // for the first download
	Log      *slog.Logger // nil for the default one
}

// Engine is a running child.
type Engine struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	log    string
	owner  *os.File
	exited chan struct{}

	login   ch.Options
	address string
	logger  *slog.Logger
}

// Start returns when the engine answers. The caller must then call Run.
func Start(ctx context.Context, o Options) (_ *Engine, err error) {
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil || !address.IP.IsLoopback() || address.Port == 0 {
		return nil, fmt.Errorf("%s: %q must be a loopback address and a port, because the embedded engine has no TLS", listenKey, o.Listen)
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return nil, err
	}
	owner, inherited, err := lockData(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	defer inherited.Close()
	defer func() {
		if err != nil {
			owner.Close()
		}
	}()
	probe, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, stage.ListenError(listenKey, o.Listen, err)
	}
	command, err := findCommand(ctx, o, address)
	probe.Close()
	if err != nil {
		return nil, err
	}
	e := &Engine{owner: owner, log: filepath.Join(o.Dir, "engine.log"), address: address.String(), logger: cmp.Or(o.Log, slog.Default())}
	if o.Secret != "" {
		e.login = ch.Options{User: enginesecret.User, Password: o.Secret}
	}
	if err := e.spawn(command, o.Dir, inherited); err != nil {
		return nil, fmt.Errorf("starting the embedded ClickHouse: %w", err)
	}
	if err := e.await(ctx); err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

// lockData takes the folder's two locks. The first stays with this process, so
// a second Weir is refused at once. The second is for the child to inherit, so
// the next Weir waits for an engine that is still exiting after its parent died.
func lockData(ctx context.Context, dir string) (owner, inherited *os.File, err error) {
	if owner, err = folderlock.Own(ctx, dir, "owner.lock"); err != nil {
		return nil, nil, err
	}
	if inherited, err = folderlock.Take(ctx, dir, engineLock, exitTimeout); err != nil {
		owner.Close()
		return nil, nil, fmt.Errorf("data_dir: waiting for an earlier embedded ClickHouse to leave %s: %w", dir, err)
	}
	return owner, inherited, nil
}

func (e *Engine) spawn(command []string, dir string, lock *os.File) error {
	log, err := os.Create(e.log)
	if err != nil {
		return err
	}
	defer log.Close()
	e.cmd = exec.Command(command[0], command[1:]...)
	e.cmd.Dir = dir // ClickHouse reads a config.xml from there, and not one that lies in ours
	e.cmd.Env = append(os.Environ(), "TZ=UTC", "CLICKHOUSE_WATCHDOG_ENABLE=0")
	e.cmd.Stdout, e.cmd.Stderr = log, log
	e.cmd.ExtraFiles = []*os.File{lock}
	e.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if e.stdin, err = e.cmd.StdinPipe(); err != nil {
		return err
	}
	if err := e.cmd.Start(); err != nil {
		return err
	}
	e.exited = make(chan struct{})
	go func() {
		_ = e.cmd.Wait() // died reads the status
		close(e.exited)
	}()
	return nil
}

func (e *Engine) dial(ctx context.Context) (*ch.Client, error) {
	return ch.Dial(ctx, ch.Options{Address: e.address, User: e.login.User, Password: e.login.Password, HandshakeTimeout: 5 * time.Second})
}

func (e *Engine) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout,
		fmt.Errorf("the embedded ClickHouse did not answer within %v; see %s", startTimeout, e.log))
	defer cancel()
	for {
		if client, err := e.dial(ctx); err == nil {
			return client.Close()
		}
		select {
		case <-e.exited:
			return e.died()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// Run stops the engine when ctx ends. It fails if the engine dies first.
func (e *Engine) Run(ctx context.Context) error {
	defer e.owner.Close()
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for known, asked := uint64(0), time.Now(); ; {
		select {
		case <-e.exited:
			return e.died()
		case <-ctx.Done():
			if e.failedWrites(context.WithoutCancel(ctx)) > known {
				e.kill()
			}
			e.stop()
			return nil
		case now := <-tick.C:
			if now.Sub(asked) < relaxedInterval && hasRoom(e.cmd.Dir) {
				continue
			}
			if asked = now; e.failedWrites(ctx) > known {
				if err := e.restart(ctx); err != nil && ctx.Err() != nil {
					return nil
				} else if err != nil {
					return err
				}
				known = e.failedWrites(ctx) // a start on a full disk has some, and harms no part
			}
		}
	}
}

// PID returns the child's process id. It is for the time before Run, which may start another.
func (e *Engine) PID() int { return e.cmd.Process.Pid }

func (e *Engine) stop() {
	e.stdin.Close()
	select {
	case <-e.exited:
	case <-time.After(stopTimeout):
		e.kill()
	}
}

func (e *Engine) kill() {
	_ = e.cmd.Process.Kill() // fails only if it has just exited
	<-e.exited
}

func (e *Engine) died() error {
	message := fmt.Sprintf("the embedded ClickHouse stopped (%v)", e.cmd.ProcessState)
	if log, err := os.ReadFile(e.log); err == nil && len(log) > 0 {
		first, _, _ := strings.Cut(strings.TrimSpace(string(log)), "\n")
		message += fmt.Sprintf(": %.300s; see %s", first, e.log)
	}
	return errors.New(message)
}
