package rule

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// reference matches $$, $1, $name, ${name|filter} and ${interface.name}.
var reference = regexp.MustCompile(`\$(?:\$|([0-9]+|\w+)|\{ *([\w.]+) *(?:\| *(\w+) *)?\})`)

var filters = map[string]func(string) string{"": strings.TrimSpace, "lower": strings.ToLower, "upper": strings.ToUpper}

// field returns what a condition would see under a name such as interface.vlan.
func (s Subject) field(name string) (text string, found bool) {
	variable, key, _ := strings.Cut(name, ".")
	if value := reflect.ValueOf(s.variables(nil)[variable]); value.Kind() == reflect.Struct {
		for field, v := range value.Fields() {
			if field.Tag.Get("expr") == key {
				return fmt.Sprint(v), true
			}
		}
	}
	return "", false
}

func (r *Rule) checkTemplate(template string, example Subject) error {
	for _, parts := range reference.FindAllStringSubmatch(template, -1) {
		name := cmp.Or(parts[1], parts[2])
		number, notNumber := strconv.Atoi(name)
		captured := slices.ContainsFunc(r.patterns, func(p *regexp.Regexp) bool {
			return p.SubexpIndex(name) >= 0 || (notNumber == nil && number <= p.NumSubexp())
		})
		if strings.Contains(name, ".") {
			if _, found := example.field(name); !found {
				return fmt.Errorf("%s is not a field that when can see, such as ${exporter.name}", parts[0])
			}
			r.usesVLAN = r.usesVLAN || name == "interface.vlan"
		} else if name != "" && !captured {
			return fmt.Errorf("no regular expression in when captures %s; a dollar sign itself is written $$", parts[0])
		}
		if filters[parts[3]] == nil {
			return fmt.Errorf("%q in %s is not lower or upper", parts[3], parts[0])
		}
	}
	return nil
}

func expand(template string, captures map[string]string, subject Subject) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string {
		if match == "$$" {
			return "$"
		}
		parts := reference.FindStringSubmatch(match)
		text, captured := captures[cmp.Or(parts[1], parts[2])]
		if !captured {
			text, _ = subject.field(parts[2])
		}
		return filters[parts[3]](strings.TrimSpace(text))
	})
}
