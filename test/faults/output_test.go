//go:build suite

package faults

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
)

const outputTopic = "enriched"

// TestOutputAtLeastOnce kills a worker at each point where its offsets could run
// ahead of the output topic, and then finds every flow there.
func TestOutputAtLeastOnce(t *testing.T) {
	broker := weirtest.Broker(t)
	site := weirtest.NewSite(t, "kafka.brokers="+broker.Address, "kafka.partitions=1", "worker.output_topic="+outputTopic,
		"worker.session_timeout=1s", "worker.route_wait=1m")
	collector := site.Start("collect")
	tr := newTraffic(t, site)
	tr.reroute(collector)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Address), kgo.ConsumeTopics(outputTopic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	copies := map[uint64]int{}
	outputOnly := []string{"enrich", "--set", "worker.output_only=true"} // no ClickHouse runs yet

	// Kafka has the flows, and the worker has yet to commit.
	worker := site.Start(append(outputOnly, "--set", "worker.batch_interval=1h")...)
	tr.send(20)
	awaitCopies(t, client, copies, tr.sent, 1)
	worker.Kill()
	worker = site.Start(outputOnly...)
	awaitCopies(t, client, copies, tr.sent, 2)

	// The worker has sent the flows, and Kafka does not have them.
	limitOutput(t, client, "100")
	tr.send(20)
	awaitLog(t, worker, "writing to worker.output_topic")
	worker.Kill()
	limitOutput(t, client, "2000000")
	site.Start("engine", "clickhouse")
	proxy := newProxy(t, site.ClickHouse)
	worker = site.Start("enrich", "--set", "clickhouse.addresses="+proxy.address)
	awaitCopies(t, client, copies, tr.sent, 1)

	// The range is declared, so its next owner does not send it again.
	tr.during(func() { proxy.catch(t, beforeQuery, worker.Kill) })
	site.Start("enrich")
	awaitCopies(t, client, copies, tr.sent, 1)
}

func limitOutput(t *testing.T, client *kgo.Client, bytes string) {
	t.Helper()
	change := []kadm.AlterConfig{{Op: kadm.SetConfig, Name: "max.message.bytes", Value: &bytes}}
	responses, err := kadm.NewClient(client).AlterTopicConfigs(t.Context(), change, outputTopic)
	if err != nil || responses[0].Err != nil {
		t.Fatal(err, responses)
	}
}

// awaitCopies reads the topic until each flow up to last has been there so many times.
func awaitCopies(t *testing.T, client *kgo.Client, copies map[uint64]int, last uint64, times int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	for id := uint64(1); id <= last; {
		if copies[id] >= times {
			id++
			continue
		}
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("flow %d is in the topic %d times, want %d: %v", id, copies[id], times, err)
		}
		for record := range fetches.RecordsAll() {
			var flow struct {
				Bytes   uint64 `json:"bytes"`
				SrcPort uint32 `json:"src_port"`
				DstAS   uint32 `json:"dst_as"`
			}
			if err := json.Unmarshal(record.Value, &flow); err != nil || flow.DstAS != flow.SrcPort {
				t.Fatalf("a record lacks its route: %s: %v", record.Value, err)
			}
			copies[flow.Bytes]++
		}
	}
}
