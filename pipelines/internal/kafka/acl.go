package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Denied names the missing right, if err is Kafka's refusal of an operation on a
// topic or group. Kafka's own error names neither. Any other error stays as it is.
func Denied(err error, operation, name string) error {
	kind := "topic"
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		kind = "group"
	} else if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return err
	}
	return fmt.Errorf("Kafka's ACLs must allow this user %s on %s %s; see docs/reference/kafka.md (%w)", operation, kind, name, err) //nolint:staticcheck // a proper name
}

// Produce returns once Kafka has the records.
func Produce(ctx context.Context, client *kgo.Client, records ...*kgo.Record) error {
	for _, result := range client.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return Denied(result.Err, "Write", result.Record.Topic)
		}
	}
	return nil
}

// FetchErr returns the first error of a poll.
func FetchErr(fetches kgo.Fetches) error {
	if errs := fetches.Errors(); len(errs) > 0 {
		return Denied(errs[0].Err, "Read", errs[0].Topic)
	}
	return nil
}
