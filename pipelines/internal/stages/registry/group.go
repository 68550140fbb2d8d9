package registry

import (
	"context"
	"slices"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
	"github.com/weirflow/weir/schemas"
)

// Group is the members of the workers' Kafka group.
type Group []kafka.Holder

// ReadGroup asks Kafka.
func ReadGroup(ctx context.Context, env *stage.Env) (Group, error) {
	client, err := env.Kafka.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return kafka.Holders(ctx, client, env.Config.Worker.Group, schemas.TopicFlows)
}

func (g Group) member(n registry.Node) int {
	return slices.IndexFunc(g, func(h kafka.Holder) bool { return h.Slot != "" && h.Slot == n.Slot })
}

// Has reports whether a node is in the group. A worker leaves only after it has
// acknowledged its batches.
func (g Group) Has(n registry.Node) bool { return g.member(n) >= 0 }

// Share returns the partitions that a node holds, and the sum of their lags.
func (g Group) Share(n registry.Node, lags []status.Partition) (partitions []int32, lag int64) {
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
