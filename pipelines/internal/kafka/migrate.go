package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// Migrate creates the main pipeline's topics, and brings those that exist in line
// with the config. An unset kafka.retention changes no topic, and a shorter one
// takes effect only with deleteOlder. It returns a sentence for each topic that
// keeps its longer time.
//
// A lone stage only creates, so that stages with different configs don't undo each other.
func (k Cluster) Migrate(ctx context.Context, c *config.Config, log *slog.Logger, deleteOlder bool) (kept []string, err error) {
	client, err := k.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := k.EnsureCoreTopics(ctx, client, c); err != nil {
		return nil, err
	}
	plans, err := planRetention(ctx, client, c)
	if err != nil {
		return nil, err
	}
	for _, p := range plans {
		have := p.duration(RetentionKey)
		if p.want < have && !deleteOlder {
			kept, p.want = append(kept, p.describeLoss(ctx, client)), have
		}
		if p.want != have {
			if err := alter(ctx, client, p.name, map[string]*string{RetentionKey: milliseconds(p.want)}); err != nil {
				return nil, fmt.Errorf("changing the retention of topic %s: %w", p.name, err)
			}
			log.Info("changed a topic's retention", "topic", p.name, "from", formatRetention(have), "to", formatRetention(p.want))
		}
		tuning := p.tuning(p.want)
		if err := alter(ctx, client, p.name, tuning); err != nil { // Weir works without, and hosted Kafka may forbid it
			log.Warn("cannot change a topic's settings", "topic", p.name, "settings", slices.Sorted(maps.Keys(tuning)), "error", err)
		}
	}
	return kept, tuneStateTopics(ctx, client, log, plans)
}

// tuneStateTopics tunes the topics that their own stages create.
func tuneStateTopics(ctx context.Context, client *kgo.Client, log *slog.Logger, done []retentionPlan) error {
	cluster, err := listTopics(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range cluster.Topics {
		name := *topic.Topic
		if !schemas.IsWeirTopic(name) || slices.ContainsFunc(done, func(p retentionPlan) bool { return p.name == name }) {
			continue
		}
		s, err := readState(ctx, client, name)
		if err == nil {
			err = alter(ctx, client, name, s.tuning(s.duration(RetentionKey)))
		}
		if err != nil {
			log.Warn("cannot change a topic's settings", "topic", name, "error", err)
		}
	}
	return nil
}

// retentionPlan is a topic, and the retention that the config asks of it.
type retentionPlan struct {
	topicState
	want time.Duration
}

func planRetention(ctx context.Context, client *kgo.Client, c *config.Config) (plans []retentionPlan, err error) {
	for i, topic := range coreTopics(c, c.Kafka.Retention) {
		s, err := readState(ctx, client, topic.Name)
		if err != nil {
			return nil, err
		}
		p := retentionPlan{s, s.duration(RetentionKey)}
		switch {
		case topic.Name == schemas.TopicStatus: // no key sets its retention
		case c.IsSet("kafka.retention"):
			p.want = topic.Retention.Truncate(time.Millisecond)
		case topic.Name == schemas.TopicBMP && c.IsSet("rib.checkpoint_interval"):
			p.want = max(p.want, coreTopics(c, plans[0].want)[i].Retention)
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// describeLoss says what the shorter retention would delete now.
func (p retentionPlan) describeLoss(ctx context.Context, client *kgo.Client) string {
	loss := "records that cannot be counted now"
	all, errAll := Spans(ctx, client, p.name)
	recent, errRecent := SpansSince(ctx, client, p.name, time.Now().Add(-min(p.want, time.Since(time.Unix(1, 0)))))
	if errAll == nil && errRecent == nil && len(all) == len(recent) {
		var older, held int64
		for i, span := range all {
			older += min(max(recent[i].Start, span.Start), span.End) - span.Start
			held += span.End - span.Start
		}
		loss = fmt.Sprintf("%s of its %s records", humanize.Comma(older), humanize.Comma(held))
	}
	return fmt.Sprintf("Topic %s keeps its retention of %s. kafka.retention asks for %s, which would delete %s.",
		p.name, formatRetention(p.duration(RetentionKey)), formatRetention(p.want), loss)
}

func formatRetention(d time.Duration) string {
	if d == Forever {
		return "no limit"
	}
	return config.FormatDuration(d)
}
