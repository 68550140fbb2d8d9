package overlay

import (
	"context"

	"github.com/weirflow/weir/overlay/internal/store"
)

// Value is what a key of a store holds: a text, counter, set, list or map. It
// never changes. Its methods are:
//
//	Any() any                          // a string, int64, []string or map[string]string
//	Field(name string) (string, bool)  // one field of a map, or member of a set
//	Index(i int) (string, bool)        // one item of a list or set
//	Equal(Value) bool
type Value = store.Value

// Text makes a text. Adding appends to it, and subtracting trims a suffix.
func Text(text string) Value { return store.NewText(text) }

// Counter makes a counter.
func Counter(n int64) Value { return store.NewCounter(n) }

// Set makes a set.
func Set(items ...string) Value { return store.NewSet(items...) }

// List makes a list. Adding appends items, and subtracting removes each occurrence.
func List(items ...string) Value { return store.NewList(items...) }

// Map makes a map. Adding sets fields. Subtracting a set or a map removes those names.
func Map(fields map[string]string) Value { return store.NewMap(fields) }

// Change is one key's new state. It has the fields Kind, Key, Value and Expires,
// which is by the master's clock and zero for never. Removes reports whether
// the key is gone, and AppendBinary and UnmarshalBinary serve a [Backend].
type Change = store.Change

// ChangeKind says what happened to a key.
type ChangeKind = store.ChangeKind

// The kinds of change.
const (
	Inserted = store.Inserted
	Updated  = store.Updated
	Erased   = store.Erased
	Expired  = store.Expired
)

// The ways in which a write fails.
var (
	ErrExists    = store.ErrExists    // from PutUnique
	ErrKind      = store.ErrKind      // Add or Subtract met another type of value
	ErrTooLarge  = store.ErrTooLarge  // 1 KiB a key, 512 KiB a value, 256 MiB a store
	ErrBackend   = store.ErrBackend   // the master could not save it
	ErrBusy      = store.ErrBusy      // too many writes wait at this node
	ErrUncertain = store.ErrUncertain // it reached the master's channel, and no verdict came
)

// Backend makes a master durable.
type Backend interface {
	// Load returns changes that, applied in order, give the store's last state.
	Load(ctx context.Context) ([]Change, error)
	// Save returns once the changes are durable. Nobody sees them before that.
	Save(ctx context.Context, changes []Change) error
}
