package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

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
