package overlay

import (
	"context"
	"time"

	"github.com/weirflow/weir/overlay/internal/store"
)

// ChangeKind says what happened to a key.
type ChangeKind uint8

// The kinds of change.
const (
	Inserted = ChangeKind(store.Inserted)
	Updated  = ChangeKind(store.Updated)
	Erased   = ChangeKind(store.Erased)
	Expired  = ChangeKind(store.Expired)
)

// String returns "insert", "update", "erase" or "expire".
func (k ChangeKind) String() string { return store.ChangeKind(k).String() }

// Change is one key's new state.
type Change struct {
	Kind    ChangeKind
	Key     string
	Value   Value     // empty after Erased and Expired
	Expires time.Time // by the master's clock; zero for never
}

// Removes reports whether the key is gone after the change.
func (c Change) Removes() bool { return c.inner().Removes() }

// AppendBinary encodes the change, for a [Backend].
func (c Change) AppendBinary(b []byte) ([]byte, error) { return c.inner().Append(b), nil }

// UnmarshalBinary decodes what AppendBinary wrote.
func (c *Change) UnmarshalBinary(b []byte) error {
	parsed, err := store.ParseChange(b)
	*c = changeOf(parsed)
	return err
}

// Backend makes a master durable.
type Backend interface {
	// Load returns changes that, applied in order, give the store's last state.
	Load(ctx context.Context) ([]Change, error)
	// Save returns once the changes are durable. Nobody sees them before that.
	Save(ctx context.Context, changes []Change) error
}

func (c Change) inner() store.Change {
	return store.Change{Kind: store.ChangeKind(c.Kind), Key: c.Key, Value: c.Value.v, Expires: c.Expires}
}

func changeOf(c store.Change) Change {
	return Change{ChangeKind(c.Kind), c.Key, Value{c.Value}, c.Expires}
}

func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}
