package api

import (
	"encoding"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
)

type object = map[string]any

// openAPI describes the endpoints in OpenAPI 3.1.
func openAPI() object {
	content := func(t reflect.Type) object { return object{"application/json": object{"schema": schemaOf(t)}} }
	paths := object{}
	for _, e := range endpoints {
		parameters := []object{}
		for _, p := range append(slices.Clip(e.allParameters()), viewAs) {
			parameters = append(parameters, object{"name": p.Name, "in": "query", "description": p.Doc, "required": p.Required, "schema": parameterSchema(p)})
		}
		answer := content(e.answer)
		if e.hasTable() {
			answer["text/csv"] = object{"schema": object{"type": "string"}}
		}
		paths["/"+e.name] = object{strings.ToLower(e.method()): object{
			"operationId": e.name,
			"summary":     e.summary,
			"parameters":  parameters,
			"responses": object{
				"200":     object{"description": "The answer.", "content": answer},
				"default": object{"$ref": "#/components/responses/failure"},
			},
		}}
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Weir", "version": "1", "description": "Questions about traffic, routes and Weir's own state. A POST changes something, and needs an admin unless that is a saved view."},
		"servers":  []object{{"url": "."}},
		"paths":    paths,
		"security": []object{{}, {"password": []string{}}, {"token": []string{}}},
		"components": object{
			// The properties that several answers, and several rows, start with.
			"schemas": object{"Answer": schemaOf(reflect.TypeFor[query.Answer]()), "Group": schemaOf(reflect.TypeFor[query.Group]())},
			"securitySchemes": object{
				"password": object{"type": "http", "scheme": "basic", "description": "Any user name, with console.password or a token."},
				"token":    object{"type": "http", "scheme": "bearer", "description": "The token of an admin, a reader or a tenant."},
			},
			"responses": object{"failure": object{
				"description": "400 for a mistake in the request, 403 if your role does not allow it, 502 if the database failed, 503 if too many queries run, 504 past the time limit.",
				"content":     content(reflect.TypeFor[failure]()),
			}},
		},
	}
}

func parameterSchema(p request.Parameter) object {
	schema := object{"type": "string"}
	switch {
	case p.Boolean:
		return object{"type": "boolean", "default": p.Default == "true"}
	case p.Max > 0:
		fallback, _ := strconv.Atoi(p.Default)
		return object{"type": "integer", "default": fallback, "maximum": p.Max}
	case p.Choices != nil:
		schema["enum"] = p.Choices
	}
	if p.Default != "" {
		schema["default"] = p.Default
	}
	return schema
}

// schemaOf describes what encoding/json makes of a type.
func schemaOf(t reflect.Type) object {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return schemaOf(t.Elem())
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[query.Unit]():
		return object{"type": "string", "title": title(t), "enum": request.Units}
	case t == reflect.TypeFor[query.Rate]():
		return object{"type": []string{"number", "null"}}
	case kind == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind == reflect.Float64 || kind == reflect.Float32:
		return object{"type": "number"}
	case kind == reflect.Slice:
		return object{"type": "array", "items": schemaOf(t.Elem())}
	case kind == reflect.Struct:
		return structSchema(t)
	}
	return object{"type": "integer"}
}

func structSchema(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		schema := schemaOf(field.Type)
		if doc := field.Tag.Get("doc"); doc != "" {
			schema["description"] = doc
		}
		if _, nullable := field.Tag.Lookup("null"); nullable {
			schema["type"] = []any{schema["type"], "null"}
		}
		if choices, ok := field.Tag.Lookup("enum"); ok {
			schema["enum"] = strings.Split(choices, ",")
		}
		if properties[name] = schema; options == "" {
			required = append(required, name)
		}
	}
	return object{"type": "object", "title": title(t), "properties": properties, "required": required}
}

// title names a type in the document, and so in generated clients. One from
// outside the query engine and this package starts with its package's name.
func title(t reflect.Type) string {
	capital := func(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
	if pkg := path.Base(t.PkgPath()); pkg != "query" && pkg != "api" {
		return capital(pkg) + t.Name()
	}
	return capital(t.Name())
}
