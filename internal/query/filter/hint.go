package filter

import (
	"fmt"
	"unicode/utf8"

	"github.com/weirflow/weir/schemas"
)

// Hint is about a comparison that is valid, but may not mean what was intended.
type Hint struct {
	Message string `json:"message"`
	Start   int    `json:"start" doc:"The comparison's first character, from 0."`
	End     int    `json:"end" doc:"The one after its last."`
	Instead string `json:"instead" doc:"What could stand there."`
}

// Hints lists the filter's hints, in the order of its text.
func (f Filter) Hints() (hints []Hint) {
	f.rewrite(func(c comparison) comparison {
		if c.hint != nil {
			hints = append(hints, *c.hint)
		}
		return c
	})
	return hints
}

// hint looks at a comparison that starts with one token and ends with another, its value.
// Quotes say that the value is meant as it stands.
func (p *parser) hint(c comparison, negated bool, first, last token) *Hint {
	if c.operator != "=" || c.other != nil || last.kind != word {
		return nil
	}
	h := &Hint{Start: utf8.RuneCountInString(p.text[:first.start]), End: utf8.RuneCountInString(p.text[:last.end])}
	sign, has := "=", "has"
	if negated {
		sign, has = "!=", "not has"
	}
	switch name := c.column.Name; {
	case c.column.Kind == schemas.KindNumberList || c.column.Kind == schemas.KindTextList:
		list, value := "list", c.values[0].items[0]
		if name == pathColumn {
			list = "path"
		}
		h.Instead = fmt.Sprintf("%s %s %s", name, has, value)
		h.Message = fmt.Sprintf("%s %s %s is about the %s that is %[3]s alone. To look anywhere in a %[4]s, write %s.", name, sign, value, list, h.Instead)
	case takesAnyText(c.column) && sidedName.MatchString(last.text):
		nearest, distance := nearestColumn(last.text, p.columns)
		if distance > 2 || !canCompare(c.column, c.operator, nearest) {
			return nil
		}
		h.Instead = fmt.Sprintf("%s %s %s", name, sign, nearest.Name)
		h.Message = fmt.Sprintf("%.40q is no column, so it is taken as text. To compare two columns, write %s.", last.text, h.Instead)
	default:
		return nil
	}
	return h
}
