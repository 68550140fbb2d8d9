//go:build !linux

package forward

import "syscall"

func allowAnySource(string, string, syscall.RawConn) error { return nil }
