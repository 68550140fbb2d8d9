//go:build !linux

package collect

import (
	"errors"
	"net"
)

// largestBuffer is what macOS grants by default. It refuses more, where Linux caps it.
const largestBuffer = 4 << 20

func growReceiveBuffer(socket *net.UDPConn, size int) error {
	return socket.SetReadBuffer(min(size, largestBuffer))
}

func kernelDrops(*net.UDPConn) (uint32, error) { return 0, errors.ErrUnsupported }
