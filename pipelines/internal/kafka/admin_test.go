package kafka

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDeleteBeforeAcceptsAnOffsetThatIsAlreadyGone(t *testing.T) {
	r := newRig(t, 1)
	const topic = "trimmed"
	_, err := kadm.NewClient(r.client).CreateTopic(t.Context(), 1, 1, nil, topic)
	must(t, err)
	for range 4 {
		must(t, Produce(t.Context(), r.client, &kgo.Record{Topic: topic}))
	}
	must(t, DeleteBefore(t.Context(), r.client, topic, 0, 3))
	must(t, DeleteBefore(t.Context(), r.client, topic, 0, 2))
	if err := DeleteBefore(t.Context(), r.client, topic, 0, 5); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("an offset past the end gives %v", err)
	}
}
