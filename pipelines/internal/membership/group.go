package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
	"github.com/weirflow/weir/schemas"
)

// Group is the members of the workers' Kafka group.
type Group []kadm.DescribedGroupMember

// ReadGroup asks Kafka.
func ReadGroup(ctx context.Context, env *stage.Env) (Group, error) {
	client, err := kafka.NewClient(ctx, env)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	groups, err := kadm.NewClient(client).DescribeGroups(ctx, env.Config.Worker.Group)
	group := groups[env.Config.Worker.Group]
	if err = errors.Join(err, group.Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("describing the workers' group: %w", err)
	}
	return group.Members, nil
}

// member finds a node by its slot. Its client id would not do: Apache Kafka
// keeps showing the old one after a static member restarts.
func (g Group) member(n registry.Node) int {
	return slices.IndexFunc(g, func(m kadm.DescribedGroupMember) bool {
		return m.InstanceID != nil && *m.InstanceID == n.Slot
	})
}

// Has reports whether a node is in the group. A worker leaves only after it has
// acknowledged its batches.
func (g Group) Has(n registry.Node) bool { return g.member(n) >= 0 }

// Share returns the partitions that a node holds, and the sum of their lags.
func (g Group) Share(n registry.Node, lags []status.Partition) (partitions []int32, lag int64) {
	partitions = []int32{}
	i := g.member(n)
	if i < 0 {
		return partitions, 0
	}
	if assignment, ok := g[i].Assigned.AsConsumer(); ok {
		for _, topic := range assignment.Topics {
			if topic.Topic == schemas.TopicFlows {
				partitions = append(partitions, topic.Partitions...)
			}
		}
	}
	slices.Sort(partitions)
	for _, p := range lags {
		if slices.Contains(partitions, p.Partition) {
			lag += p.Lag
		}
	}
	return partitions, lag
}
