package query

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

const (
	valuesOffered = 20
	valuesRead    = 200_000 // matching rows; completion must keep up with typing
)

var typedASNumber = regexp.MustCompile(`^(?i:as)(\d+)$`)

// namingColumns pairs a column with the one that has its values' names.
var namingColumns = map[string]string{"exporter": "exporter_name", "in_if": "in_if_name", "out_if": "out_if_name"}

// Values suggests values for c.Lookup that hold what was typed, the busiest
// first. An AS, port, exporter or interface is also found by its name. They come
// from the traffic shortly before a time or, if that has none, from the latest.
func (e *Engine) Values(ctx context.Context, c filter.Completion, at, now time.Time) ([]filter.Suggestion, error) {
	found, err := e.seenValues(ctx, c, at, now)
	if len(found) == 0 && err == nil && at.Before(now) {
		found, err = e.seenValues(ctx, c, now, now)
	}
	if len(found) == 0 && err == nil && nameTables[c.Lookup.Name] == portNames && c.Typed != "" {
		return e.namedPorts(ctx, c.Typed, now)
	}
	return found, err
}

func (e *Engine) seenValues(ctx context.Context, c filter.Completion, at, now time.Time) ([]filter.Suggestion, error) {
	recent, table := Period{max(0, at.Unix()-15*minute), at.Unix() + 1}, "flows"
	if c.Lookup.Rollup && c.Among.InRollups() && e.tenantScope().InRollups() {
		recent.From, table = max(0, at.Unix()-2*hour), "flows_1h"
	}
	j := e.begin(recent, now)
	value, column, typed := j.column(c.Lookup), c.Lookup.Name, strings.TrimSpace(c.Typed)
	if c.Lookup.Kind == schemas.KindNumberList || c.Lookup.Kind == schemas.KindTextList {
		value = "arrayJoin(" + value + ")"
	}
	if filter.HoldsASNumbers(c.Lookup) {
		typed, column = typedASNumber.ReplaceAllString(typed, "$1"), "dst_as"
	}
	typed = j.params.Add("String", typed)
	holds := func(text string) string { return "positionCaseInsensitiveUTF8(" + text + ", " + typed + ") > 0" }
	name, matches := "''", holds("Text")
	if naming := namingColumns[column]; naming != "" {
		name, matches = "CAST("+j.column(builtIn.Find(naming))+" AS String)", matches+" OR "+holds("Name")
	} else if names, ok := nameTables[column]; ok {
		matches = fmt.Sprintf("startsWith(Text, %s) OR Value IN (SELECT %s FROM %s WHERE %s)", typed, names.key, j.namesIn(names), holds(names.name))
	}
	text := "CAST(Value AS String)"
	if filter.Cuts(c.Lookup) { // its text is its last address, which need not hold what was typed
		matches = holds("CAST(" + j.column(e.Columns.Find(filter.StoredName(column))) + " AS String)")
	} else if c.Lookup.Kind == schemas.KindAddress {
		text = "replaceRegexpOne(" + text + ", '^::ffff:', '')" // or a name that starts with f would find every IPv4 address
	}
	sql := fmt.Sprintf(`SELECT Text, arrayStringConcat(arraySort(groupUniqArrayIf(3)(Name, Name != '')), ', ')
FROM (SELECT %s AS Value, %s AS Text, %s AS Name, bytes FROM %s WHERE %s AND %s AND (%s) LIMIT %d)
GROUP BY Text ORDER BY sum(bytes) DESC, Text LIMIT %d`,
		value, text, name, table, j.during(recent), j.selects(c.Among), matches, valuesRead, valuesOffered)
	var cells []namedCell
	var cell Cell
	err := j.lookUp(ctx, sql, func() {
		cells = append(cells, namedCell{column, &Cell{readable(c.Lookup, cell.Value), cell.Name}})
	}, &cell.Value, &cell.Name)
	if err != nil {
		return nil, err
	}
	if namingColumns[column] == "" {
		j.name(ctx, cells)
	}
	suggestions := make([]filter.Suggestion, len(cells))
	for i, cell := range cells {
		suggestions[i] = filter.Suggestion{Text: filter.Quote(cell.Value), Detail: cell.Name}
	}
	return suggestions, nil
}

// namedPorts suggests the ports whose names start with what was typed, whether or not they have traffic.
func (e *Engine) namedPorts(ctx context.Context, typed string, now time.Time) (found []filter.Suggestion, err error) {
	j := e.begin(Period{}, now)
	sql := fmt.Sprintf("SELECT toString(port), CAST(min(name) AS String) FROM port_names WHERE startsWith(name, %s) GROUP BY port ORDER BY port LIMIT %d",
		j.params.Add("String", strings.ToLower(typed)), valuesOffered)
	var s filter.Suggestion
	err = j.selectUnscoped(ctx, sql, scanner(func() { found = append(found, s) }, []any{&s.Text, &s.Detail}))
	return found, err
}
