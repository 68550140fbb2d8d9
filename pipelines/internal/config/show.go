package config

import (
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// WriteYAML writes every setting, as a file that Load reads. Secrets are hidden.
func (c *Config) WriteYAML(w io.Writer) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(toNode(reflect.ValueOf(c).Elem(), false)); err != nil {
		return err
	}
	return encoder.Close()
}

// secretParameter matches a part of a URL's query that carries credentials.
var secretParameter = regexp.MustCompile(`(?i)([?&][^=&]*(?:token|key|secret|pass|sig|auth|credential)[^=&]*=)[^&]+`)

// toNode turns a value into YAML. Within a list, where every default is zero,
// keys with zero values are left out.
func toNode(value reflect.Value, inList bool) *yaml.Node {
	t := value.Type()
	switch {
	case isScalar(t):
		n := textNode(formatScalar(value))
		if t.Kind() == reflect.String || n.Value == "" {
			n.Tag = "!!str"
		}
		return n
	case t.Kind() == reflect.Slice:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		if isScalar(t.Elem()) {
			n.Style = yaml.FlowStyle
		}
		for _, item := range value.Seq2() {
			n.Content = append(n.Content, toNode(item, true))
		}
		return n
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	if t.Kind() == reflect.Map {
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(formatScalar(a), formatScalar(b)) })
		for _, key := range keys {
			n.Content = append(n.Content, toNode(key, true), toNode(value.MapIndex(key), true))
		}
		return n
	}
	for name, field := range keysOf(t) {
		if v := value.FieldByIndex(field.Index); !inList || !v.IsZero() {
			child := toNode(v, inList)
			if isPath(name) {
				makeAbsolute(child)
			} else if strings.HasSuffix(name, "url") {
				child.Value = secretParameter.ReplaceAllString(child.Value, "${1}"+hidden)
			} else if name == "command" && len(child.Content) > 1 {
				for _, argument := range child.Content[1:] { // any may be a token
					argument.Value = hidden
				}
			}
			n.Content = append(n.Content, textNode(name), child)
		}
	}
	return n
}

// placeholders finds the secrets that still read as WriteYAML hid them.
func (c *Config) placeholders() (errs []error) {
	walk("", reflect.ValueOf(c).Elem(), func(key string, value reflect.Value) bool {
		if (value.Type() == reflect.TypeFor[Secret]() || strings.Contains(key, ".command[")) && value.String() == hidden ||
			strings.HasSuffix(key, "url") && strings.Contains(value.String(), "="+hidden) {
			errs = append(errs, fmt.Errorf("%s: %s is how `weir config show` hides a secret; replace it with the real value", key, hidden))
		}
		return true
	})
	return errs
}

// makeAbsolute keeps paths right wherever the YAML is saved.
func makeAbsolute(n *yaml.Node) {
	if path, err := filepath.Abs(n.Value); err == nil && n.Value != "" && n.Tag == "!!str" {
		n.Value = path
	}
	for _, item := range n.Content {
		makeAbsolute(item)
	}
}

// text writes a setting's value on one line, as --set takes it.
func (s setting) text() string {
	if isScalar(s.value.Type()) {
		return toNode(s.value, false).Value
	}
	n := toNode(s.value, false)
	n.Style = yaml.FlowStyle
	text, _ := yaml.Marshal(n) // toNode makes only nodes that can be written
	return strings.TrimSpace(string(text))
}
