//go:build suite

package clickhouse

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func startZooKeeper(t *testing.T) (port string) {
	address, dir := weirtest.FreeAddress(t), t.TempDir()
	_, port, _ = net.SplitHostPort(address)
	config := filepath.Join(dir, "zoo.cfg")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "dataDir=%s\nclientPort=%s\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\nforceSync=no\n", dir, port), 0o600))
	keeper := weirtest.Launch(t, exec.Command("java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/zookeeper.jar",
		"org.apache.zookeeper.server.ZooKeeperServerMain", config))
	t.Cleanup(keeper.Kill)
	weirtest.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return port
}

const replicaConfig = `<clickhouse>
  <zookeeper><node><host>127.0.0.1</host><port>%[4]s</port></node></zookeeper>
  <macros><replica>r%[5]d</replica></macros>
  <remote_servers>
    <pair><shard>%[1]s%[2]s</shard></pair>
    <trio><shard>%[3]s%[1]s%[2]s</shard></trio>
    <split><shard>%[1]s%[1]s</shard><shard>%[2]s%[2]s</shard></split>
  </remote_servers>
</clickhouse>`

// No build of chDB can exchange parts, so each keeps replicated tables read-only.
// This tests what Keeper checks when they are made, and no insert.
func TestReplicaJoinsAShardWhoseTablesDifferFromTheSettings(t *testing.T) {
	t.Parallel()
	keeper := startZooKeeper(t)
	listeners := []net.Listener{listen(t), listen(t), listen(t)}
	var values []any
	for _, l := range listeners {
		values = append(values, fmt.Sprintf("<replica><host>127.0.0.1</host><port>%d</port></replica>", l.Addr().(*net.TCPAddr).Port))
	}
	for i, version := range []string{"25.8", "25.8", "26.3"} {
		serve(t, listeners[i], version, fmt.Sprintf(replicaConfig, append(values, keeper, i)...))
	}
	site := weirtest.NewSite(t, "clickhouse.addresses="+listeners[0].Addr().String())
	site.Set("kafka.brokers=" + weirtest.Broker(t).Address)
	site.Run("migrate", "--set", "clickhouse.cluster=pair", "--set", "clickhouse.retention.flows=0", "--set", "enrich.custom_columns=[{name: app, field: 95}]")
	if got := site.Try("migrate", "--set", "clickhouse.cluster=split"); got.Status != 1 || !strings.Contains(got.Stderr, "would share the path") {
		t.Errorf("two replicas, listed as two shards, give %+v", got)
	}
	site.Run("migrate", "--set", "clickhouse.cluster=trio")

	site.Set("clickhouse.addresses=" + listeners[2].Addr().String())
	for sql, want := range map[string]string{
		"SELECT count(), min(total_replicas) FROM system.replicas": fmt.Sprint(len(schemas.Tables()), "\t3"),
		"SELECT create_table_query LIKE '%`app` UInt64%fsync_after_insert = 1%', engine_full LIKE '% TTL %' FROM system.tables WHERE name = 'flows_local'": "1\t0",
	} {
		if got := site.Query(sql); got != want {
			t.Errorf("%s\n got: %q\nwant: %q", sql, got, want)
		}
	}
}
