package forward

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// allowAnySource lets a socket take another host's address, if the process may.
// If not, binding tells whether it had to.
func allowAnySource(network, _ string, raw syscall.RawConn) error {
	level, option := unix.SOL_IP, unix.IP_TRANSPARENT
	if network == "udp6" {
		level, option = unix.SOL_IPV6, unix.IPV6_TRANSPARENT
	}
	return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), level, option, 1) })
}
