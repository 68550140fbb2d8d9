package collect

import (
	"math"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/pipelines/internal/sockets"
)

// growReceiveBuffer passes net.core.rmem_max where the process may, and asks
// for as much as that allows otherwise. It never shrinks a buffer, since a
// service manager may have been allowed more.
func growReceiveBuffer(socket *net.UDPConn, size int) error {
	return sockets.Control(socket, func(fd int) error {
		doubled, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		if err != nil || doubled/2 >= size || unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) == nil {
			return err
		}
		if allowed, err := allowedBuffer(); err != nil || allowed <= doubled {
			return err
		}
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size)
	})
}

// allowedBuffer returns the largest receive buffer that this process can ask
// for, doubled as the kernel reports it.
func allowedBuffer() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, math.MaxInt32/2); err != nil {
		return 0, err
	}
	return unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
}

// kernelDrops returns the socket's count of dropped datagrams, which wraps.
func kernelDrops(socket *net.UDPConn) (uint32, error) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	err := sockets.Control(socket, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
	return info[unix.SK_MEMINFO_DROPS], err
}
