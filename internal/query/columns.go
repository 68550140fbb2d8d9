package query

import (
	"slices"

	"github.com/weirflow/weir/schemas"
)

var builtIn, _ = schemas.FlowColumns(nil, nil) // it cannot fail without arguments

// columns returns built-in columns. One that is turned off is still in the tables, empty.
func columns(names ...string) []*schemas.Column {
	found := make([]*schemas.Column, len(names))
	for i, name := range names {
		found[i] = builtIn.Find(name)
	}
	return found
}

// AppendColumns adds the columns that a list lacks.
func AppendColumns(list []*schemas.Column, more ...*schemas.Column) []*schemas.Column {
	for _, c := range more {
		if !slices.Contains(columnNames(list), c.Name) {
			list = append(list, c)
		}
	}
	return list
}

func columnNames(columns []*schemas.Column) []string {
	var names []string
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// CanGroup reports whether traffic can be grouped by a column.
func CanGroup(c *schemas.Column) bool { return c.Kind != schemas.KindTime }
