package filter

import (
	"time"

	"github.com/weirflow/weir/schemas"
)

// Canonical checks a number, an enumeration's value, an Ethernet address or one item of a list, written
// as in a filter, and returns it as a flow's JSON has it. Addresses and prefixes are returned as they are.
func Canonical(c *schemas.Column, text string) (string, error) {
	switch c.Kind {
	case schemas.KindAddress, schemas.KindPrefix:
		return text, nil
	case schemas.KindNumberList:
		return readNumber(c, text)
	case schemas.KindTextList:
		return readCommunity(c, text)
	}
	v, err := readValue(c, "=", text, time.UTC)
	return v.text, err
}
