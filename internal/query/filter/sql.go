package filter

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// node is a part of a parsed filter. Its SQL needs no parentheses beside AND or OR.
type node interface {
	sql(*Params) string
	// rewrite returns a copy with each comparison passed through the function.
	rewrite(func(comparison) comparison) node
}

type junction struct {
	keyword  string
	operands []node
}

func (j junction) sql(p *Params) string {
	parts := make([]string, len(j.operands))
	for i, operand := range j.operands {
		parts[i] = operand.sql(p)
	}
	return join(parts, j.keyword)
}

func (j junction) rewrite(change func(comparison) comparison) node {
	return j.each(func(n node) node { return n.rewrite(change) })
}

// each returns a copy with each operand passed through a function.
func (j junction) each(change func(node) node) node {
	operands := make([]node, len(j.operands))
	for i, operand := range j.operands {
		operands[i] = change(operand)
	}
	return junction{j.keyword, operands}
}

type negation struct{ operand node }

func (n negation) sql(p *Params) string { return "NOT (" + n.operand.sql(p) + ")" }

func (n negation) rewrite(change func(comparison) comparison) node {
	return negation{n.operand.rewrite(change)}
}

// comparison holds if the column matches any of the values, or else the other column.
type comparison struct {
	column   *schemas.Column
	operator string
	values   []value
	other    *schemas.Column
	hint     *Hint

	undecided             bool   // one of its columns is not at hand
	operand, otherOperand string // the SQL for the stored columns' values, if that is not their names
}

func (c comparison) name() string {
	return Expression(c.column, cmp.Or(c.operand, Identifier(StoredName(c.column.Name))))
}

func (c comparison) rewrite(change func(comparison) comparison) node { return change(c) }

// compared lists the stored columns that it compares.
func (c comparison) compared() []*schemas.Column {
	if c.other != nil {
		return []*schemas.Column{stored(c.column), stored(c.other)}
	}
	return []*schemas.Column{stored(c.column)}
}

// reads names the columns that the SQL reads. A prefix is stored as its
// length, beside an address within it.
func (c comparison) reads() (names []string) {
	for _, column := range c.compared() {
		if column.Kind == schemas.KindPrefix {
			names = append(names, strings.TrimSuffix(column.Name, "prefix")+"addr", column.Name+"_len")
		} else {
			names = append(names, column.Name)
		}
	}
	return names
}

// fewValues is the most values that are compared one by one, where a set or a
// pattern could stand for them all.
const fewValues = 4

func (c comparison) sql(p *Params) string {
	switch {
	case c.undecided:
		return "CAST(NULL AS Nullable(Bool))"
	case c.other != nil:
		return c.pairSQL()
	case c.operator == "has" && c.column.Name == flagsColumn:
		return c.hasFlags(p)
	}
	name, texts := c.name(), make([]string, len(c.values))
	for i, v := range c.values {
		if texts[i] = v.text; c.operator == "has" {
			texts[i] = v.items[0]
		}
	}
	switch kind := c.column.Kind; {
	case kind == schemas.KindAddress || kind == schemas.KindPrefix:
		return c.anyPrefix(p)
	case c.operator == "in":
		return name + " IN " + p.List(c.parameterType(), texts)
	case c.operator == "has" && len(texts) > 1:
		return "hasAny(" + name + ", " + p.List(c.parameterType(), texts) + ")"
	case c.operator == "like" && len(texts) > fewValues:
		return "match(" + name + ", " + p.Add("String", anyPattern(texts)) + ")"
	}
	parts := make([]string, len(c.values))
	for i, v := range c.values {
		parts[i] = c.match(p, v)
	}
	return join(parts, "OR")
}

// anyPattern turns patterns for ILIKE into one regular expression.
func anyPattern(likes []string) string {
	unescape := strings.NewReplacer(`\\`, `\`, `\_`, `_`)
	patterns := make([]string, len(likes))
	for i, like := range likes {
		patterns[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(unescape.Replace(like), "\ufffd")), "%", ".*")
	}
	return "(?is)^(?:" + strings.Join(patterns, "|") + ")$"
}

func (c comparison) parameterType() string {
	switch c.column.Kind {
	case schemas.KindNumber, schemas.KindBool, schemas.KindTime:
		return c.column.Type
	case schemas.KindNumberList:
		return "UInt32"
	}
	return "String"
}

func (c comparison) match(p *Params, v value) string {
	name := c.name()
	switch c.column.Kind {
	case schemas.KindAddress:
		return within(p, name, v.prefix)
	case schemas.KindPrefix:
		address, length := c.reads()[0], c.reads()[1]
		if !v.prefix.IsValid() {
			return length + " < 0"
		}
		sign := map[string]string{"=": " = ", "in": " >= "}[c.operator]
		return join([]string{within(p, address, v.prefix), length + sign + p.Add("UInt8", fmt.Sprint(v.prefix.Bits()))}, "AND")
	case schemas.KindNumberList, schemas.KindTextList:
		if c.operator == "has" {
			return "has(" + name + ", " + p.Add(c.parameterType(), v.items[0]) + ")"
		}
		return name + " = " + p.List(c.parameterType(), v.items)
	}
	return name + " " + strings.Replace(c.operator, "like", "ILIKE", 1) + " " + p.Add(c.parameterType(), v.text)
}

func join(parts []string, keyword string) string {
	if len(parts) == 1 {
		return parts[0]
	}
	return "(" + strings.Join(parts, " "+keyword+" ") + ")"
}

// Identifier writes a column's name in SQL. A custom column can be named like a
// keyword, such as "all" or "interval"; no keyword has an underscore.
func Identifier(name string) string {
	if strings.Contains(name, "_") {
		return name
	}
	return "`" + name + "`"
}
