package sockets

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// checkUser refuses a peer that runs as another user, since anyone can reach an abstract address.
func checkUser(conn *net.UnixConn) error {
	return Control(conn, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && int(peer.Uid) != os.Geteuid() {
			return fmt.Errorf("process %d runs as user %d, and this one as %d", peer.Pid, peer.Uid, os.Geteuid())
		}
		return err
	})
}
