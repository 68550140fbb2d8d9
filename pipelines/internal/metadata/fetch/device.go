// Package fetch asks other systems what they know: routers over SNMP and gNMI,
// and lists of networks over HTTP.
package fetch

import (
	"fmt"
	"strings"
)

const (
	maxInterfaces = 200_000
	maxText       = 1024 // bytes; SNMP allows 255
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

var errTooManyInterfaces = fmt.Errorf("it lists more than %d interfaces", maxInterfaces)

// clean bounds a router's text, and drops the zero bytes that some pad it with.
func clean(text string) string {
	return strings.ToValidUTF8(strings.TrimRight(text[:min(len(text), maxText)], "\x00"), "\uFFFD")
}
