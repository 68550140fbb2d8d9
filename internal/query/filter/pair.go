package filter

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// This file compares one column with another.

var sidedName = regexp.MustCompile(`(?i)^(src|dst|in|out|exporter)_`)

// sidedSpellings has the built-in columns that sidedName matches, without their underscores.
var sidedSpellings = func() map[string]bool {
	spellings := map[string]bool{}
	builtIn, _ := schemas.FlowColumns(nil, nil) // it cannot fail without arguments
	for _, c := range builtIn {
		spellings[plainName(c.Name)] = sidedName.MatchString(c.Name)
	}
	return spellings
}()

// looksLikeColumn reports whether a bare word, where a text could stand, is taken for a column if there
// is one. Other names stay text, so that adding a column "customer" changes no "in_if_connectivity = customer".
func looksLikeColumn(word string) bool {
	return sidedName.MatchString(word) || strings.HasPrefix(word, "`") || sidedSpellings[plainName(word)]
}

func takesAnyText(c *schemas.Column) bool { return c.Kind == schemas.KindText && choices(c) == nil }

// canCompare reports whether a column can stand after another and an operator.
func canCompare(left *schemas.Column, operator string, right *schemas.Column) bool {
	leftV4, leftV6, _ := cutLengths(left)
	rightV4, rightV6, _ := cutLengths(right)
	switch {
	case operator == "has":
		return left.Kind == schemas.KindNumberList && right.Kind == schemas.KindNumber
	case slices.Contains(wordOperators, operator) || left.Kind != right.Kind:
		return false
	}
	return slices.Equal(left.Values, right.Values) && leftV4 == rightV4 && leftV6 == rightV6
}

// otherColumn takes the next token if it names a column, and is not a value for the comparison.
func (p *parser) otherColumn(c comparison) (*schemas.Column, *Error) {
	t := p.next
	if t.kind != word {
		return nil, nil
	}
	if takesAnyText(c.column) || c.operator == "like" {
		if !looksLikeColumn(t.text) || slices.Contains(wordOperators, c.operator) {
			return nil, nil
		}
	} else if _, err := readValue(c.column, c.operator, t.text, p.zone); err == nil {
		return nil, nil
	}
	name := strings.Trim(t.text, "`")
	other, err := FindColumn(name, p.columns)
	switch {
	case err != nil && !takesAnyText(c.column) && looksLikeColumn(t.text):
		return nil, errorAt(p.text, t, "%v", err)
	case err != nil:
		return nil, nil
	case !canCompare(c.column, c.operator, other):
		return nil, errorAt(p.text, t, "%s cannot be compared with the column %s by %q; compare columns of one kind with a sign such as =, or quote a value", c.column.Name, other.Name, c.operator)
	}
	p.advance()
	return other, nil
}

func (c comparison) pairSQL() string {
	other := Expression(c.other, cmp.Or(c.otherOperand, Identifier(StoredName(c.other.Name))))
	if c.operator == "has" {
		return "has(" + c.name() + ", " + other + ")"
	}
	return c.name() + " " + c.operator + " " + other
}

// pairHolds compares two numbers, texts or addresses, each written as a filter would.
func (c comparison) pairHolds(left, right string) bool {
	if c.operator == "=" {
		return left == right
	}
	a, _ := strconv.ParseUint(left, 10, 64) // only numbers are ordered
	b, _ := strconv.ParseUint(right, 10, 64)
	return c.orders(a, b)
}

// orders reports whether two numbers stand as the comparison's <, <=, > or >= wants.
func (c comparison) orders(a, b uint64) bool {
	return a < b && c.operator[0] == '<' || a > b && c.operator[0] == '>' || a == b && len(c.operator) == 2
}

// offerOthers offers the columns that could be compared with one, once what is typed is unlikely to be a value.
func (c *Completion) offerOthers(left *schemas.Column, operator string, columns schemas.Columns) {
	if len(c.Typed) < len("src") || len(c.Suggestions) > 0 {
		return
	}
	_, suffix := splitName(left.Name)
	for _, column := range columns {
		others := append([]*schemas.Column{&column}, Derived(&column)...)
		if Cuts(left) {
			cut, err := derive(&column, suffix)
			if others = []*schemas.Column{cut}; err != nil {
				continue
			}
		}
		for _, other := range others {
			switch {
			case other.Name == left.Name || !canCompare(left, operator, other):
			case takesAnyText(left) && !looksLikeColumn(other.Name):
				c.offer("`"+other.Name+"`", other.Doc)
			default:
				c.offer(other.Name, other.Doc)
			}
		}
	}
}
