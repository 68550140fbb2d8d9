package burst

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// The collector is stopped while each burst arrives, so it has to read many
// datagrams at once. None is a flow, so a collector that decoded would lose them.
func TestBurstsReachKafkaWholeAndInOrder(t *testing.T) {
	const bursts, size = 20, 150
	site := weirtest.NewSite(t)
	site.Start("engine", "kafka")
	collector := site.Start("collect")
	conn, err := net.Dial("udp", site.Flows)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for burst := range bursts {
		collector.Signal(syscall.SIGSTOP)
		for n := range size {
			if _, err := fmt.Fprint(conn, "datagram ", burst*size+n); err != nil {
				t.Error(err)
			}
		}
		collector.Signal(syscall.SIGCONT)
		collector.AwaitMetric(float64((burst+1)*size), "weir_collect_datagrams_total")
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(site.Kafka), kgo.ConsumeTopics(schemas.TopicFlows))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	for next := 0; next < bursts*size; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d datagrams: %v", next, err)
		}
		for record := range fetches.RecordsAll() {
			var d schemas.Datagram
			if err := d.ParseRecord(record.Value); err != nil || string(d.Payload) != fmt.Sprint("datagram ", next) {
				t.Fatalf("record %d is %q, %v", next, d.Payload, err)
			}
			next++
		}
	}
}
