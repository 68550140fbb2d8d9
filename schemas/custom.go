package schemas

import "fmt"

// CustomColumn maps a NetFlow or IPFIX field, or a lookup table's value, to a column of its own.
type CustomColumn struct {
	Name       string
	Enterprise uint32 // 0 for IANA and NetFlow v9 fields
	Field      uint16
	Kind       CustomKind
	Rollup     bool // the rollups are grouped by it; only for CustomLookup
}

// CustomKind says how a custom column's field is read and stored.
type CustomKind string

// The kinds of custom column.
const (
	CustomNumber  CustomKind = "number"  // an unsigned integer of 1 to 8 bytes
	CustomText    CustomKind = "text"    // a string, without trailing zero bytes
	CustomAddress CustomKind = "address" // 4 or 16 bytes
	CustomLookup  CustomKind = "lookup"  // text from a lookup table, and from no field
)

// CustomValue is a custom column's value: Number for CustomNumber, and the
// field's bytes for the other kinds.
type CustomValue struct {
	Number uint64
	Bytes  []byte
}

// column describes the custom column whose values are at Flow.Custom[i].
func (c CustomColumn) column(i int) (Column, error) {
	column := Column{
		Name:  c.Name,
		Group: "custom",
		Doc:   fmt.Sprintf("Field %d of enterprise %d.", c.Field, c.Enterprise),
		field: func(f *Flow) any {
			if i < len(f.Custom) {
				return &f.Custom[i]
			}
			return &noCustomValue
		},
	}
	switch c.Kind {
	case CustomNumber:
		column.Kind, column.Type = KindNumber, "UInt64"
	case CustomText:
		column.Kind, column.Type = KindText, "String"
	case CustomAddress:
		column.Kind, column.Type = KindAddress, "IPv6"
	case CustomLookup:
		column.Kind, column.Type, column.Rollup, column.Doc = KindText, "LowCardinality(String)", c.Rollup, "From a lookup table."
	default:
		return column, fmt.Errorf("custom column %q: kind %q is not number, text or address", c.Name, c.Kind)
	}
	return column, nil
}
