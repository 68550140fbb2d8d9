package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	renewInterval = 2 * time.Second
	leasePoll     = time.Second
	// A claim expires after this many polls with no renewal. Counting polls, and not time, means
	// that an outage of Kafka costs nobody the lease.
	leasePolls  = 15
	claimFormat = "1 %s %d %d"
)

var errLeaseLost = errors.New("another relay has taken this import over")

// claim says which process imports a source. The zero value says that none does.
type claim struct {
	node     string
	started  int64 // the process's start, in nanoseconds
	renewals int64
}

// lease lets one relay at a time write a source's records and checkpoints. It
// is the metadata of a committed offset. Kafka does not enforce it, so a relay
// that stalls in the middle of a round can still finish that round.
type lease struct {
	client  *kgo.Client
	source  source
	own     claim
	renewed time.Time
}

// takeLease waits until no other live relay imports the source.
func takeLease(ctx context.Context, client *kgo.Client, s source, own claim, poll time.Duration) (*lease, error) {
	l := &lease{client: client, source: s, own: own}
	var last claim
	for unchanged := 0; ; unchanged++ {
		held, err := l.read(ctx)
		if err != nil {
			return nil, err
		}
		if held != last {
			last, unchanged = held, 0
		}
		restarted := held.node == own.node && held.started <= own.started
		if held == (claim{}) || restarted || unchanged == leasePolls {
			l.own.renewals = held.renewals
			return l, l.renew(ctx)
		}
		if !retry.Sleep(ctx, poll) {
			return nil, ctx.Err()
		}
	}
}

// hold renews the lease if that is due, and fails if it is lost.
func (l *lease) hold(ctx context.Context) error {
	if time.Since(l.renewed) < renewInterval {
		return nil
	}
	if err := l.confirm(ctx); err != nil {
		return err
	}
	return l.renew(ctx)
}

// confirm asks Kafka whether the lease is still this process's.
func (l *lease) confirm(ctx context.Context) error {
	held, err := l.read(ctx)
	if err == nil && held != l.own {
		return errLeaseLost
	}
	return err
}

func (l *lease) renew(ctx context.Context) error {
	l.own.renewals++
	l.renewed = time.Now()
	return l.write(ctx, fmt.Sprintf(claimFormat, l.own.node, l.own.started, l.own.renewals))
}

// release lets the next relay take the lease without waiting.
func (l *lease) release(ctx context.Context) error { return l.write(ctx, "") }

func (l *lease) group() string { return l.source.group() + ".lease" }

func (l *lease) read(ctx context.Context) (held claim, err error) {
	offsets, err := kafka.Committed(ctx, l.client, l.group())
	if err != nil {
		return held, err
	}
	offset, _ := offsets.Lookup(l.source.topic, 0)
	if offset.Metadata == "" {
		return held, nil
	}
	if _, err := fmt.Sscanf(offset.Metadata, claimFormat, &held.node, &held.started, &held.renewals); err != nil {
		return held, fmt.Errorf("this release does not know the format of group %s: %w", l.group(), err)
	}
	return held, nil
}

func (l *lease) write(ctx context.Context, metadata string) error {
	return kafka.Commit(ctx, l.client, l.group(), kadm.Offset{Topic: l.source.topic, LeaderEpoch: -1, Metadata: metadata})
}
