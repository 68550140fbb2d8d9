package registryclient

import (
	"context"
	"slices"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/registry"
	"github.com/weirflow/weir/schemas"
)

// Group is the members of the workers' Kafka group.
type Group []kafka.Member

// ReadGroup asks Kafka for the members of the group with this name.
func ReadGroup(ctx context.Context, cluster kafka.Cluster, name string) (Group, error) {
	client, err := cluster.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return kafka.Members(ctx, client, name, schemas.TopicFlows)
}

func (g Group) member(n registry.Node) int {
	return slices.IndexFunc(g, func(m kafka.Member) bool { return m.Slot != "" && m.Slot == n.Slot })
}

// Has reports whether a node is in the group. A worker leaves only after it has
// acknowledged its batches.
func (g Group) Has(n registry.Node) bool { return g.member(n) >= 0 }

// Assignment returns the partitions that a node holds, and the sum of their lags.
func (g Group) Assignment(n registry.Node, lags []status.Partition) (partitions []int32, lag int64) {
	partitions = []int32{}
	if i := g.member(n); i >= 0 {
		partitions = append(partitions, g[i].Partitions...)
	}
	for _, p := range lags {
		if slices.Contains(partitions, p.Partition) {
			lag += p.Lag
		}
	}
	return partitions, lag
}
