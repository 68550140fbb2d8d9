package schemas

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Kind is what a column's values are, to someone who filters or prints them.
type Kind uint8

// The kinds of column.
const (
	KindNumber     Kind = iota + 1 // an unsigned integer
	KindBool                       // true or false
	KindTime                       // a moment, in UTC
	KindText                       // any text
	KindEnum                       // one of Column.Values
	KindAddress                    // IPv6, with IPv4 mapped into it; :: is unknown
	KindPrefix                     // text such as 192.0.2.0/24
	KindMAC                        // text such as 00:00:5e:00:53:01
	KindNumberList                 // an array of unsigned integers
	KindTextList                   // an array of texts
)

// Column is one column of the flows table, and one key of a flow's JSON.
type Column struct {
	Name   string
	Group  string // its heading in the manual
	Doc    string
	Kind   Kind
	Type   string   // in ClickHouse
	Values []string // the names of a KindEnum, indexed by their stored numbers
	Rollup bool     // the rollups are grouped by it

	required    bool // it cannot be turned off
	replaceable bool // a custom column of the same name replaces it
	field       func(*Flow) any
}

// Field returns a pointer to the column's value in f, to be read only. For a
// custom column that is a *CustomValue.
func (c *Column) Field(f *Flow) any { return c.field(f) }

// Columns is a list of columns, in the order of the table.
type Columns []Column

// Find returns the column with that name, in any letter case, or nil.
func (cs Columns) Find(name string) *Column {
	for i := range cs {
		if strings.EqualFold(cs[i].Name, name) {
			return &cs[i]
		}
	}
	return nil
}

var customNamePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)

// reservedNames are taken by what the tables add to a flow's own columns.
var reservedNames = []string{"flows", "kafka_topic_id", "src_prefix_len", "dst_prefix_len", "ip_bytes_diff", "frame_bytes_diff"}

// reservedForLookups matches the names of the rollups' own columns, and words of filters and of SQL.
var reservedForLookups = regexp.MustCompile(`^(received|flows_\d+[mh]|f|and|or|not|in|has|like|between|true|false|null|inf|nan|all|distinct|select|from|case|interval)$`)

// FlowColumns returns the built-in columns, less those turned off, and then the
// custom ones. With neither argument it cannot fail.
func FlowColumns(custom []CustomColumn, disabled []string) (Columns, error) {
	all := slices.Clone(builtIn)
	for i, c := range custom {
		lookup := c.Kind == CustomLookup
		all = slices.DeleteFunc(all, func(b Column) bool { return b.replaceable && b.Name == c.Name && !lookup })
		switch {
		case !customNamePattern.MatchString(c.Name):
			return nil, fmt.Errorf("custom column %q: a name is lower-case letters, digits and underscores, and starts with a letter", c.Name)
		case all.Find(c.Name) != nil || slices.Contains(reservedNames, c.Name) || lookup && reservedForLookups.MatchString(c.Name):
			return nil, fmt.Errorf("custom column %q: that name is taken", c.Name)
		}
		column, err := c.column(i)
		if err != nil {
			return nil, err
		}
		all = append(all, column)
	}
	off := map[string]bool{}
	for _, name := range disabled {
		switch c := all.Find(name); {
		case c == nil:
			return nil, fmt.Errorf("column %q cannot be turned off: there is no such column", name)
		case c.required:
			return nil, fmt.Errorf("column %q cannot be turned off: sums and exactly-once delivery depend on it", name)
		default:
			off[c.Name] = true
		}
	}
	return slices.DeleteFunc(all, func(c Column) bool { return off[c.Name] }), nil
}

// trait is what a declaration says of a column beyond its field's Go type.
type trait uint8

const (
	rolledUp    trait = 1 << iota
	required          // see Column.required
	replaceable       // see Column.replaceable; for a name that a user may have given a custom column in an earlier release
	fewValues         // an address column that ClickHouse should keep as a dictionary
)

// declare makes a column whose kind and type follow from its field's Go type.
func declare(name string, traits trait, field func(*Flow) any, doc string) Column {
	c := Column{Name: name, Doc: doc, Rollup: traits&rolledUp != 0, required: traits&required != 0, replaceable: traits&replaceable != 0, field: field}
	switch v := field(&Flow{}).(type) {
	case *uint8:
		c.Kind, c.Type = KindNumber, "UInt8"
	case *uint16:
		c.Kind, c.Type = KindNumber, "UInt16"
	case *uint32, *int32:
		c.Kind, c.Type = KindNumber, "UInt32"
	case *uint64, *int64:
		c.Kind, c.Type = KindNumber, "UInt64"
	case *bool:
		c.Kind, c.Type = KindBool, "Bool"
	case *Timestamp:
		c.Kind, c.Type = KindTime, "DateTime64(3, 'UTC')"
	case *string:
		c.Kind, c.Type = KindText, "LowCardinality(String)"
	case *MAC:
		c.Kind, c.Type = KindMAC, "LowCardinality(String)"
	case *netip.Prefix:
		c.Kind, c.Type = KindPrefix, "String"
	case *netip.Addr:
		c.Kind, c.Type = KindAddress, "IPv6"
		if traits&fewValues != 0 {
			c.Type = "LowCardinality(IPv6)"
		}
	case *[]uint32:
		c.Kind, c.Type = KindNumberList, "Array(UInt32)"
	case *[]Community, *[]LargeCommunity:
		c.Kind, c.Type = KindTextList, "Array(LowCardinality(String))"
	case enum:
		c.Kind, c.Values = KindEnum, v.names()
		members := make([]string, len(c.Values))
		for i, name := range c.Values {
			members[i] = fmt.Sprintf("'%s' = %d", name, i)
		}
		c.Type = "Enum8(" + strings.Join(members, ", ") + ")"
	default:
		panic(fmt.Sprintf("column %s: no ClickHouse type for %T", name, v))
	}
	return c
}

func group(name string, columns ...Column) Columns {
	for i := range columns {
		columns[i].Group = name
	}
	return columns
}
