// Package device holds what a router says of itself, over SNMP or gNMI.
package device

import (
	"fmt"
	"strings"
)

const (
	// MaxInterfaces bounds what is taken from one router.
	MaxInterfaces = 200_000
	// MaxCounted bounds those of them whose counters are polled.
	MaxCounted = 10_000
	maxText    = 1024 // bytes; SNMP allows 255
)

// Device is what a router says of itself. Its JSON is stored in Kafka.
type Device struct {
	Name       string               `json:"name"`
	Interfaces map[uint32]Interface `json:"interfaces"` // by ifIndex
}

// Interface is one of a Device's interfaces.
type Interface struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	Speed       uint32 `json:"speed,omitempty"` // in Mbit/s
}

// ErrTooManyInterfaces refuses a router that is past MaxInterfaces.
var ErrTooManyInterfaces = fmt.Errorf("it lists more than %d interfaces", MaxInterfaces)

// ErrTooManyCounted comes with the first MaxCounted readings of a router that has more.
var ErrTooManyCounted = fmt.Errorf("it has more than %d interfaces, and the rest are left out", MaxCounted)

// Clean bounds a router's text, and drops the zero bytes that some pad it with.
func Clean(text string) string {
	return strings.ToValidUTF8(strings.TrimRight(text[:min(len(text), maxText)], "\x00"), "\uFFFD")
}
