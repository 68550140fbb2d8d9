package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// offsetsTopic is Kafka's own. No worker can commit without it.
const offsetsTopic = "__consumer_offsets"

// risk is what one broker's loss would do to a partition, from bad to worst.
type risk int

const (
	safe risk = iota
	ackedByOne
	writesStop
	oneCopyLeft
	neverReplicated
	offline
)

var risks = [...]status.Problem{
	ackedByOne: {
		What:   "min.insync.replicas is 1 in %s, so one broker alone may acknowledge a record, which is lost with it.",
		Advice: "Set it to 2. `weir migrate` does so for Weir's topics, unless the topic has a value of its own.",
	},
	writesStop: {
		What:   "Losing one broker would stop writes to %s: no more replicas are in sync than min.insync.replicas asks for.",
		Advice: "Bring the missing replicas back, or keep one replica more than min.insync.replicas.",
	},
	oneCopyLeft: {
		What:   "Losing one broker would lose records of %s: only one replica is in sync.",
		Advice: "Bring the other brokers back, and let them catch up.",
	},
	neverReplicated: {
		What:   "Losing one broker would lose records of %s: there is only one replica.",
		Advice: "Run three brokers, set kafka.replicas to 3 for new topics, and add replicas to these with kafka-reassign-partitions.",
	},
	offline: {
		What:   "A partition of %s has no leader.",
		Advice: "Bring its broker back. Until then collectors buffer that partition's records, up to their limit.",
	},
}

// Problems names the topics that one broker's loss would hurt, and those that keep
// a longer retention than the config asks for. It leaves out what it cannot find out.
func Problems(ctx context.Context, client *kgo.Client, c *config.Config) (problems []status.Problem) {
	cluster, err := listTopics(ctx, client)
	if err != nil {
		return nil
	}
	var topics [len(risks)][]string
	var names []string
	for _, topic := range cluster.Topics {
		name := *topic.Topic
		names = append(names, name)
		used := schemas.IsWeirTopic(name) || name == c.Worker.OutputTopic || name == offsetsTopic ||
			slices.Contains(c.Relay.Import, name) || slices.Contains(c.Relay.Export, name)
		if !used || c.Kafka.Embedded() { // that broker is one node by design
			continue
		}
		settings, _ := readSettings(ctx, client, name)
		worst := safe
		for _, p := range topic.Partitions {
			worst = max(worst, riskOf(p, int(topicState{settings: settings}.number(minInSyncKey))))
		}
		topics[worst] = append(topics[worst], name)
	}
	for r := offline; r > safe; r-- {
		if len(topics[r]) > 0 {
			slices.Sort(topics[r])
			what := fmt.Sprintf(risks[r].What, strings.Join(topics[r], ", "))
			problems = append(problems, status.Problem{Subject: "Kafka", What: what, Advice: risks[r].Advice})
		}
	}
	missing := slices.ContainsFunc(coreTopics(c, 0), func(t Topic) bool { return !slices.Contains(names, t.Name) })
	if missing || !c.IsSet("kafka.retention") {
		return problems
	}
	plans, _ := planRetention(ctx, client, c)
	for _, p := range plans {
		if p.want < p.duration(RetentionKey) {
			problems = append(problems, status.Problem{
				Subject: "topic " + p.name, What: p.describeLoss(ctx, client),
				Advice: "Run `weir migrate --delete-older-data` to shorten it, or change the setting back.",
			})
		}
	}
	return problems
}

// riskOf takes a minInSync of 0 for unknown.
func riskOf(p kmsg.MetadataResponseTopicPartition, minInSync int) risk {
	switch {
	case leaderless(p):
		return offline
	case len(p.Replicas) == 1:
		return neverReplicated
	case len(p.ISR) == 1:
		return oneCopyLeft
	case len(p.ISR) <= minInSync:
		return writesStop
	case len(p.Replicas) >= 3 && minInSync == 1:
		return ackedByOne
	}
	return safe
}
