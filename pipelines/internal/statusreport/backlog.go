package statusreport

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// backlog is the datagrams that wait for this site's workers.
type backlog struct {
	partitions []status.Partition
	hasWorkers bool // some run here, or have run
}

// readBacklog asks Kafka, not the workers, so that it is right when none runs.
func readBacklog(ctx context.Context, client *kgo.Client, group string, holders slotHolders) (backlog, error) {
	committed, err := kafka.Committed(ctx, client, group)
	if err != nil {
		return backlog{}, err
	}
	spans, err := kafka.Spans(ctx, client, schemas.TopicFlows)
	if err != nil {
		return backlog{}, err
	}
	partitions := make([]status.Partition, len(spans))
	for p, span := range spans {
		offset, _ := committed.Lookup(schemas.TopicFlows, int32(p))
		partitions[p] = status.Partition{Partition: int32(p), Lag: max(0, span.End-max(span.Start, offset.At))}
	}
	members, err := kafka.Members(ctx, client, group, schemas.TopicFlows)
	if err != nil {
		return backlog{}, err
	}
	for _, member := range members {
		for _, p := range member.Partitions {
			if int(p) < len(partitions) {
				partitions[p].Node = holders.node(member)
			}
		}
	}
	return backlog{partitions, len(members) > 0 || len(committed[schemas.TopicFlows]) > 0}, nil
}

// addTo adds the lag. A site that only relays its datagrams keeps them for
// kafka.retention, and they wait for no worker of its own.
func (b backlog) addTo(o *status.Overview, reports []*status.Report) {
	relayed := slices.ContainsFunc(reports, func(r *status.Report) bool { return slices.Contains(r.Exports, schemas.TopicFlows) })
	if relayed && !b.hasWorkers && b.partitions != nil {
		o.MarkUnknown("this site relays its flows, and the workers are at another", "partitions", "exporters", "routers")
		return
	}
	o.Partitions = append(o.Partitions, b.partitions...)
	var waiting int64
	owned := false
	for _, p := range b.partitions {
		if owned = owned || p.Node != ""; p.Node == "" {
			waiting += p.Lag
		}
	}
	if waiting == 0 {
		return
	}
	o.Problems = append(o.Problems, status.Problem{
		Subject: "workers",
		What:    fmt.Sprintf("%d datagrams wait in partitions that no worker owns.", waiting),
		Advice:  "Start `weir enrich`, or `weir relay` if this site only collects. A starting worker takes partitions once it has its routes.",
	})
	if !owned {
		o.MarkUnknown("no worker reads the flows", "exporters")
	}
}
