package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weirflow/weir/schemas"
)

const maxLookupKeys, maxLookupColumns = 8, 64

// Lookup is a table that gives flows new columns.
type Lookup struct {
	File    string         `koanf:"file" doc:"A CSV or JSON file. It is read again when it changes."`
	Keys    []LookupColumn `koanf:"keys" doc:"The columns of a flow that choose a row. An address matches by its longest prefix. Write column=header if the file's header has another name."`
	Columns []LookupColumn `koanf:"columns" doc:"The new columns, which hold text. Write column=header if the file's header has another name."`
	Rollup  bool           `koanf:"rollup" doc:"Keep the new columns in the rollups too, so that long ranges can be grouped and filtered by them."`
}

// LookupColumn is a column of the flows table, and what a lookup table's file calls it, if that differs.
type LookupColumn struct{ Name, Header string }

// UnmarshalText reads column or column=header.
func (c *LookupColumn) UnmarshalText(text []byte) error {
	name, header, _ := strings.Cut(string(text), "=")
	*c = LookupColumn{strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(header)}
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (c LookupColumn) MarshalText() ([]byte, error) {
	return []byte(strings.TrimSuffix(c.Name+"="+c.Header, "=")), nil
}

// ColumnsBefore returns the custom columns that a flow has when it comes to the nth lookup table.
func (e *Enrich) ColumnsBefore(n int) []schemas.CustomColumn {
	columns := e.FieldColumns()
	for _, l := range e.Lookups[:n] {
		for _, c := range l.Columns {
			columns = append(columns, schemas.CustomColumn{Name: c.Name, Kind: schemas.CustomLookup, Rollup: l.Rollup})
		}
	}
	return columns
}

func (e *Enrich) validateLookups() error {
	total := 0
	for i, l := range e.Lookups {
		key := fmt.Sprintf("enrich.lookups[%d]", i)
		if total += len(l.Columns); total > maxLookupColumns {
			return require(false, key+".columns", "the tables add more than the limit of %d columns", maxLookupColumns)
		}
		known, _ := schemas.FlowColumns(e.ColumnsBefore(i), nil) // the last round checked them
		_, taken := schemas.FlowColumns(e.ColumnsBefore(i+1), nil)
		seen := map[string]bool{}
		err := errors.Join(
			require(l.File != "", key, "give the table's file"),
			require(len(l.Keys) > 0 && len(l.Keys) <= maxLookupKeys, key, "give from 1 to %d keys, such as [proto, dst_port]", maxLookupKeys),
			require(len(l.Columns) > 0, key, "give the columns that it adds"),
			require(taken == nil, key+".columns", "%v; to read a header into a column of another name, write column=header", taken),
			each(key+".keys", l.Keys, func(k *LookupColumn, key string) error {
				c, repeated := known.Find(k.Name), seen[k.Name]
				if seen[k.Name] = true; c == nil {
					return require(false, key, "flows have no column %q; if that is the file's header, write column=header, such as dst_addr=prefix", k.Name)
				}
				return errors.Join(
					require(c.Kind != schemas.KindTime && c.Group != "kafka", key, "%s cannot be a key, since its values do not recur", k.Name),
					require(!repeated, key, "%s is used twice", k.Name),
				)
			}),
		)
		if err != nil {
			return err
		}
	}
	return nil
}
