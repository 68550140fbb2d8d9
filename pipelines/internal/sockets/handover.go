package sockets

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// A handover passes the sockets themselves, so no datagram falls between the two
// processes and they never split the traffic. It runs over a Unix socket that is
// named after the identity, in messages of one byte:
//
//	old: msgSocket with a descriptor, for each socket, then msgEnd
//	new: msgTakeOver, once it knows that it can work; if it hangs up, the old one goes on
//	old: msgReleased when it reads no more, and hangs up when it has stored what it read
//
// Releases speak this to each other, so it must not change.
const (
	msgSocket   = 'S'
	msgEnd      = 'E'
	msgTakeOver = 'T'
	msgReleased = 'R'
)

const (
	answerTimeout   = 5 * time.Second
	takeOverTimeout = 2 * time.Minute  // for a successor to reach its servers
	finishTimeout   = 25 * time.Second // for a predecessor to store what it holds
)

// meetingPoint is an abstract address: it needs no folder, vanishes with its
// process, and belongs to the network namespace, as ports do.
func (s *Set) meetingPoint() *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("@weir/%x", sha256.Sum256([]byte(s.identity)))}
}

// askPredecessor inherits the sockets of the process that this one replaces, if there is one.
func (s *Set) askPredecessor(ctx context.Context) bool {
	if s.predecessor != nil {
		return false
	}
	at := s.meetingPoint()
	dialled, err := new(net.Dialer).DialContext(ctx, at.Net, at.Name)
	if err != nil {
		return false
	}
	conn := dialled.(*net.UnixConn)
	if err = checkUser(conn); err == nil {
		err = s.receive(conn)
	}
	if err != nil {
		s.log.Warn("cannot get the sockets of the running process", "error", err)
		conn.Close()
		return false
	}
	s.predecessor = conn
	return true
}

func (s *Set) receive(conn *net.UnixConn) error {
	_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	for kind, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4)); ; {
		_, size, _, _, err := conn.ReadMsgUnix(kind, control)
		if err != nil || kind[0] == msgEnd {
			return err
		}
		messages, err := unix.ParseSocketControlMessage(control[:size])
		if err != nil || len(messages) != 1 {
			return errors.Join(errors.New("a message holds no socket"), err)
		}
		fds, err := unix.ParseUnixRights(&messages[0])
		if err != nil {
			return err
		}
		for _, fd := range fds {
			s.inherit(os.NewFile(uintptr(fd), "predecessor"))
		}
	}
}

// TakeOver tells the predecessor, if there is one, to stop, and returns when it
// reads no more. Finished then waits until it has stored what it had read.
func (s *Set) TakeOver() (finished func(context.Context)) {
	s.mu.Lock()
	conn := s.predecessor
	s.mu.Unlock()
	if conn == nil {
		return func(context.Context) {}
	}
	// An error means that it has gone or hangs. Either way the sockets are ours.
	_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	_, _ = conn.Write([]byte{msgTakeOver})
	_, _ = conn.Read(make([]byte, 1))
	s.log.Info("took the sockets over from the running process, which now stops")
	return func(ctx context.Context) {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		_ = conn.SetDeadline(time.Now().Add(finishTimeout))
		_, _ = io.Copy(io.Discard, conn)
	}
}

// Offer lets a process of the same identity and user replace this one.
type Offer struct {
	set       *Set
	listener  *net.UnixListener
	successor *net.UnixConn
}

// Offer starts to listen for a successor. It works only on Linux.
func (s *Set) Offer() (*Offer, error) {
	at := s.meetingPoint()
	listener, err := net.ListenUnix(at.Net, at)
	if err != nil {
		return nil, err
	}
	return &Offer{set: s, listener: listener}, nil
}

// Wait reports whether a successor has taken over before ctx ended. The caller
// must then stop reading, call Release, store what it holds, and call Close.
func (o *Offer) Wait(ctx context.Context) bool {
	defer o.listener.Close() // the successor wants its name
	defer context.AfterFunc(ctx, func() { o.listener.Close() })()
	for ctx.Err() == nil {
		conn, err := o.listener.AcceptUnix()
		if err != nil { // such as no file descriptor left
			retry.Sleep(ctx, time.Second)
			continue
		}
		if err = o.serve(ctx, conn); err == nil {
			o.successor = conn
			return true
		}
		conn.Close()
		if ctx.Err() == nil {
			o.set.log.Warn("a new process asked for the sockets but did not take over; this one goes on", "error", err)
		}
	}
	return false
}

func (o *Offer) serve(ctx context.Context, conn *net.UnixConn) error {
	if err := checkUser(conn); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(takeOverTimeout))
	o.set.mu.Lock()
	all := slices.Clone(o.set.inUse)
	o.set.mu.Unlock()
	for _, one := range all {
		err := Control(one, func(fd int) error {
			_, _, err := conn.WriteMsgUnix([]byte{msgSocket}, unix.UnixRights(fd), nil)
			return err
		})
		if err != nil {
			return err
		}
	}
	if _, err := conn.Write([]byte{msgEnd}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1)) // msgTakeOver
	return err
}

// Release tells the successor, if there is one, to start reading.
func (o *Offer) Release() {
	if o.successor != nil {
		_, _ = o.successor.Write([]byte{msgReleased}) // without it, the successor only waits a little
	}
}

// Close tells the successor, if there is one, that this process has stored all that it read.
func (o *Offer) Close() {
	if o.successor != nil {
		o.successor.Close()
	}
}
