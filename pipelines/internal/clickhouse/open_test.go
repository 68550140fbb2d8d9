package clickhouse_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

func TestOpenRefusesAnOldServer(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	context.AfterFunc(t.Context(), func() { l.Close() })
	var reply proto.Buffer
	hello := proto.ServerHello{Name: "ClickHouse", Major: 25, Minor: 3, Revision: proto.Version, Timezone: "UTC"}
	hello.EncodeAware(&reply, proto.Version)
	proto.ServerCodePong.Encode(&reply)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				_, _ = conn.Write(reply.Buf)
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	_, err = open(t, clickhousetest.Env(t, "clickhouse.addresses="+l.Addr().String()))
	expectError(t, err, "is version 25.3, and Weir needs ClickHouse 25.8 or later")
}

func TestOpenWithAnAddressThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	env := clickhousetest.Env(t)
	up, database := env.Config.ClickHouse.Addresses[0], "clickhouse.database="+env.Config.ClickHouse.Database
	_, port, _ := net.SplitHostPort(up)
	withDead := "clickhouse.addresses=" + weirtest.FreeAddress(t) + "," + up
	expectError(t, migrateWith(t, clickhousetest.Env(t, database, withDead)), "may be another server")
	clickhousetest.Open(t, database, "clickhouse.addresses="+up+",localhost:"+port) // two names of one server
	if used := clickhousetest.Open(t, database, withDead).Entry().Addresses; len(used) != 1 || used[0] != up {
		t.Errorf("the store could fail over among %v", used)
	}
}

// behindTLS puts a TLS listener before a server, and returns its address and certificate.
func behindTLS(t *testing.T, server string) (address, caFile string) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	l, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates})
	must(t, err)
	context.AfterFunc(t.Context(), func() { l.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for front, err := l.Accept(); err == nil; front, err = l.Accept() {
			if back, err := net.Dial("tcp", server); err == nil {
				go pipe(front, back)
				go pipe(back, front)
			}
		}
	}()
	return l.Addr().String(), caFile
}

func TestOpenWithTLS(t *testing.T) {
	t.Parallel()
	address, caFile := behindTLS(t, clickhousetest.Env(t).Config.ClickHouse.Addresses[0])
	_, err := open(t, clickhousetest.Env(t, "clickhouse.addresses="+address, "clickhouse.tls.enabled=true"))
	expectError(t, err, "certificate")
	s := clickhousetest.Open(t, "clickhouse.addresses="+address, "clickhouse.tls.ca_file="+caFile)
	must(t, s.Insert(t.Context(), inFirstHour(s, clickhouse.Range{To: 3}, 1), clickhouse.Range{To: 3}))
	expect(t, s, "SELECT count() FROM flows", "3")
}

func TestOpenErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	_, err := open(t, clickhousetest.Env(t, "clickhouse.addresses="+weirtest.FreeAddress(t)))
	expectError(t, err, "cannot reach ClickHouse at 127.0.0.1:")
	env := clickhousetest.Env(t, "worker.output_topic=enriched", "worker.output_only=true", "clickhouse.embedded_listen="+weirtest.FreeAddress(t))
	env.Config.ClickHouse.Addresses = nil
	_, err = open(t, env)
	expectError(t, err, "with worker.output_only")
	_, err = open(t, clickhousetest.Env(t, "clickhouse.username=nobody", "clickhouse.password=hunter2"))
	if expectError(t, err, `refused user "nobody"`); strings.Contains(err.Error(), "hunter2") {
		t.Error("the password is in the message")
	}
	_, err = open(t, clickhousetest.Env(t, "clickhouse.cluster=nowhere"))
	expectError(t, err, `no cluster "nowhere"`)
}
