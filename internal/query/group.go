package query

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Cell is a column's value.
type Cell struct {
	Value string `json:"value" doc:"As a filter takes it. Empty if unknown."`
	Name  string `json:"name,omitempty" doc:"The name of an AS, protocol, port or exporter, or the names of TCP flags."`
}

// Group is the traffic that has the same values in some columns.
type Group struct {
	Key    []Cell `json:"key" doc:"One value for each column grouped by. Empty for the rest, and for a total."`
	Other  bool   `json:"other" doc:"True for the rest: all groups below the top ones, as one."`
	Filter string `json:"filter" doc:"A filter that selects this group."`
}

// CanGroup reports whether traffic can be grouped by a column.
func CanGroup(c *schemas.Column) bool { return c.Kind != schemas.KindTime }

// asText returns SQL that writes a value of the column for readable.
func asText(c *schemas.Column, value string) string {
	if c.Kind == schemas.KindNumberList || c.Kind == schemas.KindTextList {
		return "arrayStringConcat(" + value + ", ' ')"
	}
	return "CAST(" + value + " AS String)"
}

// readable turns what asText wrote into what people type.
func readable(c *schemas.Column, text string) string {
	if c.Kind != schemas.KindAddress {
		return text
	}
	if text = address(text); text != "" && filter.Cuts(c) {
		return filter.Network(c, netip.MustParseAddr(text)).String() // address has checked it
	}
	return text
}

// address unmaps an address that ClickHouse wrote. The unknown one is empty.
func address(text string) string {
	addr, err := netip.ParseAddr(text)
	if err != nil || addr == netip.IPv6Unspecified() {
		return ""
	}
	return addr.Unmap().String()
}

func newGroup(by []*schemas.Column, key []string) Group {
	var g Group
	var terms []string
	for i, c := range by {
		value := readable(c, key[i])
		g.Key, terms = append(g.Key, Cell{Value: value}), append(terms, equals(c, value))
	}
	g.Filter = strings.Join(terms, " and ")
	return g
}

// equals writes the filter that a column has a value.
func equals(c *schemas.Column, value string) string {
	switch {
	case filter.Cuts(c):
		return filter.StoredName(c.Name) + " in " + filter.Quote(value)
	case c.Kind == schemas.KindNumberList || c.Kind == schemas.KindTextList:
		return c.Name + ` = "` + value + `"` // the quotes say that the whole list is meant
	}
	return c.Name + " = " + filter.Quote(value)
}

// namedCell is a cell that may get a name.
type namedCell struct {
	column string
	*Cell
}

func (g Group) cells(by []*schemas.Column) []namedCell {
	cells := make([]namedCell, len(g.Key))
	for i := range g.Key {
		cells[i] = namedCell{by[i].Name, &g.Key[i]}
	}
	return cells
}

// nameTable is a table that gives values their names.
type nameTable struct{ table, key, keyType, name string }

var (
	asNames    = nameTable{"as_names", "asn", "UInt32", "name"}
	portNames  = nameTable{"port_names", "port", "UInt16", "name"}
	nameTables = map[string]nameTable{
		"src_as": asNames, "dst_as": asNames, "dst_peer_as": asNames,
		"src_port": portNames, "dst_port": portNames,
		"proto":    {"protocol_names", "proto", "UInt8", "name"},
		"exporter": {"flows_1h", "exporter", "IPv6", "exporter_name"},
	}
)

func isPathPlace(column string) bool { return strings.HasPrefix(column, "dst_as_path[") }

// namesOf returns the table that names a column's values, if there is one.
func namesOf(column string) (nameTable, bool) {
	if isPathPlace(column) {
		return asNames, true
	}
	table, ok := nameTables[column]
	return table, ok
}

// name gives names to the cells whose values have one. Figures are of use
// without names, so a failure is only a note.
func (j *job) name(ctx context.Context, cells []namedCell) {
	wanted := map[nameTable]map[string][]*Cell{}
	for _, c := range cells {
		if c.column == "tcp_flags" {
			bits, _ := strconv.ParseUint(c.Value, 10, 16) // ClickHouse wrote it
			c.Name = filter.FlagsText(bits)
		}
		d, ok := namesOf(c.column)
		if !ok || c.Value == "" || j.tenant != nil && c.column == "exporter" { // a router can be named after its customer
			continue
		}
		if d == asNames && c.Value == "0" {
			if c.Name = "unknown"; isPathPlace(c.column) {
				c.Name = "none"
			}
			continue
		}
		if wanted[d] == nil {
			wanted[d] = map[string][]*Cell{}
		}
		wanted[d][c.Value] = append(wanted[d][c.Value], c.Cell)
	}
	for d, byValue := range wanted {
		pick, where := "min("+d.name+")", ""
		if d.table == "flows_1h" {
			pick, where = "argMax("+d.name+", time)", " AND "+j.during(Period{floor(j.From.Unix(), hour), j.To.Unix()})
		}
		sql := fmt.Sprintf("SELECT CAST(%s AS String), CAST(%s AS String) FROM %s WHERE %[1]s IN %[4]s%[5]s GROUP BY %[1]s",
			d.key, pick, j.namesIn(d), j.params.List(d.keyType, slices.Collect(maps.Keys(byValue))), where)
		var value, name string
		err := j.selectUnscoped(ctx, sql, scanner(func() {
			if d.keyType == "IPv6" {
				value = address(value)
			}
			for _, cell := range byValue[value] {
				cell.Name = name
			}
		}, []any{&value, &name}))
		if err != nil && j.tenant != nil {
			j.note("Some names are missing.")
		} else if err != nil {
			j.note("Some names are missing: %v", err)
		}
	}
}
