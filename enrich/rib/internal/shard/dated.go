package shard

import (
	"maps"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// dated is a value with its history, oldest first. It is zero before its first
// change. Views share it, so a change makes a copy.
type dated[V comparable] []change[V]

type change[V comparable] struct {
	from  schemas.Timestamp
	value V
}

func (d dated[V]) at(t schemas.Timestamp) (value V) {
	for i := len(d) - 1; i >= 0; i-- {
		if d[i].from <= t {
			return d[i].value
		}
	}
	return value
}

func (d dated[V]) changesAfter(t schemas.Timestamp) bool { return len(d) > 0 && d[len(d)-1].from > t }

// holds reports whether the value is the given one from a time on.
func (d dated[V]) holds(t schemas.Timestamp, value V) bool {
	return !d.changesAfter(t) && d.at(t) == value
}

// with returns d with another value from a time on.
func (d dated[V]) with(t schemas.Timestamp, value V) dated[V] {
	for len(d) > 0 && d[len(d)-1].from >= t {
		d = d[:len(d)-1]
	}
	if d.at(t) == value {
		return d
	}
	return append(slices.Clip(d), change[V]{t, value})
}

// since returns what lookups from a time on need, and from when that is exact.
func (d dated[V]) since(t schemas.Timestamp) (kept dated[V], exact schemas.Timestamp) {
	var zero V
	for len(d) > 1 && d[1].from <= t {
		d, exact = d[1:], d[1].from
	}
	if len(d) == 1 && d[0].value == zero {
		return nil, exact
	}
	return d, exact
}

// datedMap is a map of dated values. It is copied before the first change after
// a View.
type datedMap[K, V comparable] struct {
	values map[K]dated[V]
	owned  bool // no View has it
}

func (m *datedMap[K, V]) at(key K, t schemas.Timestamp) (value V) {
	if len(m.values) == 0 {
		return value
	}
	return m.values[key].at(t)
}

func (m *datedMap[K, V]) set(key K, t schemas.Timestamp, value V) {
	if d := m.values[key]; !d.holds(t, value) {
		m.put(key, d.with(t, value))
	}
}

func (m *datedMap[K, V]) put(key K, d dated[V]) {
	if !m.owned {
		shared := m.values
		m.values, m.owned = make(map[K]dated[V], len(shared)), true
		maps.Copy(m.values, shared)
	}
	if m.values[key] = d; len(d) == 0 {
		delete(m.values, key)
	}
}

// release gives up the history before a time, and returns from when the rest is exact.
func (m *datedMap[K, V]) release(before schemas.Timestamp) (exact schemas.Timestamp) {
	for key, d := range m.values {
		if kept, from := d.since(before); len(kept) < len(d) {
			m.put(key, kept)
			exact = max(exact, from)
		}
	}
	return exact
}

// rewind redates to t all changes between t and now.
func (m *datedMap[K, V]) rewind(t, now schemas.Timestamp) {
	for key, d := range m.values {
		m.set(key, t, d.at(now))
	}
}
