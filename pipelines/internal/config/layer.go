package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// layer is the settings of one file, variable or flag, checked against the
// types of Config. Its tree holds only maps, lists and text, under proper key
// names, so that a password such as 0123 is never taken for a number.
type layer struct {
	name string // the file, variable or flag
	file bool   // places have line numbers
	dir  string // what relative paths start from; empty for the working folder

	tree   map[string]any
	places map[string]string // where each key was set

	expansion   expansion
	unknownKeys int
}

func newLayer(name string) *layer {
	return &layer{name: name, tree: map[string]any{}, places: map[string]string{}, expansion: expansion{anchors: map[*yaml.Node]extent{}}}
}

func (l *layer) place(n *yaml.Node) string {
	if l.file {
		return fmt.Sprintf("%s:%d", l.name, n.Line)
	}
	return l.name
}

func (l *layer) errorf(n *yaml.Node, key, format string, args ...any) error {
	if key != "" {
		format, args = "%s: "+format, append([]any{key}, args...)
	}
	return fmt.Errorf("%s: %s", l.place(n), fmt.Sprintf(format, args...))
}

// follow resolves an alias. It returns nil for a value that was left empty.
func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind == yaml.ScalarNode && n.Tag == "!!null" {
		return nil
	}
	return n
}

// section reads the keys of n into the tree of the section at key.
func (l *layer) section(into map[string]any, key string, t reflect.Type, n *yaml.Node) error {
	if n = follow(n); n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		return l.errorf(n, key, "expected keys with values, such as %q", firstKey(t)+": …")
	}
	var errs []error
	var merged []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		name, value := n.Content[i], n.Content[i+1]
		switch {
		case n.Style&yaml.FlowStyle != 0 && isStray(t, name, value):
			errs = append(errs, l.errorf(name, key,
				"the text at column %d is no key; put a space after a colon, and quotes around a value that has a comma", name.Column))
		case name.Tag != "!!merge":
			errs = append(errs, l.set(into, key, t, name, name.Value, value))
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	for _, value := range merged {
		errs = append(errs, l.merge(into, key, t, value))
	}
	return errors.Join(errs...)
}

// isStray reports whether YAML has made a key of a value's text, as it does in
// {password: a,b} and {password:ab}. That text may be a secret, so no error quotes it.
func isStray(section reflect.Type, name, value *yaml.Node) bool {
	first, _, _ := strings.Cut(name.Value, ".")
	_, _, known := findKey(section, first)
	return !known && value.Tag == "!!null" && value.Value == ""
}

// merge reads the value of YAML's "<<" key, which gives what a section leaves unset.
func (l *layer) merge(into map[string]any, key string, t reflect.Type, n *yaml.Node) error {
	inherited := map[string]any{}
	err := l.section(inherited, key, t, n)
	for name, value := range inherited {
		if _, set := into[name]; !set {
			into[name] = value
		}
	}
	return err
}

// set reads one key of a section. The typed name may have dots.
func (l *layer) set(into map[string]any, prefix string, section reflect.Type, at *yaml.Node, typed string, n *yaml.Node) error {
	first, rest, dotted := strings.Cut(typed, ".")
	first, _, indexed := strings.Cut(first, "[")
	name, t, ok := findKey(section, first)
	key := join(prefix, name)
	switch {
	case !ok || (isScalar(t) && (dotted || indexed)):
		if l.unknownKeys++; l.unknownKeys > maxErrors { // it is only counted, and finding the nearest key is slow
			return errUnknownKey
		}
		return fmt.Errorf("%s: %w", l.place(at), unknownKey(prefix, section, typed))
	case indexed || (dotted && t.Kind() == reflect.Slice):
		return l.errorf(at, key, "is a list, so its items cannot be set one by one; set the whole list")
	case dotted && t.Kind() == reflect.Map:
		n = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(rest), n}}
	case dotted:
		return l.set(subtree(into, name), key, t, at, rest, n)
	}
	n, err := l.expand(key, t, n)
	if err != nil {
		return err
	}
	if isSection(t) {
		l.places[key] = l.place(at)
		return l.section(subtree(into, name), key, t, n)
	}
	if _, twice := into[name]; twice {
		return l.errorf(at, key, "is also set at %s", l.places[key])
	}
	value, err := l.value(key, t, n)
	if value != nil {
		into[name], l.places[key] = value, l.place(at)
	}
	return err
}

func subtree(tree map[string]any, name string) map[string]any {
	sub, ok := tree[name].(map[string]any)
	if !ok {
		sub = map[string]any{}
		tree[name] = sub
	}
	return sub
}

// value reads n as a value of type t. It returns nil for one left empty.
func (l *layer) value(key string, t reflect.Type, n *yaml.Node) (any, error) {
	if n.Anchor != "" && n.Tag == "!!null" && n.Value == "" {
		return nil, l.errorf(n, key, "YAML reads a leading & as an anchor; put the value in quotes")
	}
	switch n = follow(n); {
	case n == nil:
		return nil, nil
	case isScalar(t):
		return l.scalar(key, t, n)
	case t.Kind() == reflect.Slice:
		return l.list(key, t.Elem(), n)
	case t.Kind() == reflect.Map:
		return l.table(key, t, n)
	}
	tree := map[string]any{}
	return tree, l.section(tree, key, t, n)
}

func (l *layer) scalar(key string, t reflect.Type, n *yaml.Node) (any, error) {
	if n.Kind != yaml.ScalarNode {
		return nil, l.errorf(n, key, "takes one value; put it in quotes if it has brackets, braces or a colon")
	}
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		return nil, l.errorf(n, key, "YAML reads a leading ! as a tag; put the value in quotes")
	}
	if len(n.Value) > maxValue {
		return nil, l.errorf(n, key, "the value is longer than the limit of %v", Size(maxValue))
	}
	if err := checkRetentionUnit(key, n.Value); err != nil {
		return nil, l.errorf(n, key, "%v", err)
	}
	if _, err := parseScalar(t, n.Value); err != nil {
		return nil, l.errorf(n, key, "%v", err)
	}
	if t.Kind() == reflect.String && isPath(key) {
		return l.path(n.Value), nil
	}
	return n.Value, nil
}

func (l *layer) path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || l.dir == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(l.dir, path)
}

func (l *layer) list(key string, item reflect.Type, n *yaml.Node) (any, error) {
	nodes := n.Content
	switch {
	case n.Kind == yaml.ScalarNode && (isScalar(item) || n.Value == ""):
		nodes = splitList(n.Value, n.Line).Content
	case n.Kind != yaml.SequenceNode:
		nodes = []*yaml.Node{n}
	}
	var errs []error
	items := []any{}
	for _, node := range nodes {
		key := fmt.Sprintf("%s[%d]", key, len(items))
		l.places[key] = l.place(node)
		value, err := l.value(key, item, node)
		if errs = append(errs, err); value != nil {
			items = append(items, value)
		}
	}
	return items, errors.Join(errs...)
}

// table reads a map whose keys are the user's own.
func (l *layer) table(key string, t reflect.Type, n *yaml.Node) (any, error) {
	if n.Kind != yaml.MappingNode {
		return nil, l.errorf(n, key, "expected keys with values")
	}
	var errs []error
	tree := map[string]any{}
	for i := 0; i < len(n.Content); i += 2 {
		name := n.Content[i]
		if _, err := parseScalar(t.Key(), name.Value); err != nil {
			errs = append(errs, l.errorf(name, key, "%v", err))
		}
		value, err := l.value(join(key, name.Value), t.Elem(), n.Content[i+1])
		if errs = append(errs, err); value != nil {
			tree[name.Value] = value
		}
	}
	return tree, errors.Join(errs...)
}
