package up

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func TestUp(t *testing.T) {
	site := weirtest.NewSite(t, "worker.output_topic=enriched")
	up := site.Start("up")
	announce(t, site, up)
	conn := weirtest.Dial(t, "udp", router, site.Flows)
	ipfix := flowgen.NewEncoder(schemas.IPFIX)
	weirtest.Send(t, conn, ipfix.Encode(time.Now(), flows(10))...)
	weirtest.Send(t, conn, []byte("\x00\x0a\x00\xffcut off"))
	for _, kind := range []schemas.FlowType{schemas.NetFlow5, schemas.NetFlow9, schemas.SFlow5} {
		weirtest.Send(t, conn, encode(kind, 10)...)
	}

	// Every protocol's flows get their route, and the malformed datagram is counted by exporter.
	site.Await(`SELECT count(), uniqExact(flow_type), sum(bytes * sampling_rate) FROM flows
		WHERE dst_prefix = '203.0.113.0/24' AND dst_as = 64511 AND dst_as_path = [64500, 64511]
			AND has(dst_communities, '64500:1') AND route_source = 'router'`, "40\t4\t400000")
	site.Await("SELECT sum(bytes), sum(flows) FROM flows_1h", "400000\t40")
	up.AwaitMetric(1, "weir_decode_problems_total", `exporter="127.0.0.1"`, `reason="malformed"`)

	t.Run("status", func(t *testing.T) { checkStatus(t, site) })
	t.Run("the output topic has each flow as JSON", func(t *testing.T) { checkOutput(t, site, 40) })
	t.Run("a second weir names the port in use", func(t *testing.T) {
		wantFailure(t, site.Try("up"), "http.listen: "+site.HTTP+" is in use")
		wantFailure(t, site.Try("collect", "--set", "http.listen="), "collect.flow_listen: "+site.Flows+" is in use")
		wantFailure(t, site.Try("up", "--stages", "enrich", "--set", "http.listen=", "--set", "kafka.embedded_listen="+weirtest.FreeAddress(t)), "is in use by another weir")
	})

	// What arrives just before the stop is drained, and nothing is sent again after it.
	weirtest.Send(t, conn, ipfix.Encode(time.Now(), flows(100))...)
	if status := up.Stop(); status != 0 {
		t.Fatalf("weir up ended with status %d", status)
	}
	site.Start("up")
	weirtest.Send(t, conn, ipfix.Encode(time.Now(), flows(5))...)
	site.Await("SELECT count(), countIf(dst_as = 64511) FROM flows", "145\t145")
}

func checkStatus(t *testing.T, site *weirtest.Site) {
	var o status.Overview
	if err := json.Unmarshal([]byte(site.Run("status", "--format", "json")), &o); err != nil {
		t.Fatal(err)
	}
	if len(o.Exporters) != 1 || o.Exporters[0].Flows != 40 || o.Exporters[0].Router.String() != router {
		t.Errorf("exporters: %+v", o.Exporters)
	}
	if len(o.Routers) != 1 || o.Routers[0].Name != "edge1" || o.Routers[0].State != "up" {
		t.Errorf("routers: %+v", o.Routers)
	}
	if len(o.Partitions) != 4 || o.Partitions[0].Node != o.Nodes[0].Name {
		t.Errorf("partitions: %+v, nodes: %+v", o.Partitions, o.Nodes)
	}
	if text := site.Run("status"); !strings.Contains(text, "edge1") || !strings.Contains(text, "bad datagrams") {
		t.Errorf("the table lacks the router or the advice:\n%s", text)
	}
}

func checkOutput(t *testing.T, site *weirtest.Site, want int) {
	client, err := site.KafkaClient(kgo.ConsumeTopics("enriched"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	defer time.AfterFunc(weirtest.Timeout, client.Close).Stop()
	for got := 0; got < want; {
		fetches := client.PollFetches(t.Context())
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d flows: %v", got, err)
		}
		for record := range fetches.RecordsAll() {
			var flow map[string]any
			if err := json.Unmarshal(record.Value, &flow); err != nil || flow["dst_addr"] != "203.0.113.9" || flow["dst_as"] != 64511.0 {
				t.Fatalf("%s: %v", record.Value, err)
			}
			got++
		}
	}
}

// wantFailure checks for status 1, and for a last line that has the words.
func wantFailure(t *testing.T, r weirtest.Result, words string) {
	t.Helper()
	_, message, _ := strings.Cut(r.Stderr, "weir: ")
	if r.Status != 1 || !strings.Contains(message, words) || strings.Count(message, "\n") != 1 {
		t.Errorf("status %d, want 1 and one line with %q:\n%s", r.Status, words, r.Stderr)
	}
}

func TestUnreachableServers(t *testing.T) {
	site := weirtest.NewSite(t)
	wantFailure(t, site.Try("status"), "start `weir up`")
	wantFailure(t, site.Try("collect", "--set", "kafka.brokers="+site.Kafka), "cannot reach Kafka at "+site.Kafka)
	site.Start("engine", "kafka")
	wantFailure(t, site.Try("enrich", "--set", "http.listen=", "--set", "clickhouse.addresses="+site.ClickHouse), site.ClickHouse)
}

func TestCommandsRefuseWrongUse(t *testing.T) {
	site := weirtest.NewSite(t)
	for _, args := range [][]string{{"colect"}, {"up", "--stages", "colect"}, {"status", "everything"}, {"up", "--nope"}} {
		if r := site.Try(args...); r.Status != 2 || r.Stdout != "" {
			t.Errorf("weir %v: status %d, output %q", args, r.Status, r.Stdout)
		}
	}
}

func TestAllowListAndIPv6(t *testing.T) {
	site := weirtest.NewSite(t, "collect.allow=::1")
	_, port, _ := net.SplitHostPort(site.Flows)
	v6 := net.JoinHostPort("::1", port)
	if probe, err := net.ListenPacket("udp", v6); err != nil {
		t.Skipf("this host has no IPv6 loopback: %v", err)
	} else {
		probe.Close()
	}
	up := site.Start("up", "--stages", "collect", "--set", fmt.Sprintf("collect.flow_listen=%s,%s", site.Flows, v6), "--set", "collect.sockets=2")
	weirtest.Send(t, weirtest.Dial(t, "udp", "::1", v6), []byte("allowed"))
	weirtest.Send(t, weirtest.Dial(t, "udp", router, site.Flows), []byte("refused"))
	weirtest.Dial(t, "tcp", router, site.BMP)
	up.AwaitMetric(2, "weir_dropped_total", `reason="not_allowed"`)
	up.AwaitMetric(1, "weir_collect_stored_records_total", `topic="weir.flows"`)
}
