//go:build suite

// Package faults drives real weir processes through crashes and outages, and
// checks that every flow is stored exactly once.
//
// WEIR_FAULTS=long makes the long run. WEIR_KILLS sets the number of kills, and
// WEIR_SEED picks other moments for them.
package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
)

var long = os.Getenv("WEIR_FAULTS") == "long"

const workerGroup = "weir.enrich"

func kills() int {
	if n, err := strconv.Atoi(os.Getenv("WEIR_KILLS")); err == nil {
		return n
	} else if long {
		return 1000
	}
	return 5
}

func seed() uint64 {
	n, _ := strconv.ParseUint(os.Getenv("WEIR_SEED"), 10, 64)
	return n
}

// rig is a deployment with every part in a process of its own.
type rig struct {
	*traffic
	kafka      *weirtest.Kafka
	client     *kgo.Client
	admin      *kadm.Client
	clickhouse *weirtest.Process
	proxy      *proxy
	collector  *weirtest.Process
	worker     *weirtest.Process
	dropped    int // datagrams that a test made the collector drop
}

func newRig(t *testing.T) *rig {
	r := &rig{kafka: weirtest.Broker(t)}
	site := weirtest.NewSite(t, "kafka.brokers="+r.kafka.Address, "collect.buffer=8MiB",
		"worker.session_timeout=3s", "worker.batch_interval=400ms", "worker.route_wait=1m",
		"decode.hold_time=3h") // some flows wait for their template throughout a fault, and 1,000 kills outlast the default
	client, err := kgo.NewClient(kgo.SeedBrokers(r.kafka.Address))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	r.client, r.admin = client, kadm.NewClient(client)
	r.collector = site.Start("collect")
	r.clickhouse = site.Start("engine", "clickhouse")
	r.proxy = newProxy(t, site.ClickHouse)
	r.traffic = newTraffic(t, site)
	r.reroute(r.collector)
	r.worker = r.startWorker()
	t.Cleanup(r.collector.Kill) // a clean stop would wait for a restarted Kafka, which ends first
	return r
}

func (r *rig) startWorker(args ...string) *weirtest.Process {
	return r.site.Start(append([]string{"enrich", "--set", "clickhouse.addresses=" + r.proxy.address}, args...)...)
}

func (r *rig) launchWorker() *weirtest.Process {
	return r.site.Launch("enrich", "--set", "clickhouse.addresses="+r.proxy.address)
}

// evictMembers spares the next worker the wait for a killed one's session.
func (r *rig) evictMembers(t *testing.T) {
	t.Helper()
	groups, err := r.admin.DescribeGroups(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for name, g := range groups {
		request := kmsg.NewPtrLeaveGroupRequest()
		request.Group = name
		for _, m := range g.Members {
			request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID})
		}
		if len(request.Members) > 0 {
			if _, err := request.RequestWith(t.Context(), r.client); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func (r *rig) commits(t *testing.T) kadm.Offsets {
	t.Helper()
	commits, err := r.admin.FetchOffsets(t.Context(), workerGroup)
	if err != nil {
		t.Fatal(err)
	}
	return commits.Offsets()
}

// commit puts earlier commits back, once the group has no members.
func (r *rig) commit(t *testing.T, commits kadm.Offsets) {
	t.Helper()
	weirtest.Eventually(t, func() error { return r.admin.CommitAllOffsets(t.Context(), workerGroup, commits) })
}

func awaitLog(t *testing.T, p *weirtest.Process, words string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if !strings.Contains(p.Log(), words) {
			return fmt.Errorf("the log lacks %q", words)
		}
		return nil
	})
}

// awaitProgress waits until a worker has stored more than it had.
func awaitProgress(t *testing.T, worker *weirtest.Process) {
	t.Helper()
	awaitRise(t, worker, "weir_worker_stored_flows_total")
}

func awaitRise(t *testing.T, p *weirtest.Process, metric string) {
	t.Helper()
	before := p.Metric(metric)
	weirtest.Eventually(t, func() error {
		if p.Metric(metric) == before {
			return fmt.Errorf("%s stays at %v", metric, before)
		}
		return nil
	})
}

func overview(site *weirtest.Site) (o status.Overview, err error) {
	result := site.Try("status", "--format", "json")
	if result.Status != 0 {
		return o, errors.New(result.Stderr)
	}
	return o, json.Unmarshal([]byte(result.Stdout), &o)
}

// awaitIdle waits until the workers have acknowledged all that is in Kafka.
func awaitIdle(t *testing.T, site *weirtest.Site) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		o, err := overview(site)
		for _, p := range o.Partitions {
			if p.Lag > 0 {
				return fmt.Errorf("partition %d lags by %d; problems: %v", p.Partition, p.Lag, o.Problems)
			}
		}
		if len(o.Partitions) == 0 {
			return errors.Join(err, fmt.Errorf("no partitions; problems: %v", o.Problems))
		}
		return nil
	})
}

func (r *rig) awaitCollected() {
	r.collector.AwaitMetric(float64(r.datagrams-r.dropped), "weir_collect_stored_records_total", `topic="weir.flows"`)
}

// findings is what an audit found wrong. The zero value is a pass.
type findings struct {
	Missing, Duplicates, Strangers, WrongRoute, WrongRate, RollupsOff int64
}

// audit compares ClickHouse with the flows numbered 1 to sent.
func audit(t *testing.T, site *weirtest.Site, sent uint64) (f findings) {
	t.Helper()
	// Each rollup is summed from its own rows, and from each of its projections.
	const sums = "((SELECT (sum(b), sum(p), sum(n)) FROM (SELECT sum(bytes) AS b, sum(packets) AS p, sum(flows) AS n FROM %s GROUP BY %s)) != raw)"
	rollups := []string{fmt.Sprintf(sums, "flows_1m", "kafka_partition")}
	for _, by := range []string{"kafka_partition", "src_as", "dst_as", "exporter"} {
		rollups = append(rollups, fmt.Sprintf(sums, "flows_5m", by), fmt.Sprintf(sums, "flows_1h", by))
	}
	row := site.Query(fmt.Sprintf(`
		WITH (SELECT (sum(bytes * sampling_rate), sum(packets * sampling_rate), count()) FROM flows) AS raw
		SELECT %[1]d - uniqExactIf(bytes, bytes BETWEEN 1 AND %[1]d), count() - uniqExact(bytes), countIf(bytes NOT BETWEEN 1 AND %[1]d),
			countIf(dst_as != src_port OR dst_as_path != [64500, src_port]), countIf(sampling_rate != %d),
			%s
		FROM flows`, sent, samplingRate, strings.Join(rollups, " + ")))
	if _, err := fmt.Sscan(row, &f.Missing, &f.Duplicates, &f.Strangers, &f.WrongRoute, &f.WrongRate, &f.RollupsOff); err != nil {
		t.Fatalf("the audit returned %q: %v", row, err)
	}
	return f
}

func (r *rig) awaitAndAudit(t *testing.T) findings {
	t.Helper()
	r.awaitCollected()
	awaitIdle(t, r.site)
	return audit(t, r.site, r.sent)
}

func (r *rig) awaitStatus(t *testing.T, section, words string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if text := r.site.Run("status", section); !strings.Contains(text, words) {
			return fmt.Errorf("the status lacks %q:\n%s", words, text)
		}
		return nil
	})
}
