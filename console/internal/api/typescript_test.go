package api

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite console/web/src/types.ts and docs/reference/api.md")

const (
	typesPath   = "../../web/src/types.ts"
	typesUpdate = "go test ./console/internal/api -update"
)

func TestTypeScriptTypesMatchOpenAPI(t *testing.T) {
	want := generateTypes(t)
	if *update {
		if err := os.WriteFile(typesPath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(typesPath); err != nil {
		t.Fatal(err)
	} else if string(got) != want {
		t.Errorf("console/web/src/types.ts is out of date; run: %s", typesUpdate)
	}
}

// jsonSchema is the part of JSON Schema that the document uses.
type jsonSchema struct {
	Type               any // a name, or a name and "null"
	Title, Description string
	Enum, Required     []string
	Items              *jsonSchema
	Properties         map[string]*jsonSchema
}

type responses map[string]struct {
	Content map[string]struct{ Schema *jsonSchema }
}

// generateTypes reads the document as a client gets it. It declares a type for
// each schema with a title, and Answers, which has each endpoint's.
func generateTypes(t *testing.T) string {
	var document struct {
		Paths      map[string]map[string]struct{ Responses responses }
		Components struct {
			Responses responses
			Schemas   map[string]*jsonSchema
		}
	}
	if text, err := json.Marshal(openAPI()); err != nil {
		t.Fatal(err)
	} else if err := json.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	answers := &jsonSchema{Type: "object", Title: "Answers", Properties: map[string]*jsonSchema{}}
	for path, item := range document.Paths {
		for _, operation := range item {
			answers.Properties[path[1:]] = operation.Responses["200"].Content["application/json"].Schema
		}
		answers.Required = append(answers.Required, path[1:])
	}
	g := generator{t, map[string]string{}}
	g.typeOf(answers)
	g.typeOf(document.Components.Responses["failure"].Content["application/json"].Schema)
	for _, s := range document.Components.Schemas {
		g.typeOf(s)
	}
	text := "// Generated from api/v1/openapi.json, by: " + typesUpdate + "\n"
	for _, title := range slices.Sorted(maps.Keys(g.declarations)) {
		text += "\n" + g.declarations[title]
	}
	return text
}

type generator struct {
	*testing.T
	declarations map[string]string // by title
}

func (g generator) typeOf(s *jsonSchema) string {
	name, single := s.Type.(string)
	switch {
	case !single:
		return g.typeOf(&jsonSchema{Type: s.Type.([]any)[0]}) + " | null"
	case name == "array" && strings.Contains(g.typeOf(s.Items), "|"):
		return "(" + g.typeOf(s.Items) + ")[]"
	case name == "array":
		return g.typeOf(s.Items) + "[]"
	case name == "integer":
		return "number"
	case name == "object":
		return g.declare(s.Title, fmt.Sprintf("export interface %s {\n%s}\n", s.Title, g.properties(s)))
	case s.Enum == nil:
		return name
	}
	union := `"` + strings.Join(s.Enum, `" | "`) + `"`
	if s.Title == "" {
		return union
	}
	return g.declare(s.Title, fmt.Sprintf("export type %s = %s;\n", s.Title, union))
}

func (g generator) properties(s *jsonSchema) (text string) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property, key := s.Properties[name], name
		if strings.ContainsAny(name, "-/") {
			key = strconv.Quote(name)
		}
		if !slices.Contains(s.Required, name) {
			key += "?"
		}
		if property.Description != "" {
			text += fmt.Sprintf("  /** %s */\n", property.Description)
		}
		text += fmt.Sprintf("  %s: %s;\n", key, g.typeOf(property))
	}
	return text
}

func (g generator) declare(title, declaration string) string {
	if other, ok := g.declarations[title]; ok && other != declaration {
		g.Fatalf("two schemas have the title %s; rename one of their Go types", title)
	}
	g.declarations[title] = declaration
	return title
}
