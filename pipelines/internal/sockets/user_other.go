//go:build !linux

package sockets

import (
	"errors"
	"net"
)

func checkUser(*net.UnixConn) error { return errors.ErrUnsupported }
