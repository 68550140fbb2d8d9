package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func save(t *testing.T, content []byte) string {
	var zipped bytes.Buffer
	w, path := gzip.NewWriter(&zipped), filepath.Join(t.TempDir(), "flows.gz")
	_, err := w.Write(content)
	if err := errors.Join(err, w.Close(), os.WriteFile(path, zipped.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// nfdump returns a flow of one second as nfdump prints it in UTC. Later members win.
func nfdump(router string, end time.Time, members string) string {
	const layout = "2006-01-02T15:04:05.000"
	return fmt.Sprintf(`{"first":%q,"last":%q,"ip4_router":%q,"in_packets":1,"proto":17,"src4_addr":"198.51.100.1","dst4_addr":"198.51.100.2",%s}`+"\n",
		end.Add(-time.Second).UTC().Format(layout), end.UTC().Format(layout), router, members)
}

func flowOf(bytes uint64, end time.Time) []schemas.Flow {
	return []schemas.Flow{{SrcAddr: netip.MustParseAddr("198.51.100.1"), DstAddr: netip.MustParseAddr("198.51.100.2"), Bytes: bytes, Packets: 1, FlowStart: schemas.At(end), FlowEnd: schemas.At(end)}}
}

func TestImport(t *testing.T) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
	t.Cleanup(broker.Close)
	told := filepath.Join(t.TempDir(), "events")
	site := weirtest.NewSite(t, "detect.command=[tee, -a, '"+told+"']", "worker.batch_interval=500ms",
		"kafka.brokers="+broker.ListenAddrs()[0], "collect.allow=127.0.0.0/24",
		"detect.networks=203.0.113.0/24", "detect.host.pps=20k", "detect.mitigation.mode=approve")
	up := site.Start("up")
	besideALiveRouter(t, site, up)
	notWhatCameLive(t, site)
	afterAKill(t, site, broker)
	attackGetsNoRule(t, site, told)
}

func besideALiveRouter(t *testing.T, site *weirtest.Site, up *weirtest.Process) {
	const live, retired = "127.0.0.7", "192.0.2.8"
	conn, router := weirtest.Dial(t, "udp", live, site.Flows), flowgen.NewEncoder(schemas.IPFIX)
	router.SamplingRate = 100
	weirtest.Send(t, conn, router.Encode(time.Now(), flowOf(1, time.Now()))...)
	site.Await(`SELECT bytes FROM flows`, "1")

	// The router used to sample at another rate, and with other templates under the same ids.
	yesterday, longAgo := time.Now().Add(-24*time.Hour).Truncate(time.Second), time.Now().AddDate(0, 0, -100)
	before := flowgen.NewEncoder(schemas.IPFIX)
	before.SamplingRate = 500
	ipfix := save(t, slices.Concat(before.Encode(time.Now(), flowOf(2, yesterday))...))
	if r := site.Try("import", ipfix); r.Status != 1 || !strings.Contains(r.Stderr, "--exporter") {
		t.Errorf("a file that names no exporter gives %+v", r)
	}
	site.Run("import", "--exporter", live, ipfix)
	history := nfdump(live, yesterday, `"in_bytes":3`) + nfdump(retired, yesterday, `"sampled":1,"in_bytes":4000,"in_packets":1000`) + nfdump(retired, longAgo, `"in_bytes":5`)
	piped := site.Command(t.Context(), "import", "--format", "json", "-")
	piped.Stdin, piped.Env = strings.NewReader(history), append(os.Environ(), "TZ=UTC")
	if out, err := piped.CombinedOutput(); err != nil || !bytes.Contains(out, []byte(`"flows":3`)) || !bytes.Contains(out, []byte("only the rollups")) {
		t.Fatalf("%v: %s", err, out)
	}
	if r := site.Try("import", "--tz", "UTC", save(t, []byte(history))); r.Status != 1 || !strings.Contains(r.Stderr, "already imported") {
		t.Errorf("a file of what was piped gives %+v", r)
	}
	weirtest.Send(t, conn, router.Encode(time.Now(), flowOf(6, time.Now()))...)

	site.Await(fmt.Sprintf(`SELECT bytes, sampling_rate, replaceOne(toString(exporter), '::ffff:', ''), toUnixTimestamp(time) = %d FROM flows WHERE bytes != 5 ORDER BY bytes`, yesterday.Unix()),
		"1\t100\t127.0.0.7\t0\n2\t500\t127.0.0.7\t1\n3\t1\t127.0.0.7\t1\n4\t1000\t192.0.2.8\t1\n6\t100\t127.0.0.7\t0")
	site.Await(`SELECT sum(bytes) FROM flows_1h WHERE time < now() - INTERVAL 99 DAY`, "5")
	site.Await(`SELECT sum(flows), sum(missed), max(sampling_rate) FROM exporter_health FINAL WHERE NOT imported`, "2\t0\t100")
	up.AwaitMetric(2, "weir_exporter_flows_total", `exporter="`+live+`"`)
	weirtest.Eventually(t, func() error {
		if said := site.Try("status", "exporters").Stdout; !strings.Contains(said, retired) {
			return fmt.Errorf("the status is %s", said)
		}
		return nil
	})
	for line := range strings.Lines(site.Try("status", "problems", "--format", "json").Stdout) {
		if strings.Contains(line, "Clock skew") || strings.Contains(line, retired) && strings.Contains(line, "Nothing from it") || strings.Contains(line, live) && strings.Contains(line, "no sampling rate") {
			t.Errorf("the import has caused the problem %s", line)
		}
	}
}

// notWhatCameLive has a router that Weir heard for an hour, and again after an outage of one.
func notWhatCameLive(t *testing.T, site *weirtest.Site) {
	const router = "192.0.2.50"
	began := time.Now().Add(-48 * time.Hour).Truncate(5 * time.Minute)
	site.Run("query", fmt.Sprintf(`INSERT INTO exporter_health (time, site, exporter, datagrams, flows)
		SELECT %d + 300 * number, (SELECT any(site) FROM flows), '::ffff:%s', 1, 1 FROM numbers(36) WHERE intDiv(number, 12) != 1`, began.Unix(), router))
	at := func(from string, minute time.Duration) string {
		return nfdump(from, began.Add(minute*time.Minute), `"in_bytes":7`)
	}
	missed := at(router, -1) + at(router, 60) + at(router, 119) + at(router, 90) + at(router, 200) + at("192.0.2.51", 30)
	if r := site.Try("import", "--tz", "UTC", save(t, []byte(missed+at(router, 0)+at(router, 30)+at(router, 59)+at(router, 150)))); r.Status != 1 || !strings.Contains(r.Stderr, "4 of its flows could count twice") {
		t.Errorf("flows that Weir has give %+v", r)
	}
	site.Run("import", "--tz", "UTC", save(t, []byte(missed)))
	site.Await("SELECT count() FROM flows WHERE bytes = 7", "6")
}

// afterAKill kills an import while the broker has one of its writes in hand.
func afterAKill(t *testing.T, site *weirtest.Site, broker *kfake.Cluster) {
	const flows = 40_000
	var text bytes.Buffer
	start := time.Now().Add(-72 * time.Hour)
	for i := range flows {
		text.WriteString(nfdump(fmt.Sprintf("192.0.2.%d", 100+i%4), start.Add(time.Duration(i/4)*time.Second), fmt.Sprintf(`"in_bytes":%d,"dst_port":9`, 1000+i)))
	}
	path := save(t, text.Bytes())
	var written atomic.Int64
	holding, held := context.WithCancel(t.Context())
	killing, killed := context.WithCancel(t.Context())
	broker.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		for _, topic := range r.(*kmsg.ProduceRequest).Topics {
			for _, partition := range topic.Partitions {
				var batch kmsg.RecordBatch
				if batch.ReadFrom(partition.Records) == nil && written.Add(int64(batch.NumRecords)) > flows/4 {
					held()
					broker.SleepControl(func() { <-killing.Done() })
				}
			}
		}
		return nil, nil, false
	})
	first := weirtest.Launch(t, site.Command(t.Context(), "import", "--tz", "UTC", path))
	weirtest.Eventually(t, func() error {
		if holding.Err() == nil || !strings.Contains(first.Log(), "/40000") {
			return errors.New("the import has not got far, or shows no progress")
		}
		return nil
	})
	first.Kill()
	killed()
	if r := site.Try("import", "--tz", "UTC", path); r.Status != 0 || !strings.Contains(r.Stderr, "interrupted") {
		t.Fatalf("the second attempt gives %+v", r)
	}
	site.Await(`SELECT uniqExact(bytes) FROM flows WHERE dst_port = 9`, fmt.Sprint(flows))
	site.Await(`SELECT count() FROM flows WHERE dst_port = 9`, fmt.Sprint(flows))
}

// attackGetsNoRule imports a flood that lasts until now, from a router that the detector trusts.
// Another, of last week, is recorded and not announced.
func attackGetsNoRule(t *testing.T, site *weirtest.Site, told string) {
	var text bytes.Buffer
	for target, end := range map[string]time.Time{"203.0.113.7": time.Now(), "203.0.113.6": time.Now().AddDate(0, 0, -7)} {
		for i := range 600 {
			text.WriteString(nfdump("127.0.0.9", end.Add(-time.Duration(i/20)*time.Second),
				fmt.Sprintf(`"in_packets":25000,"in_bytes":11700000,"src_port":123,"dst_port":%d,"src4_addr":"11.%d.1.1","dst4_addr":%q`, 2000+i, i%250, target)))
		}
	}
	site.Run("import", "--tz", "UTC", save(t, text.Bytes()))
	// A live flood that starts later shows when the detector has had its chance.
	defer site.Export("127.0.0.3", weirtest.Reflected("203.0.113.8", 64))()
	weirtest.Eventually(t, func() error {
		mitigation := map[string]any{}
		for line := range strings.Lines(site.Run("attacks", "--from", "-10d", "--format", "json")) {
			var row map[string]any
			if err := json.Unmarshal([]byte(line), &row); err != nil {
				return err
			}
			mitigation[fmt.Sprint(row["target"])] = row["mitigation"]
		}
		events, _ := os.ReadFile(told)
		if len(mitigation) != 3 || mitigation["203.0.113.8"] != "pending" || !bytes.Contains(events, []byte("203.0.113.7")) {
			return fmt.Errorf("the attacks are %v, and the events %s", mitigation, events)
		} else if bytes.Contains(events, []byte("203.0.113.6")) {
			t.Errorf("last week's attack was announced: %s", events)
		}
		return nil
	})
	if rules := site.Run("attacks", "rules"); strings.Contains(rules, "203.0.113.7") || !strings.Contains(rules, "203.0.113.8") {
		t.Errorf("the rules are %s", rules)
	}
}
