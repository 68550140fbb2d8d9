package filter

import (
	"fmt"
	"net/netip"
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
	operands := make([]node, len(j.operands))
	for i, operand := range j.operands {
		operands[i] = operand.rewrite(change)
	}
	return junction{j.keyword, operands}
}

type negation struct{ operand node }

func (n negation) sql(p *Params) string { return "NOT (" + n.operand.sql(p) + ")" }

func (n negation) rewrite(change func(comparison) comparison) node {
	return negation{n.operand.rewrite(change)}
}

// comparison holds if the column matches any of the values.
type comparison struct {
	column   *schemas.Column
	operator string
	values   []value
}

func (c comparison) rewrite(change func(comparison) comparison) node { return change(c) }

// reads names the columns that the SQL reads. A prefix is stored as its
// length, beside an address within it.
func (c comparison) reads() []string {
	if c.column.Kind == schemas.KindPrefix {
		return []string{strings.TrimSuffix(c.column.Name, "prefix") + "addr", c.column.Name + "_len"}
	}
	return []string{c.column.Name}
}

func (c comparison) sql(p *Params) string {
	parts := make([]string, len(c.values))
	if kind := c.column.Kind; c.operator == "in" && kind != schemas.KindAddress && kind != schemas.KindPrefix {
		for i, v := range c.values {
			parts[i] = p.Add(c.parameterType(), v.text)
		}
		return Identifier(c.column.Name) + " IN (" + strings.Join(parts, ", ") + ")"
	}
	for i, v := range c.values {
		parts[i] = c.match(p, v)
	}
	return join(parts, "OR")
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
	name := Identifier(c.column.Name)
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
		items := make([]string, len(v.items))
		for i, item := range v.items {
			items[i] = p.Add(c.parameterType(), item)
		}
		if c.operator == "has" {
			return "has(" + name + ", " + items[0] + ")"
		}
		return name + " = [" + strings.Join(items, ", ") + "]"
	}
	return name + " " + strings.Replace(c.operator, "like", "ILIKE", 1) + " " + p.Add(c.parameterType(), v.text)
}

var mappedIPv4 = netip.MustParsePrefix("::ffff:0:0/96")

// within compares with a range, which the table's indexes can use.
func within(p *Params, name string, prefix netip.Prefix) string {
	if !prefix.IsValid() {
		return name + " = " + p.Add("IPv6", "::")
	}
	first := netip.AddrFrom16(prefix.Addr().As16())
	if prefix.IsSingleIP() {
		return name + " = " + p.Add("IPv6", first.String())
	}
	last := first.As16()
	for bit := range prefix.Addr().BitLen() - prefix.Bits() {
		last[15-bit/8] |= 1 << (bit % 8)
	}
	between := fmt.Sprintf("(%s BETWEEN %s AND %s)", name, p.Add("IPv6", first.String()), p.Add("IPv6", netip.AddrFrom16(last).String()))
	if prefix.Overlaps(mappedIPv4) && prefix != mappedIPv4 { // ::/0 does not mean IPv4 too
		return "(" + between + " AND NOT " + within(p, name, mappedIPv4) + ")"
	}
	return between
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
