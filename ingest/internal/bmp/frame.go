// Package bmp frames and parses the BGP Monitoring Protocol: RFC 7854, 8671
// and 9069, and the route monitoring of the version 4 draft.
package bmp

import (
	"encoding/binary"
	"fmt"
)

// MaxMessage is eight times the longest BGP message (RFC 8654).
const MaxMessage = 512 << 10

const commonHeaderLen = 6 // version(1) length(4) type(1)

// Split returns the length of the first message in b, or 0 if it is not whole.
func Split(b []byte) (int, error) {
	if len(b) > 0 && b[0] != 3 && b[0] != 4 {
		return 0, fmt.Errorf("not BMP version 3 or 4: a message starts with byte %d", b[0])
	}
	if len(b) < commonHeaderLen {
		return 0, nil
	}
	switch n := binary.BigEndian.Uint32(b[1:]); {
	case n < commonHeaderLen:
		return 0, fmt.Errorf("a BMP message claims %d bytes, less than its own header", n)
	case n > MaxMessage:
		return 0, fmt.Errorf("a BMP message claims %d bytes, and the limit is %d", n, MaxMessage)
	case int(n) <= len(b):
		return int(n), nil
	}
	return 0, nil
}
