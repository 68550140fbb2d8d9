package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const envPrefix = "WEIR_"

// pairLayer reads one setting from a flag or a variable.
func pairLayer(name, key, value string) (*layer, error) {
	l, n := newLayer(name), textNode(value)
	return l, l.set(l.tree, "", configType, n, strings.TrimSpace(key), n)
}

func flagLayer(pair string) (*layer, error) {
	key, value, ok := strings.Cut(pair, "=")
	if !ok {
		return nil, fmt.Errorf("--set %s: write key=value", pair)
	}
	return pairLayer("--set", key, value)
}

// variableLayer reads a variable of the environment. It returns nil for one
// that is no setting, such as those that Kubernetes makes for a service named weir.
func variableLayer(variable string) (*layer, error) {
	name, value, _ := strings.Cut(variable, "=")
	key, ours := strings.CutPrefix(name, envPrefix)
	if !ours {
		return nil, nil
	}
	key = strings.ReplaceAll(strings.ToLower(key), "__", ".")
	if _, t, top := findKey(configType, key); strings.Contains(key, ".") || (top && !isSection(t)) {
		return pairLayer(name, key, value)
	}
	for _, s := range settingsOf("", reflect.Zero(configType)) {
		if strings.ReplaceAll(s.key, ".", "_") == key {
			return nil, fmt.Errorf("%s: a section and its key are separated by two underscores; write %s", name, variableName(s.key))
		}
	}
	return nil, nil
}

func variableName(key string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "__"))
}

// textNode stands for text from a flag or a variable. Unlike the nodes of
// parsed YAML, it has no line.
func textNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// expand reads a textNode as its key's type needs. Text for a single value is
// taken as it is, so that a password needs no quoting.
func (l *layer) expand(key string, t reflect.Type, n *yaml.Node) (*yaml.Node, error) {
	if n.Kind != yaml.ScalarNode || n.Line > 0 {
		return n, nil
	}
	text := strings.TrimSpace(n.Value)
	switch {
	case text == `""` || text == "''":
		return textNode(""), nil
	case isScalar(t) || text == "":
		return n, nil
	}
	var doc yaml.Node
	err := yaml.Unmarshal([]byte(text), &doc)
	parsed := textNode("")
	if err == nil && len(doc.Content) > 0 {
		parsed = doc.Content[0]
		if _, err := l.measure(parsed); err != nil {
			return nil, err
		}
	}
	if t.Kind() == reflect.Slice && isScalar(t.Elem()) {
		nested := func(n *yaml.Node) bool { return n.Kind != yaml.ScalarNode }
		if parsed.Kind == yaml.SequenceNode && !slices.ContainsFunc(parsed.Content, nested) {
			return parsed, nil
		}
		// Addresses such as :2055 and [::1]:2055 are not YAML within a list.
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			text = text[1 : len(text)-1]
		}
		return splitList(text, 0), nil
	}
	if err != nil && unknownAlias.MatchString(err.Error()) { // its text may be a secret
		return nil, l.errorf(n, key, "YAML reads a leading * as an alias; put the value in quotes")
	}
	if err != nil {
		return nil, l.errorf(n, key, "expected YAML, such as {key: value} or [{key: value}]: %v", err)
	}
	return parsed, nil
}

// splitList reads items that are separated by commas.
func splitList(text string, line int) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Line: line}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.Trim(item, " \t\r\n\"'"); item != "" {
			list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: item, Line: line})
		}
	}
	return list
}
