package overlay

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
)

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
