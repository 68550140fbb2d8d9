//go:build !linux

package chdb

import (
	"errors"
	"unsafe"
)

func surviveBadConnections(string, string, unsafe.Pointer) error { return errors.ErrUnsupported }
