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
	valuesRead    = 200_000 // rows; completion must keep up with typing
)

var typedASNumber = regexp.MustCompile(`^(?i:as)(\d+)$`)

// Values suggests recent values of a column that hold what was typed, the
// busiest first. An AS is also found by its name.
func (e *Engine) Values(ctx context.Context, c *schemas.Column, typed string, now time.Time) ([]filter.Suggestion, error) {
	recent, table := Period{now.Unix() - 15*minute, now.Unix() + 1}, "flows"
	if c.Rollup {
		recent.From, table = now.Unix()-2*hour, "flows_1h"
	}
	j := e.begin(recent, now)
	value, column := filter.Identifier(c.Name), c.Name
	if c.Kind == schemas.KindNumberList || c.Kind == schemas.KindTextList {
		value = "arrayJoin(" + value + ")"
	}
	matches := "positionCaseInsensitiveUTF8(Text, %[1]s) > 0"
	if filter.HoldsASNumbers(c) {
		typed, column = typedASNumber.ReplaceAllString(typed, "$1"), "dst_as"
		matches = "startsWith(Text, %[1]s) OR Value IN (SELECT asn FROM as_names WHERE positionCaseInsensitiveUTF8(name, %[1]s) > 0)"
	}
	sql := fmt.Sprintf(`SELECT CAST(Value AS String) AS Text FROM (SELECT %s AS Value, bytes FROM %s WHERE %s LIMIT %d)
GROUP BY Value HAVING %s ORDER BY sum(bytes) DESC, Value LIMIT %d`,
		value, table, j.during(recent), valuesRead, fmt.Sprintf(matches, j.params.Add("String", strings.TrimSpace(typed))), valuesOffered)
	var cells []namedCell
	var text string
	if err := j.lookUp(ctx, sql, func() { cells = append(cells, namedCell{column, &Cell{Value: readable(c, text)}}) }, &text); err != nil {
		return nil, err
	}
	j.name(ctx, cells)
	suggestions := make([]filter.Suggestion, len(cells))
	for i, cell := range cells {
		suggestions[i] = filter.Suggestion{Text: filter.Quote(cell.Value), Detail: cell.Name}
	}
	return suggestions, nil
}
