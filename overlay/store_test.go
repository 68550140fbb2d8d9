package overlay

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

type memory struct{ changes []Change }

func (m *memory) Load(context.Context) ([]Change, error) { return m.changes, nil }

func (m *memory) Save(_ context.Context, changes []Change) error {
	m.changes = append(m.changes, changes...)
	return nil
}

func TestCloneOutlivesItsMaster(t *testing.T) {
	edge, ctx, disk := start(t, Config{ID: "edge"}), timeoutContext(t), &memory{}
	clone, err := edge.Clone("s")
	ok(t, err)
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	if err := clone.Put(brief, "withdrawn", Text(""), 0); !errors.Is(err, ErrNoMaster) {
		t.Errorf("a write with no master: %v", err)
	}
	seen := make(chan string, 10)
	go func() {
		_ = clone.Watch(ctx, func(changes []Change) error {
			for _, c := range changes {
				seen <- fmt.Sprint(c.Kind, " ", c.Key)
			}
			return nil
		})
	}()
	for _, key := range []string{"one", "two"} {
		core := start(t, Config{ID: "core"}, edge)
		master, err := core.Master(ctx, "s", disk)
		ok(t, err)
		ok(t, master.Put(ctx, key, Text("v"), 0))
		eventually(t, "the change", func() bool { return len(seen) > 0 })
		if got := <-seen; got != "insert "+key {
			t.Errorf("saw %s", got)
		}
		if err := clone.PutUnique(ctx, "one", Text(""), 0); !errors.Is(err, ErrExists) {
			t.Errorf("put-unique: %v", err)
		}
		master.Close()
		core.Close()
	}
	if keys, err := clone.Keys(ctx); err != nil || fmt.Sprint(keys) != "[one two]" || len(seen) > 0 {
		t.Errorf("with the master gone: %v, %v", keys, err)
	}
}

func TestStoreOperations(t *testing.T) {
	core, ctx := start(t, Config{ID: "core"}), timeoutContext(t)
	_, err := core.Master(ctx, "s", nil)
	ok(t, err)
	s, err := start(t, Config{ID: "edge"}, core).Clone("s")
	ok(t, err)
	holds := func(key string, want Value, exists bool) {
		t.Helper()
		got, _, err := s.Get(ctx, key)
		ok(t, err)
		if found, err := s.Exists(ctx, key); err != nil || found != exists || !got.Equal(want) {
			t.Errorf("%s holds %v; it exists: %v, %v", key, got.Any(), found, err)
		}
	}
	ok(t, s.Put(ctx, "empty", Text(""), 0))
	holds("empty", Value{}, true)
	holds("missing", Value{}, false)
	ok(t, s.Add(ctx, "list", List("a", "b", "c"), 0))
	ok(t, s.Subtract(ctx, "list", List("a"), 0))
	holds("list", List("b", "c"), true)
	ok(t, s.Erase(ctx, "list"))
	holds("list", Value{}, false)
	ok(t, s.Clear(ctx))
	holds("empty", Value{}, false)

	item, _ := Set("b", "a").Index(0)
	if field, _ := Map(map[string]string{"k": "v"}).Field("k"); item != "a" || field != "v" {
		t.Errorf("the first item is %q, and the field %q", item, field)
	}
}
