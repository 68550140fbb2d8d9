package filter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/weirflow/weir/schemas"
)

// parser reads a filter by recursive descent.
type parser struct {
	text    string
	columns schemas.Columns
	zone    *time.Location // of times that name no offset
	next    token
	depth   int

	// What could have stood at the end of the text, once the parser is there.
	// Completion offers it.
	expected expectation

	// For completion: where the comparison being typed starts, or -1, and the
	// conditions that are joined to it by "and".
	typing int
	beside []node
}

type expectation struct {
	words  []string
	column bool
	value  *schemas.Column
	sign   string // the operator before the value, unless that is in a list
	start  int    // of the comparison that lacks the value
}

func newParser(text string, columns schemas.Columns) *parser {
	return &parser{text: text, columns: columns, zone: time.UTC, next: scan(text, 0), typing: -1}
}

func (p *parser) advance() token {
	t := p.next
	p.next = scan(p.text, t.end)
	return t
}

// accept takes the next token if it is the keyword or symbol.
func (p *parser) accept(s string) bool {
	if p.next.kind == end {
		p.expected.words = append(p.expected.words, s)
	}
	if !p.next.is(s) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) unexpected(want string) *Error {
	switch p.next.kind {
	case end:
		return errorAt(p.text, p.next, "expected %s, but the filter ends", want)
	case unclosed:
		return errorAt(p.text, p.next, "this quote is never closed")
	}
	return errorAt(p.text, p.next, "expected %s, not %.40q", want, p.next.text)
}

func (p *parser) parse() (node, *Error) {
	if p.next.kind == end {
		p.expected = expectation{column: true, words: []string{"not"}}
		return nil, nil
	}
	root, err := p.filter()
	if err == nil && p.next.kind != end {
		return nil, p.unexpected(`"and" or "or"`)
	}
	return root, err
}

func (p *parser) filter() (node, *Error) {
	return p.joined("or", func() (node, *Error) { return p.joined("and", p.factor) })
}

func (p *parser) joined(keyword string, operand func() (node, *Error)) (node, *Error) {
	var operands []node
	var err *Error
	var holdsTyping bool
	for more := true; more; more = err == nil && p.accept(keyword) {
		var n node
		start := p.next.start
		if n, err = operand(); start <= p.typing && p.typing < p.next.start {
			holdsTyping = true
		} else if err == nil {
			operands = append(operands, n)
		}
	}
	if holdsTyping && keyword == "and" {
		p.beside = append(p.beside, operands...)
	}
	switch {
	case err != nil:
		return nil, err
	case len(operands) == 1:
		return operands[0], nil
	}
	return junction{strings.ToUpper(keyword), operands}, nil
}

func (p *parser) factor() (node, *Error) {
	if p.depth > MaxDepth {
		return nil, errorAt(p.text, p.next, "the filter is nested more than %d deep", MaxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.accept("not"):
		n, err := p.factor()
		return negation{n}, err
	case p.accept("("):
		n, err := p.filter()
		if err == nil && !p.accept(")") {
			return nil, p.unexpected(`"and", "or" or ")"`)
		}
		return n, err
	}
	return p.comparison()
}

func (p *parser) comparison() (node, *Error) {
	if p.next.kind != word {
		p.expected.column = p.next.kind == end
		return nil, p.unexpected("a column")
	}
	if p.next.start == p.typing {
		p.skipComparison()
		return nil, nil
	}
	name := p.advance()
	p.expected.start = name.start
	column, unknown := FindColumn(name.text, p.columns)
	if unknown != nil {
		return nil, errorAt(p.text, name, "%v", unknown)
	}
	operator, err := p.operator(column)
	if err != nil {
		return nil, err
	}
	c := comparison{column: column, operator: strings.TrimPrefix(operator, "not ")}
	if operator == "!=" {
		c.operator = "="
	}
	last := p.next
	if c.other, err = p.otherColumn(c); err == nil && c.other == nil {
		c.values, err = p.values(c)
	}
	if err != nil {
		return nil, err
	}
	c.hint = p.hint(c, c.operator != operator, name, last)
	if c = c.uncut(p.columns); c.operator != operator {
		return negation{c}, nil
	}
	return c, nil
}

// skipComparison passes over a comparison that may be unfinished.
func (p *parser) skipComparison() {
	for open := 0; p.next.kind != end && !p.next.is("and") && !p.next.is("or"); p.advance() {
		switch {
		case p.next.is("("):
			open++
		case p.next.is(")") && open == 0:
			return
		case p.next.is(")"):
			open--
		}
	}
}

var wordOperators = []string{"in", "has", "like"}

// operators lists what can follow a column, without the forms that start with "not".
func operators(c *schemas.Column) []string {
	switch c.Kind {
	case schemas.KindNumber:
		if c.Name == flagsColumn {
			return []string{"has", "=", "!=", "in", "<", "<=", ">", ">="}
		}
		return []string{"=", "!=", "in", "<", "<=", ">", ">="}
	case schemas.KindTime:
		return []string{"<", "<=", ">", ">="}
	case schemas.KindText:
		return []string{"=", "!=", "in", "like"}
	case schemas.KindNumberList, schemas.KindTextList:
		return []string{"has", "=", "!="}
	}
	return []string{"=", "!=", "in"}
}

func (p *parser) operator(column *schemas.Column) (string, *Error) {
	allowed, not := operators(column), ""
	if column.Kind != schemas.KindTime && p.accept("not") {
		allowed, not = slices.DeleteFunc(allowed, func(s string) bool { return !slices.Contains(wordOperators, s) }), "not "
	}
	if usual, ok := map[string]string{"==": "=", "<>": "!="}[p.next.text]; ok {
		p.next.text = usual
	}
	for _, operator := range allowed {
		if p.accept(operator) {
			return not + operator, nil
		}
	}
	return "", p.unexpected(fmt.Sprintf("an operator for %s (%s)", column.Name, strings.Join(allowed, ", ")))
}

func (p *parser) values(c comparison) ([]value, *Error) {
	list := slices.Contains(wordOperators, c.operator) && p.accept("(")
	var values []value
	for more := true; more; more = list && p.accept(",") {
		if p.next.kind != quoted && (p.next.kind != word || isKeyword(p.next.text)) {
			if p.next.kind == end {
				if p.expected.value = c.column; !list {
					p.expected.sign = c.operator
				}
			}
			return nil, p.unexpected("a value for " + c.column.Name)
		}
		t := p.advance()
		v, err := readValue(c.column, c.operator, t.text, p.zone)
		if err != nil {
			return nil, errorAt(p.text, t, "%v", err)
		}
		values = append(values, v)
	}
	if list && !p.accept(")") {
		return nil, p.unexpected(`"," or ")"`)
	}
	return values, nil
}

// FindColumn returns the stored or derived column with that name, in any letter case and
// with or without its underscores. Its error suggests the nearest name.
func FindColumn(name string, columns schemas.Columns) (*schemas.Column, error) {
	if c := columns.Find(name); c != nil {
		return c, nil
	}
	if source, suffix := splitName(cmp.Or(ordinalNames[plainName(name)], name)); suffix != "" {
		c, err := FindColumn(source, columns)
		if err != nil {
			return nil, err
		}
		return derive(c, suffix)
	}
	switch nearest, distance := nearestColumn(name, columns); {
	case distance == 0:
		return nearest, nil
	case distance <= 3:
		return nil, fmt.Errorf("there is no column %.40q; did you mean %s?", name, nearest.Name)
	}
	return nil, fmt.Errorf("there is no column %.40q", name)
}

func plainName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func nearestColumn(name string, columns schemas.Columns) (*schemas.Column, int) {
	typed := plainName(fmt.Sprintf("%.64s", name))
	distance := func(c schemas.Column) int { return levenshtein.ComputeDistance(typed, plainName(c.Name)) }
	nearest := slices.MinFunc(columns, func(a, b schemas.Column) int { return cmp.Compare(distance(a), distance(b)) })
	return columns.Find(nearest.Name), distance(nearest)
}
