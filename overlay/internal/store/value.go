package store

import (
	"maps"
	"slices"
	"strings"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// Kind is a value's type.
type Kind uint8

// The types of value.
const (
	Text Kind = iota
	Counter
	Set
	List
	Map
)

// Value is what a key holds. It never changes; the zero Value is an empty text.
type Value struct {
	kind   Kind
	text   string
	count  int64
	items  []string // sorted, for a set
	fields map[string]string
}

// NewText makes a text.
func NewText(text string) Value { return Value{text: text} }

// NewCounter makes a counter.
func NewCounter(n int64) Value { return Value{kind: Counter, count: n} }

// NewSet makes a set.
func NewSet(items ...string) Value {
	return Value{kind: Set, items: slices.Compact(slices.Sorted(slices.Values(items)))}
}

// NewList makes a list.
func NewList(items ...string) Value { return Value{kind: List, items: slices.Clone(items)} }

// NewMap makes a map.
func NewMap(fields map[string]string) Value {
	v := Value{kind: Map, fields: map[string]string{}}
	maps.Copy(v.fields, fields)
	return v
}

// Any returns a copy of the content: a string, an int64, a []string for a set
// or a list, or a map[string]string.
func (v Value) Any() any {
	switch v.kind {
	case Counter:
		return v.count
	case Set, List:
		return append([]string{}, v.items...)
	case Map:
		return maps.Clone(v.fields)
	default:
		return v.text
	}
}

// Field returns one field of a map, or one member of a set.
func (v Value) Field(name string) (string, bool) {
	if v.kind == Set {
		if _, found := slices.BinarySearch(v.items, name); found {
			return name, true
		}
	}
	text, found := v.fields[name]
	return text, found
}

// Index returns one item of a list, or of a set in sorted order.
func (v Value) Index(i int) (string, bool) {
	if i < 0 || i >= len(v.items) {
		return "", false
	}
	return v.items[i], true
}

// Equal reports whether two values have the same type and content.
func (v Value) Equal(w Value) bool {
	return v.kind == w.kind && v.text == w.text && v.count == w.count &&
		slices.Equal(v.items, w.items) && maps.Equal(v.fields, w.fields)
}

func (v Value) plus(w Value) (Value, error) {
	if v.kind != w.kind {
		return v, ErrKind
	}
	switch v.kind {
	case Counter:
		sum := v.count + w.count
		if (sum > v.count) != (w.count > 0) {
			return v, ErrTooLarge
		}
		return NewCounter(sum), nil
	case Set:
		return NewSet(slices.Concat(v.items, w.items)...), nil
	case List:
		return Value{kind: List, items: slices.Concat(v.items, w.items)}, nil
	case Map:
		sum := NewMap(v.fields)
		maps.Copy(sum.fields, w.fields)
		return sum, nil
	default:
		return NewText(v.text + w.text), nil
	}
}

func (v Value) minus(w Value) (Value, error) {
	if v.kind != w.kind && (v.kind != Map || w.kind != Set) {
		return v, ErrKind
	}
	switch v.kind {
	case Counter:
		rest := v.count - w.count
		if (rest < v.count) != (w.count > 0) {
			return v, ErrTooLarge
		}
		return NewCounter(rest), nil
	case Set, List:
		unwanted := NewSet(w.items...)
		v.items = slices.DeleteFunc(slices.Clone(v.items), unwanted.has)
		return v, nil
	case Map:
		rest := NewMap(v.fields)
		maps.DeleteFunc(rest.fields, func(name, _ string) bool { return w.has(name) })
		return rest, nil
	default:
		return NewText(strings.TrimSuffix(v.text, w.text)), nil
	}
}

func (v Value) has(name string) bool {
	_, found := v.Field(name)
	return found
}

// size is at least the length of the value's encoding.
func (v Value) size() int {
	const lengthLen = 3
	n := 16 + len(v.text)
	for _, item := range v.items {
		n += lengthLen + len(item)
	}
	for name, text := range v.fields {
		n += 2*lengthLen + len(name) + len(text)
	}
	return n
}

func (v Value) append(b []byte) []byte {
	b = codec.AppendUint(b, v.kind)
	switch v.kind {
	case Counter:
		return codec.AppendUint(b, uint64(v.count))
	case Set, List:
		return codec.AppendList(b, v.items)
	case Map:
		b = codec.AppendUint(b, len(v.fields))
		for _, name := range slices.Sorted(maps.Keys(v.fields)) {
			b = codec.AppendText(codec.AppendText(b, name), v.fields[name])
		}
		return b
	default:
		return codec.AppendText(b, v.text)
	}
}

func readValue(r *codec.Reader) Value {
	switch Kind(r.UpTo("value type", int(Map))) {
	case Counter:
		return NewCounter(int64(r.Uint("counter")))
	case Set:
		return NewSet(r.List("set", MaxValue, MaxValue)...)
	case List:
		return NewList(r.List("list", MaxValue, MaxValue)...)
	case Map:
		v := NewMap(nil)
		for range r.Count("field count", MaxValue) {
			name := r.Text("field name", MaxValue)
			v.fields[name] = r.Text("field", MaxValue)
		}
		return v
	default:
		return NewText(r.Text("text", MaxValue))
	}
}
