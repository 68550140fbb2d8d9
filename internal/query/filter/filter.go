// Package filter is the language in which the console and `weir top` select
// flows. It compiles to a ClickHouse condition in which every value is a
// parameter, and every name comes from the declared columns.
//
//	filter     = term { "or" term }
//	term       = factor { "and" factor }
//	factor     = "not" factor | "(" filter ")" | comparison
//	comparison = column ( sign ( value | column ) | [ "not" ] ( word values | "has" column ) )
//	sign       = "=" | "!=" | "<" | "<=" | ">" | ">="
//	word       = "in" | "has" | "like"
//	values     = value | "(" value { "," value } ")"
package filter

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirflow/weir/schemas"
)

// The limits of a filter.
const (
	MaxLength = 16384 // bytes
	MaxDepth  = 32    // nested parentheses and "not"
)

// Filter is a parsed filter. The zero Filter matches every flow.
type Filter struct {
	root node
}

// Parse reads a filter on the given columns. Blank text matches every flow.
// Its error is an *Error.
func Parse(text string, columns schemas.Columns) (Filter, error) {
	return ParseIn(text, columns, time.UTC)
}

// ParseIn is Parse for a person in another time zone.
func ParseIn(text string, columns schemas.Columns, zone *time.Location) (Filter, error) {
	if len(text) > MaxLength {
		return Filter{}, &Error{Message: fmt.Sprintf("the filter has %d bytes, and the limit is %d", len(text), MaxLength)}
	}
	p := newParser(text, columns)
	p.zone = zone
	root, err := p.parse()
	if err != nil {
		return Filter{}, err
	}
	return Filter{root}, nil
}

// ParseScope is Parse for a filter that confines someone, and so must not be blank.
func ParseScope(text string, columns schemas.Columns) (Filter, error) {
	f, err := Parse(text, columns)
	if err == nil && f.root == nil {
		err = &Error{Message: "it is empty, and would show all traffic; give one such as: src_net_tenant = acme or dst_net_tenant = acme"}
	}
	return f, err
}

// SQL returns the filter as a condition that can stand beside AND, and adds its
// values to params.
func (f Filter) SQL(params *Params) string {
	if f.root == nil {
		return "true"
	}
	return f.root.sql(params)
}

// SQLOver is like SQL, with an expression in place of each stored column but the prefixes.
func (f Filter) SQLOver(params *Params, operand func(*schemas.Column) string) string {
	return f.rewrite(func(c comparison) comparison {
		if c.operand = operand(stored(c.column)); c.other != nil {
			c.otherOperand = operand(stored(c.other))
		}
		return c
	}).SQL(params)
}

// Columns returns the names of the table's columns that SQL reads, with repeats.
func (f Filter) Columns() []string {
	var names []string
	f.rewrite(func(c comparison) comparison {
		names = append(names, c.reads()...)
		return c
	})
	return names
}

// InRollups reports whether the rollups have every column that the filter reads.
func (f Filter) InRollups() bool {
	return !slices.ContainsFunc(f.compared(), func(c *schemas.Column) bool { return !c.Rollup })
}

func (f Filter) compared() (columns []*schemas.Column) {
	f.rewrite(func(c comparison) comparison {
		columns = append(columns, c.compared()...)
		return c
	})
	return columns
}

// Fixes reports whether the filter allows a column just one value, whatever else it says.
func (f Filter) Fixes(column string) bool {
	switch n := f.root.(type) {
	case junction:
		return n.keyword == "AND" && slices.ContainsFunc(n.operands, func(o node) bool { return Filter{o}.Fixes(column) })
	case comparison:
		return n.column.Name == column && (n.operator == "=" || n.operator == "in") && len(n.values) == 1 &&
			(n.column.Kind != schemas.KindAddress || n.values[0].prefix.IsSingleIP())
	}
	return false
}

// Possible is like SQL, for rows that have only some columns. Its condition holds
// unless those columns alone rule a flow out.
func (f Filter) Possible(params *Params, has func(*schemas.Column) bool) string {
	return "ifNull(" + f.decidedBy(has).SQL(params) + ", true)"
}

// Certain is like Possible, but its condition holds only if those columns alone let a flow in.
func (f Filter) Certain(params *Params, has func(*schemas.Column) bool) string {
	if !slices.ContainsFunc(f.compared(), has) && f.root != nil {
		return "false"
	}
	return "ifNull(" + f.decidedBy(has).SQL(params) + ", false)"
}

func (f Filter) decidedBy(has func(*schemas.Column) bool) Filter {
	return f.rewrite(func(c comparison) comparison {
		c.undecided = slices.ContainsFunc(c.compared(), func(column *schemas.Column) bool { return !has(column) })
		return c
	})
}

// Reverse returns the filter for the same traffic going the other way.
func (f Filter) Reverse(columns schemas.Columns) Filter {
	return f.rewrite(func(c comparison) comparison {
		if c.column = Opposite(c.column, columns); c.other != nil {
			c.other = Opposite(c.other, columns)
		}
		return c
	})
}

func (f Filter) rewrite(change func(comparison) comparison) Filter {
	if f.root == nil {
		return f
	}
	return Filter{f.root.rewrite(change)}
}

// Opposite returns the column that holds for a reply what c holds for the
// request: dst_as for src_as, out_if for in_if. A column without one is its own.
func Opposite(c *schemas.Column, columns schemas.Columns) *schemas.Column {
	name, suffix := splitName(c.Name)
	side, rest, _ := strings.Cut(name, "_")
	other := map[string]string{"src": "dst", "dst": "src", "in": "out", "out": "in"}[side]
	found := columns.Find(other + "_" + rest)
	if found != nil && suffix != "" {
		found, _ = derive(found, suffix) // nil if it is of another kind
	}
	if found != nil && found.Type == c.Type {
		return found
	}
	return c
}

// Error is a mistake in a filter.
type Error struct {
	Message    string
	Start, End int // its place, in characters from 0; End is past the last
	text       string
}

func errorAt(text string, t token, format string, args ...any) *Error {
	return &Error{
		Message: fmt.Sprintf(format, args...),
		Start:   utf8.RuneCountInString(text[:t.start]),
		End:     utf8.RuneCountInString(text[:t.end]),
		text:    text,
	}
}

// Error gives the message, then the filter with the place marked below it.
func (e *Error) Error() string {
	if e.text == "" {
		return e.Message
	}
	const margin = 36
	text := []rune(e.text)
	from, to := max(0, e.Start-margin), min(len(text), e.Start+2*margin)
	excerpt := strings.Map(printable, string(text[from:to]))
	carets := strings.Repeat(" ", e.Start-from) + strings.Repeat("^", max(1, min(e.End, to)-e.Start))
	return fmt.Sprintf("%s\n  %s\n  %s", e.Message, excerpt, carets)
}
