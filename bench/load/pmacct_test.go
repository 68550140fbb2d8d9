package load

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gaissmai/bart"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

const outputTopic = "enriched"

// nfacctdConfig makes a record of each flow, with those of Weir's fields that
// pmacct has and the input fills. The buffers are as its manual advises for this
// rate, and the cache holds several seconds of flows.
const nfacctdConfig = `daemonize: false
nfacctd_ip: 127.0.0.1
nfacctd_port: %[1]s
nfacctd_pipe_size: 33554432
nfacctd_disable_checks: true
nfacctd_as: bmp
nfacctd_net: bmp
bmp_daemon: true
bmp_daemon_ip: 127.0.0.1
bmp_daemon_port: %[2]s
bmp_table_attr_hash_buckets: 1000000
geoipv2_file: %[4]s/city.mmdb
plugins: kafka
plugin_pipe_size: 268435456
plugin_buffer_size: 131072
aggregate: peer_src_ip, in_iface, out_iface, etype, proto, tos, tcpflags, src_host, dst_host, src_port, dst_port, ` +
	`src_net, src_mask, dst_net, dst_mask, src_as, dst_as, peer_dst_ip, as_path, std_comm, lrg_comm, ` +
	`src_host_country, dst_host_country, sampling_rate, sampling_direction, timestamp_start, timestamp_end, timestamp_arrival
timestamps_since_epoch: true
kafka_output: json
kafka_topic: ` + outputTopic + `
kafka_broker_host: 127.0.0.1
kafka_broker_port: %[3]s
kafka_config_file: %[4]s/librdkafka.conf
kafka_refresh_time: 1
kafka_cache_entries: 65537
`

// unfilled is the columns that the input leaves empty. Neither side writes those.
const unfilled = "reverse,in_vrf,out_vrf,ttl,icmp_type,icmp_code,src_vlan,dst_vlan,src_port_nat,dst_port_nat"

// librdkafkaConfig asks for what Weir does: a fast codec, large batches, and every replica's answer.
const librdkafkaConfig = `global, queue.buffering.max.messages, 8000000
global, queue.buffering.max.ms, 50
global, batch.num.messages, 100000
topic, compression.codec, lz4
topic, request.required.acks, -1
`

func port(address string) string {
	_, port, _ := net.SplitHostPort(address) // weirtest made it
	return port
}

func startPmacct(b *testing.B, n *network) *subject {
	k, flowAddress, bmpAddress := newBroker(b), weirtest.FreeAddress(b), weirtest.FreeAddress(b)
	_, err := k.env.Kafka.EnsureTopic(b.Context(), k.client, kafka.Topic{Name: outputTopic, Partitions: k.env.Config.Kafka.Partitions})
	isp.Must(b, err)
	file := filepath.Join(n.dir, "nfacctd.conf")
	isp.Must(b, os.WriteFile(file, fmt.Appendf(nil, nfacctdConfig, port(flowAddress), port(bmpAddress), port(k.Address), n.dir), 0o600))
	isp.Must(b, os.WriteFile(filepath.Join(n.dir, "librdkafka.conf"), []byte(librdkafkaConfig), 0o600))
	cmd := exec.Command("nfacctd", "-f", file) //nolint:noctx // Launch stops it gently, so that it ends its children
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p := weirtest.Launch(b, cmd)
	weirtest.Eventually(b, func() error {
		if log := p.Log(); !strings.Contains(log, "waiting for NetFlow") || !strings.Contains(log, "waiting for BMP") {
			return errors.New("nfacctd does not listen: " + log)
		}
		return nil
	})
	n.sendTables(b, bmpAddress)
	result.AwaitIdle(b, p.PID()) // it has no count of its routes; checkRoutes shows that it has them
	return &subject{
		name: "pmacct", broker: k, topic: outputTopic, pids: []int{p.PID()}, sender: isp.NewSender(b, flowAddress, isp.Routers, n.datagrams),
		withheld: 300,             // in a plugin buffer that is not yet full
		forks:    true,            // a writer for each purge
		delay:    2 * time.Second, // a second until the cache is purged, and another to write it
	}
}

func startWeir(b *testing.B, n *network) *subject {
	k := newBroker(b)
	site := weirtest.NewSite(b, "kafka.brokers="+k.Address, "worker.output_topic="+outputTopic, "worker.output_only=true", "worker.batch_interval=1s",
		"enrich.disabled_columns="+unfilled)
	up := site.Start("up", "--stages", "collect,enrich", "--config", n.config)
	n.sendTables(b, site.BMP)
	up.AwaitMetric(n.routes(), "weir_rib_routes")
	return &subject{
		name: "Weir", broker: k, topic: outputTopic, pids: []int{up.PID()}, sender: isp.NewSender(b, site.Flows, isp.Routers, n.datagrams),
		delay: 250 * time.Millisecond, // for the session event that shows that no route has changed
	}
}

// routed is what both subjects' records say of a flow's routes.
type routed struct {
	src, dst     netip.Addr
	srcAS, dstAS uint32
	path         string // AS numbers with spaces between
	country      string
}

func parseWeir(text []byte) (routed, error) {
	var r struct {
		Src     netip.Addr `json:"src_addr"`
		Dst     netip.Addr `json:"dst_addr"`
		SrcAS   uint32     `json:"src_as"`
		DstAS   uint32     `json:"dst_as"`
		Path    []uint32   `json:"dst_as_path"`
		Country string     `json:"dst_country"`
	}
	err := json.Unmarshal(text, &r)
	return routed{r.Src, r.Dst, r.SrcAS, r.DstAS, strings.Trim(fmt.Sprint(r.Path), "[]"), r.Country}, err
}

func parsePmacct(text []byte) (routed, error) {
	var r struct {
		Src     netip.Addr `json:"ip_src"`
		Dst     netip.Addr `json:"ip_dst"`
		SrcAS   uint32     `json:"as_src"`
		DstAS   uint32     `json:"as_dst"`
		Path    string     `json:"as_path"`
		Country string     `json:"country_ip_dst"`
	}
	err := json.Unmarshal(text, &r)
	return routed{r.Src, r.Dst, r.SrcAS, r.DstAS, strings.ReplaceAll(r.Path, "_", " "), r.Country}, err
}

// checkRoutes compares the last records with the table, and returns their mean
// size. The flows name no AS, and only BMP has paths.
func checkRoutes(n *network, s *subject, parse func([]byte) (routed, error)) (size int) {
	origins := new(bart.Table[uint32])
	for i, prefix := range n.table.Prefixes {
		origins.Insert(prefix, n.table.OriginAS(i))
	}
	count := 0
	s.broker.scan(s.topic, 2000, func(record *kgo.Record) error {
		count, size = count+1, size+len(record.Value)
		r, err := parse(record.Value)
		src, _ := origins.Lookup(r.src)
		dst, _ := origins.Lookup(r.dst)
		if err == nil && (r.srcAS != src || r.dstAS != dst || !strings.HasSuffix(r.path, fmt.Sprint(" ", dst)) || r.country == "") {
			err = fmt.Errorf("%s should have AS %d to %d, a path and a country in %s", s.name, src, dst, record.Value)
		}
		return err
	})
	return size / count
}

func BenchmarkBesidePmacct(b *testing.B) {
	n := wholeNetwork(b)
	var others float64 // the most cores that other programs took in a deciding trial
	measure := func(name string, start func(*testing.B, *network) *subject, parse func([]byte) (routed, error)) (best trial) {
		// As a benchmark of its own, each subject ends with its broker before the next starts.
		b.Run(name, func(b *testing.B) {
			s := start(b, n)
			var failed trial
			best, failed = s.search(b)
			size := checkRoutes(n, s, parse)
			result.Report(b, "UDP to enriched records in Kafka: flows a second with no loss, "+s.name, best.rate,
				"fails at %.0f; records of %d bytes; µs a flow: %.1f, broker %.1f, sender %.1f", failed.rate, size,
				best.perFlow(best.subject), best.perFlow(best.broker), best.perFlow(best.sender))
			others = max(others, best.otherCores(), failed.otherCores())
		})
		return best
	}
	weir, pmacct := measure("weir", startWeir, parseWeir), measure("pmacct", startPmacct, parsePmacct)
	if weir.rate == 0 || pmacct.rate == 0 {
		return // one has failed, or was not chosen
	}
	detail := fmt.Sprintf("%.0f and %.0f flows a second", weir.rate, pmacct.rate)
	if others > 0.2 {
		detail += fmt.Sprintf("; NOT TO BE TRUSTED, since other programs took %.1f cores", others)
	}
	result.AtLeast(b, "UDP to enriched records in Kafka: highest rate with no loss / pmacct's", weir.rate/pmacct.rate, 3, "%s", detail)
	ours, theirs := weir.perFlow(weir.subject), pmacct.perFlow(pmacct.subject)
	result.Report(b, "UDP to enriched records in Kafka: pmacct's CPU a flow / Weir's", theirs/ours, "%.1f and %.1f µs, at those rates", theirs, ours)
}
