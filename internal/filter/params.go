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
	if *p == nil {
		*p = Params{}
	}
	name := fmt.Sprintf("p%d", len(*p))
	(*p)[name] = parameterEscapes.Replace(value)
	return "{" + name + ":" + clickHouseType + "}"
}

var placeholder = regexp.MustCompile(`\{(p\d+):([^}]+)\}`)

// Inline returns the query with its values written in, for people to read and
// copy. Weir itself never runs the result.
func (p Params) Inline(sql string) string {
	return placeholder.ReplaceAllStringFunc(sql, func(found string) string {
		parts := placeholder.FindStringSubmatch(found)
		value, kind := p[parts[1]], parts[2]
		switch {
		case strings.HasPrefix(kind, "UInt") || kind == "Bool":
			return value
		case kind == "IPv6":
			return "toIPv6('" + value + "')"
		}
		return "'" + value + "'"
	})
}
