//go:build !linux

package engine

import (
	"errors"
	"unsafe"
)

func surviveBadConnections(string, string, unsafe.Pointer) error { return errors.ErrUnsupported }
