package rule

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// reference matches $$, $1, $name and ${name|filter}.
var reference = regexp.MustCompile(`\$(?:\$|([0-9]+|\w+)|\{ *(\w+) *(?:\| *(\w+) *)?\})`)

var filters = map[string]func(string) string{"": strings.TrimSpace, "lower": strings.ToLower, "upper": strings.ToUpper}

func (r *Rule) checkTemplate(template string) error {
	for _, parts := range reference.FindAllStringSubmatch(template, -1) {
		name := cmp.Or(parts[1], parts[2])
		number, notNumber := strconv.Atoi(name)
		captured := slices.ContainsFunc(r.patterns, func(p *regexp.Regexp) bool {
			return p.SubexpIndex(name) >= 0 || (notNumber == nil && number <= p.NumSubexp())
		})
		if name != "" && !captured {
			return fmt.Errorf("no regular expression in when captures %s; a dollar sign itself is written $$", parts[0])
		}
		if filters[parts[3]] == nil {
			return fmt.Errorf("%q in %s is not lower or upper", parts[3], parts[0])
		}
	}
	return nil
}

func expand(template string, captures map[string]string) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string {
		if match == "$$" {
			return "$"
		}
		parts := reference.FindStringSubmatch(match)
		return filters[parts[3]](strings.TrimSpace(captures[cmp.Or(parts[1], parts[2])]))
	})
}
