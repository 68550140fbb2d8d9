package netlist

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// side is left off a column's name too, so that one file can serve both ends of a flow.
var side = regexp.MustCompile(`^(src|dst|in|out)_`)

// otherNames are what files call a column, by its name with no side.
var otherNames = map[string]column{
	"addr": slices.Concat(networkColumns[0], column{"address", "ip", "ipaddress"}), "prefix": networkColumns[0],
	"as": asnColumn, "proto": {"protocol"}, "if": {"ifindex"},
}

// headersOf lists the names that a column may have in a file. The first is for messages.
func headersOf(c config.LookupColumn) column {
	if c.Header != "" {
		return column{c.Header, fold(c.Header)}
	}
	bare := side.ReplaceAllString(c.Name, "")
	return append(column{c.Name, fold(c.Name), fold(bare)}, otherNames[bare]...)
}

// Lookup reads the nth lookup table of the settings from CSV or JSON, and returns how many
// rows it has. An error starts with the file's name and the line.
func Lookup(c *config.Enrich, n int, data []byte) (_ *enrich.Lookup, rows int, err error) {
	table, before := c.Lookups[n], c.ColumnsBefore(n)
	known, err := schemas.FlowColumns(before, nil)
	if err != nil {
		return nil, 0, err
	}
	var keys schemas.Columns
	r := &reader{name: table.File, needsAll: true}
	for i, c := range slices.Concat(table.Keys, table.Columns) {
		if r.columns = append(r.columns, headersOf(c)); i < len(table.Keys) {
			keys = append(keys, *known.Find(c.Name))
		}
	}
	var found []enrich.LookupRow
	r.visit = func(row []string) (err error) {
		row = slices.Clone(row)
		for i := 0; i < len(keys) && err == nil; i++ {
			row[i], err = keyValue(&keys[i], row[i])
		}
		found = append(found, enrich.LookupRow{Line: r.line, Keys: row[:len(keys)], Values: row[len(keys):]})
		return err
	}
	if err := r.read(data); err != nil {
		return nil, 0, err
	}
	lookup, err := enrich.NewLookup(keys, len(before), found)
	if err != nil {
		return nil, 0, fmt.Errorf("%s:%w", table.File, err)
	}
	return lookup, len(found), nil
}

func keyValue(c *schemas.Column, text string) (_ string, err error) {
	switch {
	case text == "":
		return "", fmt.Errorf("the %s is missing; write %s to match any", c.Name, enrich.AnyValue)
	case text == enrich.AnyValue:
		return text, nil
	case (c.Kind == schemas.KindNumber || c.Kind == schemas.KindNumberList) && !filter.HoldsASNumbers(c):
		if text, err = textparse.Digits(text); err != nil {
			return "", err
		}
	}
	return filter.Canonical(c, text)
}
