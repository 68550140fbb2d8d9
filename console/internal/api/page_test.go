package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/docpage"
)

// describedParameter is a parameter as the OpenAPI document has it.
type describedParameter struct {
	Name, Description string
	Required          bool
	Schema            struct {
		Default any
		Enum    []string
		Maximum int64
	}
}

func (p describedParameter) row() string {
	meaning, fallback := p.Description, ""
	if p.Schema.Enum != nil {
		meaning += " One of `" + strings.Join(p.Schema.Enum, "`, `") + "`."
	}
	if p.Schema.Maximum > 0 {
		meaning += fmt.Sprintf(" At most %d.", p.Schema.Maximum)
	}
	if p.Required {
		fallback = "required"
	} else if p.Schema.Default != nil {
		fallback = docpage.Code(fmt.Sprint(p.Schema.Default))
	}
	return docpage.Row(docpage.Code(p.Name), fallback, meaning)
}

// sharedParameters returns, for each name, the first row that three endpoints have in common.
func sharedParameters(all []describedParameter) (rows []string) {
	uses, taken := map[string]int{}, map[string]bool{}
	for _, p := range all {
		if uses[p.row()]++; uses[p.row()] == 3 && !taken[p.Name] {
			rows, taken[p.Name] = append(rows, p.row()), true
		}
	}
	slices.Sort(rows)
	return rows
}

func TestAPIPageIsCurrent(t *testing.T) {
	var document struct {
		Paths map[string]map[string]struct {
			Summary    string
			Parameters []describedParameter
		}
	}
	if encoded, err := json.Marshal(openAPI()); err != nil {
		t.Fatal(err)
	} else if err := json.Unmarshal(encoded, &document); err != nil {
		t.Fatal(err)
	}
	var all []describedParameter
	for _, e := range endpoints {
		all = append(all, document.Paths["/"+e.name][strings.ToLower(e.method())].Parameters...)
	}
	shared := sharedParameters(all)
	header := docpage.Header("parameter", "default", "meaning")

	var b strings.Builder
	b.WriteString("\n## Shared parameters\n" + header + strings.Join(shared, "") + "\n## Endpoints\n")
	for _, e := range endpoints {
		operation := document.Paths["/"+e.name][strings.ToLower(e.method())]
		fmt.Fprintf(&b, "\n### %s /%s\n\n%s", e.method(), e.name, operation.Summary)
		if e.admins {
			b.WriteString(" Only admins may call it.")
		} else if e.tenants {
			b.WriteString(" Tenants may call it too.")
		}
		var names, own []string
		for _, p := range operation.Parameters {
			if !slices.Contains(shared, p.row()) {
				own = append(own, p.row())
			} else if p.Name != viewAs.Name && p.Name != "tz" { // the introduction says that all take these
				names = append(names, docpage.Code(p.Name))
			}
		}
		if names != nil {
			fmt.Fprintf(&b, " Shared parameters: %s.", strings.Join(names, ", "))
		}
		b.WriteString("\n")
		if own != nil {
			b.WriteString(header + strings.Join(own, ""))
		}
	}
	docpage.Page{Path: "../../../docs/reference/api.md", Command: typesUpdate}.Check(t, b.String(), *update)
}
