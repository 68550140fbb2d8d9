package filter

import (
	"regexp"
	"slices"
	"strings"
)

// Rows is a table in memory to which many filters are put, such as every interface
// and each account's filter. It has columns of text, numbers and addresses, with
// values as people type them. Equalities are looked up, so such a filter takes
// time only for the rows that may match.
type Rows struct {
	columns map[string]int
	rows    [][]string
	byValue []map[string][]int
	lower   [][]string // by column, made when "like" first needs it
}

// NewRows indexes rows, which have a value for each of the named columns.
func NewRows(names []string, rows [][]string) *Rows {
	t := &Rows{columns: map[string]int{}, rows: rows, lower: make([][]string, len(names))}
	for c, name := range names {
		byValue := map[string][]int{}
		for i, row := range rows {
			byValue[row[c]] = append(byValue[row[c]], i)
		}
		t.columns[name], t.byValue = c, append(t.byValue, byValue)
	}
	return t
}

// Match returns the rows that the filter's SQL would, in order. The table must have all of its columns.
func (t *Rows) Match(f Filter) (found []int) {
	alternatives := []node{f.root}
	if j, ok := f.root.(junction); ok && j.keyword == "OR" { // so that each is tried only on its own candidates
		alternatives = j.operands
	}
	for _, n := range alternatives {
		holds := t.compile(n)
		if lists, count := t.candidates(n); count < len(t.rows) {
			found = append(found, slices.DeleteFunc(slices.Concat(lists...), func(i int) bool { return !holds(i) })...)
			continue
		}
		for i := range t.rows {
			if holds(i) {
				found = append(found, i)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// candidates returns lists that have every row that matches, unless it counts as many as the table has.
func (t *Rows) candidates(n node) (lists [][]int, count int) {
	switch n := n.(type) {
	case junction:
		for i, operand := range n.operands {
			if more, size := t.candidates(operand); n.keyword == "OR" {
				lists, count = append(lists, more...), count+size
			} else if i == 0 || size < count {
				lists, count = more, size
			}
		}
		return lists, count
	case comparison:
		if texts, exact := n.equalTo(); exact {
			for _, text := range texts {
				list := t.byValue[t.columns[n.column.Name]][text]
				lists, count = append(lists, list), count+len(list)
			}
			return lists, count
		}
	}
	return nil, len(t.rows)
}

// equalTo returns the texts that the comparison allows, if that is all that it does.
func (c comparison) equalTo() (texts []string, exact bool) {
	for _, v := range c.values {
		if v.prefix.IsValid() {
			if !v.prefix.IsSingleIP() {
				return nil, false
			}
			v.text = v.prefix.Addr().String()
		}
		texts = append(texts, v.text)
	}
	return texts, c.other == nil && (c.operator == "=" || c.operator == "in")
}

func (t *Rows) compile(n node) func(row int) bool {
	switch n := n.(type) {
	case negation:
		holds := t.compile(n.operand)
		return func(row int) bool { return !holds(row) }
	case junction:
		var operands []func(int) bool
		for _, operand := range n.operands {
			operands = append(operands, t.compile(operand))
		}
		decisive := n.keyword == "OR"
		return func(row int) bool {
			return decisive == slices.ContainsFunc(operands, func(holds func(int) bool) bool { return holds(row) == decisive })
		}
	case comparison:
		return t.compare(n)
	}
	return func(int) bool { return true }
}

func (t *Rows) compare(c comparison) func(row int) bool {
	column := t.columns[c.column.Name]
	switch texts, exact := c.equalTo(); {
	case c.other != nil:
		other := t.columns[c.other.Name]
		return func(row int) bool { return c.pairHolds(t.rows[row][column], t.rows[row][other]) }
	case exact:
		return func(row int) bool { return slices.Contains(texts, t.rows[row][column]) }
	case c.operator == "like":
		return t.like(column, texts)
	}
	matches := c.matcher()
	return func(row int) bool { return matches(t.rows[row][column]) }
}

// like tries the regular expression only on values that have a pattern's longest plain part, which is much faster.
func (t *Rows) like(column int, patterns []string) func(row int) bool {
	if t.lower[column] == nil {
		for _, row := range t.rows {
			t.lower[column] = append(t.lower[column], strings.ToLower(row[column]))
		}
	}
	var parts []string
	for _, pattern := range patterns {
		plain := append(strings.FieldsFunc(strings.ToLower(pattern), func(r rune) bool { return r == '%' || r == '\\' }), "")
		parts = append(parts, slices.MaxFunc(plain, func(a, b string) int { return len(a) - len(b) }))
	}
	whole := regexp.MustCompile(anyPattern(patterns))
	return func(row int) bool {
		text := t.lower[column][row]
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) }) && whole.MatchString(text)
	}
}
