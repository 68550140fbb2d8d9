package bmplog

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

// resendTopic holds a record for each session that a worker wants closed, in the form of that
// session's closed event. A request names one session, so reading an old request, or the same
// one twice, does nothing.
var resendTopic = kafka.Topic{Name: schemas.TopicResend, Partitions: 1, Retention: time.Hour}

// RequestResend asks the collector that has a session to close it, so that the
// router connects again and sends all its routes.
func (l *Log) RequestResend(ctx context.Context, router schemas.RouterID, session uint64) error {
	request := schemas.BMPRecord{Time: schemas.At(time.Now()), Router: router, Kind: schemas.BMPClosed, Session: session}
	return kafka.Produce(ctx, l.Client, &kgo.Record{Topic: resendTopic.Name, Value: request.AppendRecord(nil)})
}

// FollowResendRequests calls obey with each request, until it fails or ctx ends.
func FollowResendRequests(ctx context.Context, cluster kafka.Cluster, obey func(router schemas.RouterID, session uint64)) error {
	client, err := cluster.NewClient(ctx)
	if err != nil {
		return err
	}
	_, err = cluster.EnsureTopic(ctx, client, resendTopic)
	client.Close()
	requests := statelog.Tail{Kafka: cluster, Topic: resendTopic.Name, Next: statelog.Oldest}
	defer requests.Close()
	for err == nil {
		var records []*kgo.Record
		records, err = requests.Poll(ctx)
		for _, record := range records {
			var request schemas.BMPRecord
			if request.ParseRecord(record.Value) == nil && request.Kind == schemas.BMPClosed {
				obey(request.Router, request.Session)
			}
		}
	}
	return err
}
