package migrate

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

// addColumns never drops or converts a column, so no setting can lose data. Those
// that are keys go at the end of the sorting key, which leaves the stored rows in
// order. ClickHouse allows that only in the statement that adds them.
func (m *migration) addColumns(ctx context.Context, v *server, name string, wanted []clickhouse.Column, keys []string) error {
	pairs, err := clickhouse.Values[[]string](ctx, v.Server, fmt.Sprintf("SELECT [name, type] FROM system.columns WHERE database = '%s' AND table = '%s'", m.Database(), name))
	if err != nil {
		return err
	}
	types := map[string]string{}
	for _, pair := range pairs {
		types[pair[0]] = pair[1]
	}
	var changes []string
	for i, c := range wanted {
		if typ, exists := types[c.Name]; !exists { // every table has its first
			changes = append(changes, fmt.Sprintf("ADD COLUMN IF NOT EXISTS %s AFTER `%s`", c, wanted[max(i-1, 0)].Name))
		} else if typ != c.Type {
			return fmt.Errorf("column %s of table %s is %s, and the settings need %s; drop the column, or give a custom column another name", c.Name, name, typ, c.Type)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if key := v.tables[name].Key; key != "" {
		stored := strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune("(), `", r) })
		if added := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return slices.Contains(stored, k) }); len(added) > 0 {
			changes = append(changes, "MODIFY ORDER BY ("+key+", `"+strings.Join(added, "`, `")+"`)")
		}
	}
	return v.Define(ctx, "ALTER TABLE "+m.Qualified(name)+" "+strings.Join(changes, ", "))
}

// ownProjection matches Weir's projections, of this format and of format 1, and none of the user's.
var ownProjection = regexp.MustCompile(`PROJECTION (weir_by_\w+|by_src_as|by_dst_as|by_exporter) `)

// updateIndexes adds the indexes and projections that a table lacks, and drops the
// projections that they replace. The server makes projections for the old rows in
// the background, and until then reads those rows themselves. Old rows get no index.
func (m *migration) updateIndexes(ctx context.Context, v *server, t *clickhouse.Table) error {
	created := v.tables[m.LocalName(t.Name)].Create
	var changes []string
	for _, old := range ownProjection.FindAllStringSubmatch(created, -1) {
		if !slices.ContainsFunc(t.Indexes, func(index string) bool { return strings.HasPrefix(index, old[0]) }) {
			changes = append(changes, "DROP PROJECTION IF EXISTS "+old[1])
		}
	}
	var adding []string
	for _, index := range t.Indexes {
		words := strings.SplitN(index, " ", 3)
		kind, name := words[0], words[1]
		if strings.Contains(created, kind+" "+name+" ") {
			continue
		}
		if adding = append(adding, fmt.Sprintf("ADD %s IF NOT EXISTS %s %s", kind, name, words[2])); kind == "PROJECTION" {
			adding = append(adding, "MATERIALIZE PROJECTION "+name)
		}
	}
	for _, list := range [][]string{changes, adding} {
		if len(list) > 0 {
			if err := v.Define(ctx, "ALTER TABLE "+m.Local(t.Name)+" "+strings.Join(list, ", ")); err != nil {
				return err
			}
		}
	}
	return nil
}
