package clickhouse_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

const shardConfig = `<clickhouse>
  <users_config>config.xml</users_config>
  <users>
    <default><password/><networks><ip>::/0</ip></networks><profile>default</profile><quota>default</quota></default>
    <weir><password>hunter2</password><networks><ip>::/0</ip></networks><profile>default</profile><quota>default</quota><grants>%[4]s</grants></weir>
  </users>
  <profiles><default><prefer_localhost_replica>0</prefer_localhost_replica></default></profiles>
  <quotas><default/></quotas>
  <remote_servers>
    <one><shard>%[1]s</shard></one>
    <two><shard>%[1]s</shard><shard>%[2]s</shard></two>
    <pair><shard>%[1]s%[2]s</shard></pair>
    <away><shard>%[1]s%[3]s</shard></away>
  </remote_servers>
</clickhouse>`

func TestClusterOfTwoShardsStoresOnce(t *testing.T) {
	t.Parallel()
	addresses := []string{weirtest.FreeAddress(t), weirtest.FreeAddress(t)}
	var replicas []any
	for _, address := range append(addresses, weirtest.FreeAddress(t)) {
		host, port, _ := net.SplitHostPort(address)
		replicas = append(replicas, fmt.Sprintf("<replica><host>%s</host><port>%s</port></replica>", host, port))
	}
	for _, address := range addresses {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "config.xml"), fmt.Appendf(nil, shardConfig, append(replicas, documentedGrants(t, "weir"))...), 0o600))
		runEngine(t, dir, address)
	}
	join := func(address string) *clickhouse.Store {
		return clickhousetest.Open(t, "clickhouse.addresses="+address, "clickhouse.cluster=two", "clickhouse.database=weir",
			"clickhouse.username=weir", "clickhouse.password=hunter2", "clickhouse.compression=lz4")
	}
	_, err := open(t, clickhousetest.Env(t, "clickhouse.addresses="+strings.Join(addresses, ",")))
	expectError(t, err, "are different servers")
	expectError(t, migrateWith(t, clickhousetest.Env(t, "clickhouse.addresses="+addresses[0], "clickhouse.cluster=away")), "shard 1 has no replicated tables")

	// The cluster starts with one shard that keeps flows for ever. A second replica is refused, and a second shard is not.
	same := []string{"clickhouse.addresses=" + addresses[0], "clickhouse.database=weir"}
	one := clickhousetest.Open(t, append(same, "clickhouse.cluster=one", "clickhouse.retention.flows=0")...)
	expectError(t, migrateWith(t, clickhousetest.Env(t, append(same, "clickhouse.cluster=pair")...)), "is not replicated")
	for _, table := range one.Tables() {
		clickhousetest.Query(t, one, "DROP TABLE "+table.Name) // it names the cluster
	}
	first, second := join(addresses[0]), join(addresses[1])
	must(t, errors.Join(saveView(t, first), saveView(t, second)))
	if rows, err := second.SavedViews(t.Context(), ""); err != nil || len(rows) != 2 {
		t.Errorf("two consoles saved %v, %v", rows, err)
	}
	ranges := []clickhouse.Range{{Partition: 0, To: 10}, {Partition: 1, To: 20}, {Partition: 2, To: 30}}
	for _, r := range ranges {
		must(t, first.Insert(t.Context(), inFirstHour(first, r, 1), r))
		must(t, second.Insert(t.Context(), inFirstHour(second, r, 1), r)) // a worker that knows another address
		must(t, second.Reconcile(t.Context(), inFirstHour(second, r, 1), r, nil))
	}
	const byShard = "SELECT _shard_num, dst_as, %s FROM %s GROUP BY ALL ORDER BY ALL"
	expect(t, first, fmt.Sprintf(byShard, "countIf(dst_prefix = '')", "flows"), "1\t1\t40\n2\t1\t20")
	if highest := highestOffset(t, first, [16]byte{}, 1); highest != 19 {
		t.Errorf("the highest offset is %d", highest)
	}
	expect(t, one, "SELECT uniqExact(_shard_num), countIf(engine_full LIKE '% TTL %') FROM cluster(two, system.tables) WHERE name = 'flows_local'", "2\t0")
	must(t, rewriteFirstHour(t.Context(), second, 2, ranges...))
	expect(t, first, fmt.Sprintf(byShard, "count()", "flows"), "1\t2\t40\n2\t2\t20")
	expect(t, second, fmt.Sprintf(byShard, "sum(flows)", "flows_1h"), "1\t2\t40\n2\t2\t20")
}
