package batch

import (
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
