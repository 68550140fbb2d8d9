package cli

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/overlay"
)

func TestSendLinesFailsOnceSubscribersHaveLeft(t *testing.T) {
	t.Parallel()
	const topic = "lines"
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	publisher, err := overlay.Start(overlay.Config{ID: "publisher", Listen: "127.0.0.1:0"})
	ok(err)
	defer publisher.Close()
	subscriber, err := overlay.Start(overlay.Config{ID: "subscriber", Peers: []string{publisher.Addr()}})
	ok(err)
	defer subscriber.Close()
	producer, err := publisher.Produce(topic)
	ok(err)
	defer producer.Close()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	go func() { _ = subscribeLines(ctx, subscriber, topic, func([]byte) error { return nil }) }()
	ok(producer.AwaitConsumers(t.Context(), 1))
	ok(sendLines(t.Context(), producer, strings.NewReader("first\n"), 1))
	ok(producer.Flush(t.Context()))
	leave()
	weirtest.Eventually(t, func() error {
		if len(producer.Consumers()) > 0 {
			return errors.New("the subscriber is still there")
		}
		return nil
	})
	if err := sendLines(t.Context(), producer, strings.NewReader("second\n"), 1); err == nil {
		t.Error("a line went to nobody, with no error")
	}
}
