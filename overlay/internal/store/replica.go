// Package store replicates a key-value store from one master to any number of
// clones. It does no I/O: messages, ticks and the time go in, and Drain returns
// what to send.
//
// The master sends each clone a snapshot, and then every change, over one
// channel. Each clone sends its writes over a channel of its own. If either
// breaks, the clone attaches again and reports only the difference.
package store

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/codec"
)

// Limits, in bytes.
const (
	MaxKey   = 1 << 10
	MaxValue = 512 << 10
	MaxSize  = 256 << 20 // of all keys and values

	window    = 4 << 20
	chunkSize = 128 << 10
)

// maxPending is how many writes may wait at one node.
const maxPending = 1 << 14

// The ways in which a write fails.
var (
	ErrExists    = errors.New("the key exists")
	ErrKind      = errors.New("the key holds another type of value")
	ErrTooLarge  = errors.New("too large: a key may have 1 KiB, a value 512 KiB, a counter 64 bits and a store 256 MiB")
	ErrBackend   = errors.New("the master could not save the write")
	ErrDenied    = errors.New("the master takes no writes from this site")
	ErrBusy      = errors.New("too many writes wait for the master")
	ErrUncertain = errors.New("contact with the master was lost, so the write may or may not have been applied")
)

// verdicts gives each answer of a master its code on the wire.
var verdicts = []error{nil, ErrExists, ErrKind, ErrTooLarge, ErrBackend, ErrDenied}

// ChangeKind says what happened to a key.
type ChangeKind uint8

// The kinds of change.
const (
	Inserted ChangeKind = iota
	Updated
	Erased
	Expired
)

func (k ChangeKind) String() string { return [...]string{"insert", "update", "erase", "expire"}[k&3] }

// Change is one key's new state.
type Change struct {
	Kind    ChangeKind
	Key     string
	Value   Value     // empty after Erased and Expired
	Expires time.Time // by the master's clock; zero for never
}

// Removes reports whether the key is gone after the change.
func (c Change) Removes() bool { return c.Kind >= Erased }

// ParseChange decodes what Append wrote.
func ParseChange(b []byte) (Change, error) {
	r := codec.NewReader(b)
	c := readChange(&r)
	return c, r.Close()
}

// Append encodes the change.
func (c Change) Append(b []byte) []byte {
	b = c.Value.append(codec.AppendText(codec.AppendUint(b, c.Kind), c.Key))
	if c.Expires.IsZero() {
		return append(b, 0)
	}
	return codec.AppendUint(b, uint64(c.Expires.UnixMilli()))
}

func readChange(r *codec.Reader) Change {
	c := Change{Kind: ChangeKind(r.UpTo("change kind", int(Expired))), Key: r.Text("key", MaxKey), Value: readValue(r)}
	if ms := r.Uint("deadline"); ms != 0 {
		c.Expires = time.UnixMilli(int64(ms))
	}
	return c
}

func (c Change) size() int { return len(c.Key) + c.Value.size() }

// Op is a kind of write.
type Op uint8

// The kinds of write.
const (
	Put Op = iota
	PutUnique
	Erase
	Clear
	Add
	Subtract
)

func (o Op) String() string {
	return [...]string{"put", "put-unique", "erase", "clear", "add", "subtract"}[o]
}

// Write is a request to change the store.
type Write struct {
	ID    uint64 // names it in its Verdict
	Op    Op
	Key   string
	Value Value
	TTL   time.Duration // 0 clears the key's deadline
}

func (w Write) append(b []byte) []byte {
	b = codec.AppendText(codec.AppendUint(codec.AppendUint(b, w.ID), w.Op), w.Key)
	return codec.AppendUint(w.Value.append(b), uint64(w.TTL))
}

func parseWrite(b []byte) (Write, error) {
	r := codec.NewReader(b)
	w := Write{r.Uint("write id"), Op(r.UpTo("operation", int(Subtract))), r.Text("key", MaxKey), readValue(&r), time.Duration(r.Uint("lifetime"))}
	return w, r.Close()
}

// Verdict is the outcome of a write. It follows the changes that the write made.
type Verdict struct {
	ID  uint64
	Err error
}

// The first byte of an event from the master.
const (
	eventChanges     = iota // changes; before eventSnapshotEnd, part of the snapshot
	eventSnapshotEnd        // nothing
	eventVerdict            // write id, code
)

// Output is the work that a master or clone leaves to its owner.
type Output struct {
	Sends    []channel.Send
	Changes  []Change
	Verdicts []Verdict
}

// Replica is the part that masters and clones share: the data, and local writes
// that have not been passed on.
type Replica struct {
	entries map[string]Change
	queue   []Write
	out     Output
}

// Get returns a key's value.
func (r *Replica) Get(key string) (Value, bool) {
	entry, found := r.entries[key]
	return entry.Value, found
}

// Keys lists the keys, sorted.
func (r *Replica) Keys() []string { return slices.Sorted(maps.Keys(r.entries)) }

// Snapshot returns the whole store as insertions, sorted by key.
func (r *Replica) Snapshot() []Change {
	changes := make([]Change, 0, len(r.entries))
	for _, key := range r.Keys() {
		entry := r.entries[key]
		entry.Kind = Inserted
		changes = append(changes, entry)
	}
	return changes
}

// Write queues a write. Its verdict comes out of a later Drain.
func (r *Replica) Write(w Write) {
	switch {
	case len(w.Key) > MaxKey || w.Value.size() > MaxValue:
		r.answer(w.ID, ErrTooLarge)
	case len(r.queue) >= maxPending:
		r.answer(w.ID, ErrBusy)
	default:
		r.queue = append(r.queue, w)
	}
}

// Withdraw takes a write back, and reports whether it was still queued.
func (r *Replica) Withdraw(id uint64) bool {
	before := len(r.queue)
	r.queue = slices.DeleteFunc(r.queue, func(w Write) bool { return w.ID == id })
	return len(r.queue) < before
}

func (r *Replica) answer(id uint64, err error) {
	r.out.Verdicts = append(r.out.Verdicts, Verdict{id, err})
}

func (r *Replica) apply(c Change) {
	if c.Removes() {
		delete(r.entries, c.Key)
	} else {
		r.entries[c.Key] = c
	}
	r.out.Changes = append(r.out.Changes, c)
}

func (r *Replica) drain(sends ...[]channel.Send) Output {
	out := r.out
	r.out = Output{}
	out.Sends = append(out.Sends, slices.Concat(sends...)...)
	return out
}
