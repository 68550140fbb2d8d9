package kafka

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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

func TestCommittedWaitsForANewClustersCoordinator(t *testing.T) {
	r := newRig(t, 1)
	const refusals = 3
	var asked atomic.Int32
	r.fake.ControlKey(int16(kmsg.FindCoordinator), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		response.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{{Key: "g", ErrorCode: kerr.CoordinatorNotAvailable.Code}}
		return response, nil, asked.Add(1) <= refusals
	})
	k, _ := r.process()
	client, err := k.NewLazyClient(kgo.RequestRetries(0))
	must(t, err)
	defer client.Close()
	if _, err := Committed(t.Context(), client, "g"); err != nil || asked.Load() <= refusals {
		t.Errorf("after %d requests for the coordinator: %v", asked.Load(), err)
	}
}
