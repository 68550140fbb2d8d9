package overlay

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// copyCost has two relays of a binary copy the edge's topic over mutual TLS. It
// returns records a second, and records for each of the two's processor seconds.
func copyCost(b *testing.B, binary, certs string, edge *config.Config) rate {
	core, client, closeAll := newSite(b, "core")
	defer closeAll()
	address := weirtest.FreeAddress(b)
	launch := func(c *config.Config, sets ...string) *weirtest.Process {
		cmd, base := exec.Command(binary, "relay"), filepath.Join(certs, c.Site)
		for _, set := range append(sets, "site="+c.Site, "http.listen=", "kafka.compression=none", "kafka.brokers="+strings.Join(c.Kafka.Brokers, ","),
			"overlay.link_timeout=1m", "overlay.tls.ca_file="+filepath.Join(certs, "ca.pem"), "overlay.tls.cert_file="+base+".pem", "overlay.tls.key_file="+base+".key") {
			cmd.Args = append(cmd.Args, "--set", set)
		}
		return weirtest.Launch(b, cmd)
	}
	exporter := launch(edge, "overlay.listen="+address, "relay.export="+relayTopic)
	defer exporter.Kill()
	importer := launch(core, "overlay.peers="+address, "relay.import="+relayTopic)
	defer importer.Kill()
	wall := arrivalRate(b, client)
	return rate{wall, relayRecords / result.TreeCPU(b, exporter.PID(), importer.PID())}
}

// BenchmarkSealing shows what encryption from end to end costs a relay. The first release protects each link only.
func BenchmarkSealing(b *testing.B) {
	certs, ours, release := b.TempDir(), weirtest.Binary(b), result.Release(b)
	isp.Must(b, exec.Command(release, "overlay", "certs", "--dir", certs, "edge", "core").Run())
	edge, client, closeAll := newSite(b, "edge")
	defer closeAll()
	fill(b, client)
	var walls, cpus []float64
	var detail string
	for range 3 {
		now, then := copyCost(b, ours, certs, edge), copyCost(b, release, certs, edge)
		walls, cpus = append(walls, now.wall/then.wall), append(cpus, now.cpu/then.cpu)
		detail += fmt.Sprintf("%.0f and %.0f; ", now.cpu*recordSize/1e6, then.cpu*recordSize/1e6)
	}
	result.AtLeast(b, "relay with TLS, records a CPU second, against the first release", result.Median(cpus), 0.8, "%sin MB a CPU second", detail)
	result.AtLeast(b, "relay with TLS, records a second, against the first release", result.Median(walls), 0.8, "the rounds gave %.2f", walls)
}

// fill writes the records that the benchmarks copy.
func fill(b *testing.B, client *kgo.Client) {
	value := make([]byte, recordSize)
	for i := range relayRecords {
		client.Produce(b.Context(), &kgo.Record{Topic: relayTopic, Key: []byte{byte(i)}, Value: value}, nil)
	}
	isp.Must(b, client.Flush(b.Context()))
}
