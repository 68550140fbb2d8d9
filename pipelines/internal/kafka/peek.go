package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Peek is like Cluster.Scan, for a visit that stops within the first few records. It
// reads one batch at a time, through a client that is connected already.
func Peek(ctx context.Context, client *kgo.Client, topic string, partition int32, span Span, visit func(*kgo.Record) error) error {
	for span.Start < span.End {
		records, next, err := fetchBatch(ctx, client, topic, partition, span.Start)
		if err != nil {
			return fmt.Errorf("reading partition %d of %s: %w", partition, topic, Denied(err, "Read", topic))
		}
		for _, record := range records {
			if record.Offset >= span.End {
				break
			}
			if err := visit(record); errors.Is(err, ErrStop) {
				return nil
			} else if err != nil {
				return err
			}
		}
		span.Start = next
	}
	return nil
}

// fetchBatch returns a batch's committed records from an offset on, and the offset after it.
func fetchBatch(ctx context.Context, client *kgo.Client, topic string, partition int32, offset int64) ([]*kgo.Record, int64, error) {
	found, err := lookUp(ctx, client, topic)
	if err != nil {
		return nil, 0, err
	}
	i := slices.IndexFunc(found.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == partition })
	if i < 0 {
		return nil, 0, kerr.UnknownTopicOrPartition
	} else if found.Partitions[i].Leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, 1 // the first batch comes whole
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MinBytes, request.MaxWaitMillis = 1, 1, int32(scanTimeout.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: found.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	answer, err := client.Broker(int(found.Partitions[i].Leader)).RetriableRequest(ctx, request)
	if err != nil {
		return nil, 0, err
	}
	response, _ := answer.(*kmsg.FetchResponse) // the answer to a fetch
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, 0, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, errors.New("the broker's reply does not name the partition")
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: offset, IsolationLevel: kgo.ReadCommitted()},
		&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err == nil && next <= offset {
		return nil, 0, fmt.Errorf("the broker sent no record at offset %d", offset)
	}
	return fetched.Records, next, fetched.Err
}
