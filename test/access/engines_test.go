package access

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirflow/weir/internal/weirtest"
)

func listTopics(ctx context.Context, address string, login ...sasl.Mechanism) error {
	client := must(kgo.NewClient(kgo.SeedBrokers(address), kgo.SASL(login...), kgo.RequestRetries(0)))
	defer client.Close()
	_, err := kadm.NewClient(client).ListTopics(ctx)
	return err
}

func runSQL(ctx context.Context, address, user, password string) error {
	client, err := ch.Dial(ctx, ch.Options{Address: address, User: user, Password: password})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Do(ctx, ch.Query{Body: "SELECT 1 FORMAT Null", OnResult: func(context.Context, proto.Block) error { return nil }, Result: new(proto.Results).Auto()})
}

func TestEnginesAdmitOnlyTheSecret(t *testing.T) {
	site := weirtest.NewSite(t)
	if err := os.Chmod(site.DataDir, 0o755); err != nil {
		t.Fatal(err)
	}
	site.Start("up")
	// In another folder, and with no data_dir.
	elsewhere := func(env []string, args ...string) (string, error) {
		cmd := exec.Command(weirtest.Binary(t), append(args, "--set", "kafka.embedded_listen="+site.Kafka, "--set", "clickhouse.embedded_listen="+site.ClickHouse)...)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	var given struct{ Username, Password string }
	if err := json.NewDecoder(strings.NewReader(must(elsewhere(nil, "credentials", "--format", "json")))).Decode(&given); err != nil {
		t.Fatal(err)
	}

	ctx := t.Context()
	for name, err := range map[string]error{
		"Kafka, with no login":          listTopics(ctx, site.Kafka),
		"Kafka, with a wrong password":  listTopics(ctx, site.Kafka, scram.Auth{User: given.Username, Pass: "x"}.AsSha256Mechanism()),
		"Kafka, as its library's admin": listTopics(ctx, site.Kafka, scram.Auth{User: "admin", Pass: "admin"}.AsSha256Mechanism()),
		"Kafka, with PLAIN":             listTopics(ctx, site.Kafka, plain.Auth{User: "x", Pass: "x"}.AsMechanism()),
		"ClickHouse, as default":        runSQL(ctx, site.ClickHouse, "default", ""),
		"ClickHouse, with no password":  runSQL(ctx, site.ClickHouse, given.Username, ""),
		"ClickHouse, with a wrong one":  runSQL(ctx, site.ClickHouse, given.Username, "x"),
		"ClickHouse, as default again":  runSQL(ctx, site.ClickHouse, "default", ""),
	} {
		if t.Log(name, err); err == nil {
			t.Errorf("%s: it is let in", name)
		}
	}
	if err := listTopics(ctx, site.Kafka, scram.Auth{User: given.Username, Pass: given.Password}.AsSha256Mechanism()); err != nil {
		t.Error(err)
	}
	if err := runSQL(ctx, site.ClickHouse, given.Username, given.Password); err != nil {
		t.Error(err)
	}
	for _, command := range [][]string{{"query", "SELECT count() FROM flows"}, {"status"}} {
		if out, err := elsewhere(nil, command...); err != nil {
			t.Errorf("weir %s: %v: %s", command[0], err, out)
		}
		if out, err := elsewhere([]string{"XDG_CACHE_HOME=" + t.TempDir(), "HOME=" + t.TempDir()}, command...); err == nil || !strings.Contains(out, "as the user who runs `weir up`") {
			t.Errorf("as another user, weir %s gives %v: %s", command[0], err, out)
		}
	}
	for _, entry := range must(os.ReadDir(site.DataDir)) {
		if mode := must(os.Stat(filepath.Join(site.DataDir, entry.Name()))).Mode(); mode&fs.ModePerm&0o077 != 0 {
			t.Errorf("%s has the mode %v", entry.Name(), mode)
		}
	}
}
