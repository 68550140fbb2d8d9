package overlay

import (
	"github.com/weirflow/weir/overlay/internal/store"
)

// Value is what a key of a store holds: a text, counter, set, list or map. It
// never changes. The zero Value is an empty text.
type Value struct{ v store.Value }

// Text makes a text. Adding appends to it, and subtracting trims a suffix.
func Text(text string) Value { return Value{store.NewText(text)} }

// Counter makes a counter.
func Counter(n int64) Value { return Value{store.NewCounter(n)} }

// Set makes a set.
func Set(items ...string) Value { return Value{store.NewSet(items...)} }

// List makes a list. Adding appends items, and subtracting removes each occurrence.
func List(items ...string) Value { return Value{store.NewList(items...)} }

// Map makes a map. Adding sets fields. Subtracting a set or a map removes those names.
func Map(fields map[string]string) Value { return Value{store.NewMap(fields)} }

// Any returns a copy of the content: a string, an int64, a []string for a set
// or a list, or a map[string]string.
func (v Value) Any() any { return v.v.Any() }

// Field returns one field of a map, or one member of a set.
func (v Value) Field(name string) (string, bool) { return v.v.Field(name) }

// Index returns one item of a list, or of a set in sorted order.
func (v Value) Index(i int) (string, bool) { return v.v.Index(i) }

// Equal reports whether two values have the same type and content.
func (v Value) Equal(w Value) bool { return v.v.Equal(w.v) }
