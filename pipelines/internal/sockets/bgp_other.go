//go:build !linux

package sockets

import (
	"errors"
	"net/netip"
)

// SetMaxTTL does nothing here.
func SetMaxTTL(int) {}

// SetMD5Key fails here.
func SetMD5Key(int, netip.Prefix, string) error { return errors.New("TCP MD5 needs Linux") }
