package overlay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestChannelDeliversInOrderWhenAHopFails(t *testing.T) {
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
