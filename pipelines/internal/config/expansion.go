package config

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// What YAML aliases may repeat, in all. A thousand exporters that share one list
// of 48 described ports repeat about 340,000 values and 3 MB.
const (
	maxRepeatedValues = 500_000
	maxRepeatedText   = 8 << 20
)

// extent is the size of a node with its aliases written out.
type extent struct{ values, text int }

// expansion measures a layer's YAML before any of it is read. It takes time in
// proportion to the text, however much the aliases stand for.
type expansion struct {
	anchors  map[*yaml.Node]extent // those measured to their end
	repeated extent
}

func (l *layer) measure(n *yaml.Node) (extent, error) {
	x := &l.expansion
	if n.Kind == yaml.AliasNode {
		size, whole := x.anchors[n.Alias]
		if !whole {
			return size, l.errorf(n, "", "the anchor %s refers to itself", n.Value)
		}
		x.repeated = extent{x.repeated.values + size.values, x.repeated.text + size.text}
		if x.repeated.values > maxRepeatedValues || x.repeated.text > maxRepeatedText {
			return size, l.errorf(n, "", "YAML aliases repeat more than the limit of %d values or %v; "+
				"give exporters shared settings by subnet, and %s",
				maxRepeatedValues, Size(maxRepeatedText), listsAdvice)
		}
		return size, nil
	}
	size := extent{1 + strings.Count(n.Value, ","), len(n.Value)} // text with commas may be a list
	for _, child := range n.Content {
		more, err := l.measure(child)
		if err != nil {
			return size, err
		}
		size = extent{size.values + more.values, size.text + more.text}
	}
	if n.Anchor != "" {
		x.anchors[n] = size
	}
	return size, nil
}
