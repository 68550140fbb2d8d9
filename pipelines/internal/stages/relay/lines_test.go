package relay

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestLinesThatNobodyTookAreAnError(t *testing.T) {
	t.Parallel()
	hub := newSite(t, "hub", 0, config.Relay{})
	visit := func() *Visit {
		v, err := Join(t.Context(), hub.config, weirtest.Patience, nil)
		ok(t, err)
		t.Cleanup(v.Close)
		return v
	}
	publisher, subscriber := visit(), visit()
	producer, err := publisher.Produce(topic)
	ok(t, err)
	defer producer.Close()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	go func() { _ = subscriber.Subscribe(ctx, topic, func([]byte) error { return nil }) }()
	ok(t, producer.AwaitConsumers(t.Context(), 1))
	ok(t, sendLines(t.Context(), producer, strings.NewReader("first\n"), 1))
	ok(t, producer.Flush(t.Context()))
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
