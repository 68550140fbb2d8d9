package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tested is a node with its log and events.
type tested struct {
	*Node
	mu     sync.Mutex
	log    bytes.Buffer
	events []string
}

func (n *tested) Write(b []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(b)
}

func (n *tested) logged(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.log.String(), text)
}

func (n *tested) seen() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.events, ", ")
}

func start(t *testing.T, c Config, peers ...*tested) *tested {
	t.Helper()
	n := &tested{}
	c.Listen, c.Log = "127.0.0.1:0", slog.New(slog.NewTextHandler(n, nil))
	if c.LinkTimeout == 0 {
		c.LinkTimeout = time.Minute // a busy machine must not cut links
	}
	c.OnEvent = func(e Event) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.events = append(n.events, string(e.Kind)+" "+e.Node)
	}
	for _, peer := range peers {
		c.Peers = append(c.Peers, peer.Addr())
	}
	var err error
	if n.Node, err = Start(c); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

func timeoutContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := timeoutContext(t); !done(); {
		if !sleepFor(ctx, 10*time.Millisecond) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count(t *testing.T, n *tested, prefix string) *atomic.Int64 {
	var received atomic.Int64
	_, err := n.Subscribe(prefix, func(Message) { received.Add(1) })
	ok(t, err)
	return &received
}

func TestHopSplitsBatchesByPath(t *testing.T) {
	const each = 5000
	hub := start(t, Config{ID: "hub", Compress: true})
	source, left, right := start(t, Config{ID: "source"}, hub), start(t, Config{ID: "left"}, hub), start(t, Config{ID: "right"}, hub)
	var next [2]atomic.Int64
	for i, n := range []*tested{left, right} {
		topics := []string{n.ID(), "both"}
		for _, prefix := range topics {
			_, err := n.Subscribe(prefix, func(m Message) {
				k := next[i].Add(1) - 1
				if m.Source != "source" || m.Topic != topics[k%2] || string(m.Payload) != fmt.Sprint("payload ", k/2) {
					t.Errorf("message %d at %s: %s %s %s", k, n.ID(), m.Source, m.Topic, m.Payload)
				}
			})
			ok(t, err)
		}
	}
	ctx := timeoutContext(t)
	ok(t, source.AwaitSubscribers(ctx, "both", 2))
	for i := range each {
		for _, topic := range []string{"left", "right", "nobody", "both"} {
			ok(t, source.Publish(ctx, topic, fmt.Append(nil, "payload ", i)))
		}
	}
	eventually(t, "the messages", func() bool { return next[0].Load()+next[1].Load() == 4*each })
	if s := hub.Stats(); s.Forwarded != 4*each || s.Delivered != 0 || s.BytesSent > s.BytesReceived {
		t.Errorf("the hub, which compresses, counts %+v", s)
	}
}

func TestPublishCarriesTheLargestMessage(t *testing.T) {
	hub := start(t, Config{ID: "hub", Compress: true})
	a, b := start(t, Config{ID: "a"}, hub), start(t, Config{ID: "b"}, hub)
	received, ctx := count(t, b, ""), timeoutContext(t)
	ok(t, a.AwaitSubscribers(ctx, "t", 1))
	for _, size := range []int{0, MaxPayload, 1} {
		ok(t, a.Publish(ctx, "t", make([]byte, size)))
	}
	eventually(t, "the messages", func() bool { return received.Load() == 3 })
	if a.Publish(ctx, "t", make([]byte, MaxPayload+1)) == nil || a.Publish(ctx, "\x00pt", nil) == nil {
		t.Error("an oversized payload or a reserved topic was taken")
	}
	if a.Close(); !errors.Is(a.Publish(ctx, "t", nil), ErrClosed) {
		t.Error("a closed node published")
	}
}

func TestPublishDoesNotAllocatePerMessage(t *testing.T) {
	const messages = 200_000
	hub := start(t, Config{ID: "hub"})
	a, b := start(t, Config{ID: "a"}, hub), start(t, Config{ID: "b"}, hub)
	received, ctx, payload := count(t, b, ""), timeoutContext(t), make([]byte, 16)
	ok(t, a.AwaitSubscribers(ctx, "t", 1))
	allocations := testing.AllocsPerRun(1, func() {
		for i := range messages {
			ok(t, a.Publish(ctx, "abc"[i%3:], payload))
		}
		eventually(t, "the messages", func() bool { return received.Load() == messages })
		received.Store(0)
	})
	if allocations > messages/20 {
		t.Errorf("%v allocations for %d messages over two links", allocations, messages)
	}
}

func TestPeersDialEachOtherAndDisconnect(t *testing.T) {
	a, b := start(t, Config{ID: "a"}), start(t, Config{ID: "b"})
	a.SetPeers(a.Addr(), b.Addr())
	b.SetPeers(a.Addr())
	eventually(t, "both dials", func() bool { return len(a.Peers()) == 1 && a.Peers()[0].Up && b.Peers()[0].Up })
	b.Close()
	eventually(t, "a's events", func() bool { return a.seen() == "discovered b, added b, removed b, unreachable b" })

	c := start(t, Config{ID: "c"}, a)
	ok(t, a.Await(timeoutContext(t), "c"))
	c.SetPeers()
	eventually(t, "c's events", func() bool { return c.seen() == "discovered a, added a, removed a, unreachable a" })
}

func TestUnsubscribeStopsTraffic(t *testing.T) {
	a := start(t, Config{ID: "a"})
	b, ctx := start(t, Config{ID: "b"}, a), timeoutContext(t)
	unsubscribe, err := b.Subscribe("gone", func(m Message) { t.Errorf("got %s", m.Topic) })
	ok(t, err)
	ok(t, a.AwaitSubscribers(ctx, "gone", 1))
	unsubscribe()
	received := count(t, b, "kept")
	ok(t, a.AwaitSubscribers(ctx, "kept", 1))
	ok(t, a.Publish(ctx, "gone", nil))
	ok(t, a.Publish(ctx, "kept", nil))
	eventually(t, "the message", func() bool { return received.Load() == 1 })
	if n := b.Stats().Delivered; n != 1 {
		t.Errorf("%d messages reached b", n)
	}
}

func TestPublishIsNotDelayedByAStalledSubscriber(t *testing.T) {
	hub := start(t, Config{ID: "hub", LinkQueue: 1 << 20})
	source, fast, slow := start(t, Config{ID: "source"}, hub), start(t, Config{ID: "fast"}, hub), start(t, Config{ID: "slow"}, hub)
	ctx, arrived := timeoutContext(t), make(chan struct{}, 1)
	_, err := slow.Subscribe("t", func(Message) { <-ctx.Done() })
	ok(t, err)
	_, err = fast.Subscribe("t", func(Message) { arrived <- struct{}{} })
	ok(t, err)
	ok(t, source.AwaitSubscribers(ctx, "t", 2))
	for payload := make([]byte, 200<<10); hub.Stats().QueueFull < 10; {
		ok(t, source.Publish(ctx, "t", payload))
		ok(t, fast.sleep(ctx, arrived))
	}
}

func TestChannelOutlivesItsPath(t *testing.T) {
	const events = 3000
	source := start(t, Config{ID: "source", Window: 64 << 10})
	first, second := start(t, Config{ID: "first"}, source), start(t, Config{ID: "second"}, source)
	sink, ctx := start(t, Config{ID: "sink"}, first, second), timeoutContext(t)
	eventually(t, "both paths", func() bool { return len(source.Paths("source")["sink"]) == 2 })
	var got []string
	consuming, stop := context.WithCancel(ctx)
	var consumer sync.WaitGroup
	consumer.Go(func() {
		_ = sink.Consume(consuming, "", func(ctx context.Context, s *Stream) {
			for batch, err := s.Receive(ctx); err == nil; batch, err = s.Receive(ctx) {
				for _, event := range batch {
					got = append(got, string(event))
				}
			}
		})
	})
	p, err := source.Produce("numbers")
	ok(t, err)
	ok(t, p.AwaitConsumers(ctx, 1))
	var want []string
	for i := range events {
		if i == events/2 { // the hop in use starts to drop all that it is given
			first.out.mu.Lock()
			first.out.limit = 0
			first.out.mu.Unlock()
			time.AfterFunc(tick, first.Close)
		}
		want = append(want, fmt.Sprint(i))
		ok(t, p.Send(ctx, []byte(want[i])))
	}
	ok(t, p.Flush(ctx))
	stop()
	consumer.Wait()
	if !slices.Equal(got, want) {
		t.Errorf("got %d events, and not the %d in order", len(got), len(want))
	}
}

func TestFlushNamesAConsumerThatLeft(t *testing.T) {
	a := start(t, Config{ID: "a"})
	b, ctx := start(t, Config{ID: "b"}, a), timeoutContext(t)
	go func() { _ = b.Consume(ctx, "", func(ctx context.Context, s *Stream) { _, _ = s.Receive(ctx) }) }()
	p, err := a.Produce("c")
	ok(t, err)
	ok(t, p.AwaitConsumers(ctx, 1))
	ok(t, p.Send(ctx, []byte("never acknowledged")))
	if err := p.Flush(ctx); !errors.Is(err, ErrBroken) {
		t.Errorf("got %v", err)
	}
}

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
