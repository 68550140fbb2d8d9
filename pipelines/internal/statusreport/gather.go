package statusreport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

const gatherTimeout = 15 * time.Second

// Overview merges the reports of every running process. The process at
// http.listen is asked directly, so its part is current even without Kafka.
func Overview(ctx context.Context, cluster kafka.Cluster, c *config.Config) (status.Overview, error) {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	reports := map[string]*status.Report{}
	var holders slotHolders
	var b backlog
	var topics []status.Problem
	client, err := cluster.NewClient(ctx)
	if err == nil {
		defer client.Close()
		topics = kafka.Problems(ctx, client, c)
		holders, err = readReports(ctx, cluster, client, reports)
	}
	if err == nil {
		b, err = readBacklog(ctx, client, c.Worker.Group, holders)
	}
	if local := askLocal(context.WithoutCancel(ctx), c); local != nil {
		reports[local.Node] = &local.Report
	}
	if err != nil && len(reports) == 0 {
		for _, problem := range topics { // a lost leader may be the cause
			err = fmt.Errorf("%w\n%s", err, problem.What)
		}
		return status.Overview{}, err
	}
	all := slices.Collect(maps.Values(reports))
	o := merge(all)
	b.addTo(&o, all)
	o.Problems = append(o.Problems, topics...)
	o.Summary = status.Summarize(o.Problems)
	switch {
	case client == nil && Unreachable(err) && !errors.Is(err, io.EOF): // a broker hangs up on a client that it refuses
		o.Lead(kafkaDown(c, err))
		o.MarkUnknown("Kafka is down", "partitions", "nodes", "exporters", "routers", "drops", "links")
	case err != nil:
		const reason = "Kafka cannot be read"
		o.Lead(status.Problem{Subject: "Kafka", What: err.Error(), Advice: "Until it can be read, the lag is unknown, and other processes may be missing here."})
		if o.MarkUnknown(reason, "partitions"); holders == nil {
			o.MarkUnknown(reason, "nodes", "exporters", "routers", "drops", "links")
		}
	}
	return o, nil
}

// readReports adds each process's newest report.
func readReports(ctx context.Context, cluster kafka.Cluster, client *kgo.Client, reports map[string]*status.Report) (slotHolders, error) {
	spans, err := kafka.SpansSince(ctx, client, schemas.TopicStatus, time.Now().Add(-reportLife))
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, errors.New("this Kafka has no topics of Weir's: start a stage, or run `weir migrate`")
	} else if err != nil {
		return nil, err
	}
	newest := statelog.Values{}
	for p, span := range spans {
		err := cluster.Scan(ctx, schemas.TopicStatus, int32(p), span, func(r *kgo.Record) error {
			newest.Take(r)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	holders := slotHolders{}
	for node, value := range newest {
		if r, err := unmarshal(value); err == nil {
			reports[node] = &r.Report
			holders.add(r)
		} else {
			reports[node] = &status.Report{Node: node, Problems: []status.Problem{{
				Subject: "node " + node, What: "Its report cannot be read: " + err.Error(), Advice: "Use a weir as new as that node's.",
			}}}
		}
	}
	return holders, nil
}

// slotHolders is the latest process to report from each slot. Kafka goes on
// giving a restarted static member its predecessor's client id.
type slotHolders map[string]*Report

func (h slotHolders) add(r *Report) {
	if other := h[r.Slot]; other == nil || r.Time.After(other.Time) {
		h[r.Slot] = r
	}
}

func (h slotHolders) node(member kafka.Member) string {
	if r := h[member.Slot]; r != nil && member.Slot != "" {
		return r.Node
	}
	return member.ClientID
}
