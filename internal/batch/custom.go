package batch

import (
	"encoding/binary"
	"net/netip"
	"strings"

	"github.com/weirflow/weir/schemas"
)

func newCustom(c schemas.Column) encoder {
	if strings.HasPrefix(c.Type, "LowCardinality") {
		return &lookedUp{column: c}
	}
	return &custom{column: c}
}

// lookedUp is a column that a lookup table fills.
type lookedUp struct {
	column schemas.Column
	coded  coded
}

func (c *lookedUp) add(flows []schemas.Flow) {
	out := extendColumn(&c.coded.keys, len(flows))
	for i := range flows {
		v, _ := c.column.Field(&flows[i]).(*schemas.CustomValue)
		var known bool
		if out[i], known = c.coded.texts[string(v.Bytes)]; !known { // indexing copies no bytes, as a call would
			out[i] = c.coded.textKey(string(v.Bytes))
		}
	}
}

func (c *lookedUp) appendTo(b []Column) []Column {
	return c.coded.appendTo(b, c.column.Name, c.column.Type)
}

func (c *lookedUp) reset() { c.coded.reset() }

// custom is a column from the settings.
type custom struct {
	column schemas.Column
	data   []byte
}

func (c *custom) add(flows []schemas.Flow) {
	for i := range flows {
		v, _ := c.column.Field(&flows[i]).(*schemas.CustomValue)
		switch c.column.Kind {
		case schemas.KindText:
			c.data = appendString(c.data, v.Bytes)
		case schemas.KindAddress:
			addr, _ := netip.AddrFromSlice(v.Bytes)
			wide := addr.As16()
			c.data = append(c.data, wide[:]...)
		default:
			c.data = binary.LittleEndian.AppendUint64(c.data, v.Number)
		}
	}
}

func (c *custom) appendTo(b []Column) []Column {
	return appendFixed(b, c.column.Name, c.column.Type, c.data)
}

func (c *custom) reset() { c.data = c.data[:0] }
