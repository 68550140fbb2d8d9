package up

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// TestSeparateStagesWithTLSAndSASL runs collect and enrich against servers that
// the config names, as a cluster would.
func TestSeparateStagesWithTLSAndSASL(t *testing.T) {
	const password = "correct-horse"
	serverTLS, ca := loopbackCertificate(t)
	broker, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.TLS(serverTLS), kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-512", "weir", password))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	site := weirtest.NewSite(t)
	site.Start("engine", "clickhouse")
	site.Set("kafka.brokers="+strings.Join(broker.ListenAddrs(), ","), "kafka.tls.ca_file="+ca,
		"kafka.sasl.mechanism=SCRAM-SHA-512", "kafka.sasl.username=weir", "kafka.sasl.password="+password,
		"clickhouse.addresses="+terminateTLS(t, serverTLS, site.ClickHouse), "clickhouse.tls.ca_file="+ca)

	refused := site.Try("migrate", "--set", "kafka.sasl.password=wrong-horse")
	wantFailure(t, refused, "kafka.sasl")
	site.Run("migrate")
	collector, worker := site.Start("collect"), site.Start("enrich")
	announce(t, site, collector)
	weirtest.Send(t, weirtest.Dial(t, "udp", router, site.Flows), encode(schemas.IPFIX, 50)...)
	site.Await("SELECT count(), countIf(dst_as = 64511) FROM flows", "50\t50")

	for _, p := range []*weirtest.Process{collector, worker} {
		if _, err := p.Get("/healthz"); err != nil {
			t.Error(err)
		}
		if status := p.Stop(); status != 0 {
			t.Errorf("a stage ended with status %d", status)
		}
	}
	if all := refused.Stderr + collector.Log() + worker.Log(); strings.Contains(all, "-horse") {
		t.Errorf("a password was printed:\n%s", all)
	}
}

// loopbackCertificate borrows httptest's certificate for 127.0.0.1.
func loopbackCertificate(t *testing.T) (server *tls.Config, caFile string) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: s.TLS.Certificates}, caFile
}

// terminateTLS puts TLS in front of a server, since the embedded ClickHouse has none.
func terminateTLS(t *testing.T, config *tls.Config, server string) string {
	listener, err := tls.Listen("tcp", weirtest.FreeAddress(t), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			back, err := net.Dial("tcp", server)
			if err != nil {
				front.Close()
				continue
			}
			go pipe(back, front)
			go pipe(front, back)
		}
	}()
	return listener.Addr().String()
}
