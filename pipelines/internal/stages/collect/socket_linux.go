package collect

import (
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// setReceiveBuffer passes net.core.rmem_max where the process may, and asks
// for as much as that allows otherwise.
func setReceiveBuffer(socket *net.UDPConn, size int) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	if withSocket(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) }) == nil {
		return nil
	}
	return socket.SetReadBuffer(size)
}

// kernelDrops returns the socket's count of dropped datagrams, which wraps.
func kernelDrops(socket *net.UDPConn) (uint32, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	err = withSocket(raw, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
	return info[unix.SK_MEMINFO_DROPS], err
}
