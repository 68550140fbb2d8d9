package filter

import (
	"fmt"
	"regexp"
	"strings"
)

// Params holds the values of a query's placeholders, escaped as ClickHouse
// reads them. The zero Params is ready to use.
type Params map[string]string

var parameterEscapes = strings.NewReplacer(`\`, `\\`, "'", `\'`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

// Add keeps a value and returns its placeholder, such as {p0:String}.
func (p *Params) Add(clickHouseType, value string) string {
	return p.add(clickHouseType, parameterEscapes.Replace(value))
}

// List keeps values as one array, and returns its placeholder. The time that
// ClickHouse takes to plan a query grows steeply with its parameters.
func (p *Params) List(itemType string, values []string) string {
	items := make([]string, len(values))
	for i, v := range values {
		items[i] = literal(itemType, parameterEscapes.Replace(v))
	}
	return p.add("Array("+itemType+")", "["+strings.Join(items, ", ")+"]")
}

func (p *Params) add(clickHouseType, escaped string) string {
	if *p == nil {
		*p = Params{}
	}
	name := fmt.Sprintf("p%d", len(*p))
	(*p)[name] = escaped
	return "{" + name + ":" + clickHouseType + "}"
}

func literal(clickHouseType, escaped string) string {
	if strings.HasPrefix(clickHouseType, "UInt") || strings.HasPrefix(clickHouseType, "Array") || clickHouseType == "Bool" {
		return escaped
	}
	return "'" + escaped + "'"
}

var placeholder = regexp.MustCompile(`\{(p\d+):([^}]+)\}`)

// Used returns the values of a query's placeholders, without those of earlier queries.
func (p Params) Used(sql string) Params {
	used := Params{}
	for _, parts := range placeholder.FindAllStringSubmatch(sql, -1) {
		used[parts[1]] = p[parts[1]]
	}
	return used
}

// Inline returns the query with its values written in, for people to read and
// copy. Weir itself never runs the result.
func (p Params) Inline(sql string) string {
	return placeholder.ReplaceAllStringFunc(sql, func(found string) string {
		parts := placeholder.FindStringSubmatch(found)
		value, kind := p[parts[1]], parts[2]
		if kind == "IPv6" {
			return "toIPv6('" + value + "')"
		}
		return literal(kind, value)
	})
}
