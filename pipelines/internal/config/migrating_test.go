package config

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

func TestMigratingDocNamesOnlyWhatWeirAccepts(t *testing.T) {
	page, err := os.ReadFile("../../../docs/migrating.md")
	columns, noColumns := schemas.FlowColumns(nil, nil)
	if err := errors.Join(err, noColumns); err != nil {
		t.Fatal(err)
	}
	checks := map[string]func(string) error{
		"Weir column": func(name string) error {
			_, err := filter.FindColumn(name, columns)
			return err
		},
		"Weir filter": func(text string) error {
			_, err := filter.Parse(text, columns)
			return err
		},
		"Weir setting": func(key string) error {
			section := reflect.TypeFor[Config]()
			for typed := range strings.SplitSeq(key, ".") {
				typed, inList := strings.CutSuffix(typed, "[]")
				name, next, found := findKey(section, typed)
				if !found || name != typed {
					return unknownKey("", section, typed)
				}
				if section = next; inList {
					section = next.Elem()
				}
			}
			return nil
		},
	}
	checked, code := map[string]int{}, regexp.MustCompile("`(.*?)`")
	for block := range strings.SplitSeq(string(page), "\n\n") {
		if example, isYAML := strings.CutPrefix(block, "```yaml\n"); isYAML {
			mustLoad(t, strings.TrimSuffix(example, "```"))
			checked["yaml"]++
		}
		rows := strings.Split(strings.TrimSpace(block), "\n")
		for i, heading := range strings.Split(rows[0], "|") {
			heading = strings.TrimSpace(heading)
			if checks[heading] == nil {
				continue
			}
			for _, row := range rows[2:] {
				for _, m := range code.FindAllStringSubmatch(strings.Split(row, "|")[i], -1) {
					checked[heading]++
					if err := checks[heading](m[1]); err != nil {
						t.Errorf("%s %s: %v", heading, m[0], err)
					}
				}
			}
		}
	}
	if len(checked) != len(checks)+1 {
		t.Errorf("found only %v", checked)
	}
}
