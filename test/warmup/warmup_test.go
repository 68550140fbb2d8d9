package warmup

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const settings = `enrich:
  snmp:
    timeout: 1m
    targets:
      - {subnet: 127.0.0.2, host: 127.0.0.1, port: %d, community: c}
      - {subnet: 127.0.0.4, host: 127.0.0.1, port: %d, community: c}
  classifiers:
    interfaces:
      - {when: 'interface.description matches "^Transit: (.*)"', boundary: external, provider: $1}
`

var replayAdvice = regexp.MustCompile("`weir (replay [^`]+)`")

// send sends one flow from an exporter, with a number in its bytes.
func send(t *testing.T, site *weirtest.Site, from string, number uint64) {
	weirtest.Send(t, weirtest.Dial(t, "udp", from, site.Flows), flowgen.NewEncoder(schemas.NetFlow5).Encode(time.Now(), []schemas.Flow{{
		SrcAddr: netip.MustParseAddr("10.1.0.1"), DstAddr: weirtest.Prefix.Addr().Next(), Bytes: number, Packets: 1, SamplingRate: 10, OutIf: 2,
	}})...)
}

func TestEarlyFlowsWaitOrAreRepairedByReplay(t *testing.T) {
	slow, late := newAgent(t), newAgent(t)
	file := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, settings, slow.port, late.port), 0o600); err != nil {
		t.Fatal(err)
	}
	site := weirtest.NewSite(t, "kafka.partitions=1")
	site.Start("engine", "kafka")
	site.Start("engine", "clickhouse")
	collector := site.Start("collect")
	startWorker := func(wait string) *weirtest.Process {
		return site.Start("enrich", "--config", file, "--set", "worker.warmup_wait="+wait)
	}
	stored := func(number int, want string) {
		t.Helper()
		site.Await(fmt.Sprintf("SELECT out_if_provider, dst_as, route_source = 'router' FROM flows WHERE bytes = %d", number), want)
	}
	advice := func() []string { return replayAdvice.FindStringSubmatch(site.Run("status", "problems")) }

	// The poll and the table come within the wait, but well after their flow.
	worker := startWorker("1m")
	session := weirtest.OpenBMP(t, "127.0.0.2", site.BMP)
	collector.AwaitMetric(2, "weir_collect_bmp_messages_total")
	send(t, site, "127.0.0.2", 1)
	weirtest.Eventually(t, func() error {
		if !slow.asked.Load() {
			return errors.New("the worker has not polled")
		}
		return nil
	})
	time.Sleep(time.Second)
	slow.answers.Store(true)
	time.Sleep(time.Second)
	weirtest.Send(t, session, weirtest.Announcement(65001), weirtest.EndOfRIB())
	stored(1, "Acme\t65001\t1")
	worker.Stop()

	// They come too late, and the partition's other exporters go on.
	worker = startWorker("500ms")
	session = weirtest.OpenBMP(t, "127.0.0.3", site.BMP)
	collector.AwaitMetric(6, "weir_collect_bmp_messages_total")
	send(t, site, "127.0.0.3", 2)
	send(t, site, "127.0.0.4", 3)
	send(t, site, "127.0.0.2", 4)
	stored(4, "Acme\t65001\t1")
	stored(2, "\t65001\t0")
	stored(3, "\t65001\t0")
	if found := advice(); found != nil {
		t.Errorf("the status asks for %s, which can repair nothing yet", found[0])
	}

	// Another worker knows of them, and asks for a replay until there has been one.
	worker.Stop()
	startWorker("500ms")
	late.answers.Store(true)
	send(t, site, "127.0.0.4", 5)
	weirtest.Eventually(t, func() error {
		if advice() == nil {
			return errors.New("the status asks for no replay")
		}
		return nil
	})
	weirtest.Send(t, session, weirtest.Announcement(65002), weirtest.EndOfRIB())
	site.Await("SELECT count() FROM routes WHERE action = 'announce'", "2")
	site.Await("SELECT count() FROM flows", "5")
	weirtest.Eventually(t, func() error {
		found := advice()
		if found == nil {
			return nil
		}
		site.Run(append(strings.Fields(found[1]), "--config", file)...)
		time.Sleep(5 * time.Second) // for the worker to hear of it, and to report
		return fmt.Errorf("the status still asks for %s", found[0])
	})
	stored(2, "\t65002\t1")
	if provider := site.Query("SELECT out_if_provider FROM flows WHERE bytes = 3"); provider != "Acme" {
		t.Errorf("after the replay the provider is %q", provider)
	}
}

func TestFlowsWithoutTheirRateLeaveAQuietPartition(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=2", "decode.hold_time=1s")
	site.Start("up")
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), []byte{
		0, 10, 0, 38, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, // IPFIX
		0, 2, 0, 16, 1, 0, 0, 2, 0, 1, 0, 1, 0, 48, 0, 1, // a template of bytes and a sampler
		1, 0, 0, 6, 100, 7,
	})
	const stored, want = "SELECT bytes, sampling_source FROM flows", "100\tunknown"
	site.Await(stored, want)
	site.Run("replay", "--from", "-10m", "--to", "now")
	site.Await(stored, want)
}
