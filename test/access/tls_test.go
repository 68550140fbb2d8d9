package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
)

// newCertificate writes the files that the manual names, and returns a client that trusts only them.
func newCertificate(t *testing.T, dir string) *http.Client {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"weir.example.net"}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "fullchain.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(filepath.Join(dir, "privkey.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "weir.example.net"}}}
}

func TestTLSListenerKeepsOnlyProbesOpenAndTakesARenewal(t *testing.T) {
	dir, site := t.TempDir(), weirtest.NewSite(t)
	client := newCertificate(t, dir)
	config := fromManual(t, "metrics_token", "/etc/weir", dir, "5b0c", "metrics-", "0d4e", "admin-", "f3a2", "tenant-")
	tokens := map[string]string{"nobody": "wrong"}
	for word := range strings.FieldsFuncSeq(string(must(os.ReadFile(config))), func(r rune) bool { return strings.ContainsRune(" []\n", r) }) {
		holder, _, _ := strings.Cut(word, "-")
		tokens[holder] = word
	}
	site.Launch("console", "--config", config) // neither engine runs
	awaitHealthy := func(client *http.Client) {
		weirtest.Eventually(t, func() error {
			if status, body := get(client, "https://"+site.HTTP+"/readyz"); status != http.StatusOK {
				return fmt.Errorf("%d %s", status, body)
			}
			return nil
		})
	}
	awaitHealthy(client)
	for holder, want := range map[string]string{"nobody": "200 401 401 401", "metrics": "200 200 200 401", "admin": "200 200 200 200", "tenant": "200 403 403 200"} {
		var got []string
		for _, path := range []string{"/healthz", "/metrics", "/statusz", "/api/v1/columns"} {
			status, _ := get(client, "https://"+site.HTTP+path, "Authorization", "Bearer "+tokens[holder])
			got = append(got, fmt.Sprint(status))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gets %v, want %s", holder, got, want)
		}
	}
	if status, _ := get(http.DefaultClient, "http://"+site.HTTP+"/healthz"); status == http.StatusOK {
		t.Error("the listener answers without TLS")
	}
	if r := site.Try("status", "--config", config, "--format", "json"); !strings.Contains(r.Stdout, "-console-") {
		t.Errorf("without Kafka, weir status does not reach the local process: %+v", r)
	}
	awaitHealthy(newCertificate(t, dir))
}
