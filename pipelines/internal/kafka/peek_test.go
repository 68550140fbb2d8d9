package kafka

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPeekFetchesOnlyTheBatchesThatItVisits(t *testing.T) {
	r := newRig(t, 3)
	const topic, partitions = "peeked", 4
	_, err := kadm.NewClient(r.client).CreateTopic(t.Context(), partitions, 1, nil, topic)
	must(t, err)
	var fetches atomic.Int32
	r.fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		fetches.Add(1)
		return nil, nil, false
	})
	for p := range int32(partitions) { // on several leaders
		for i := range byte(6) { // a batch each
			must(t, Produce(t.Context(), r.client, &kgo.Record{Topic: topic, Partition: p, Value: []byte{i}}))
		}
		for _, c := range []struct {
			span Span
			want []byte
		}{{Span{2, 6}, []byte{2, 3, 4}}, {Span{0, 2}, []byte{0, 1}}, {Span{6, 6}, nil}} {
			var got []byte
			fetches.Store(0)
			must(t, Peek(t.Context(), r.client, topic, p, c.span, func(record *kgo.Record) error {
				if got = append(got, record.Value...); record.Offset == 4 {
					return ErrStop
				}
				return nil
			}))
			if !slices.Equal(got, c.want) || int(fetches.Load()) != len(c.want) {
				t.Errorf("partition %d, %v: read %v in %d fetches, want %v in one each", p, c.span, got, fetches.Load(), c.want)
			}
		}
	}
	must(t, DeleteBefore(t.Context(), r.client, topic, 0, 3))
	if err := Peek(t.Context(), r.client, topic, 0, Span{1, 6}, nil); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("a trimmed offset gives %v", err)
	}
}
