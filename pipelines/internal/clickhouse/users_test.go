package clickhouse_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

const usersConfig = `<clickhouse>
  <users_config>config.xml</users_config>
  <access_control_improvements><select_from_system_db_requires_grant>true</select_from_system_db_requires_grant></access_control_improvements>
  <users>
    <default><password/><profile>default</profile></default>
    <cloud><password/><profile>cloud</profile></cloud>
    <weir><password/><profile>default</profile><grants>%s</grants></weir>
    <viewer><password/><profile>default</profile><grants><query>GRANT SELECT ON weir.*</query></grants></viewer>
    <weir_console><password/><profile>default</profile><grants>%s</grants></weir_console>
  </users>
  <profiles><default/><cloud><cloud_mode>1</cloud_mode></cloud></profiles>
</clickhouse>`

// documentedGrants returns those that the manual gives a user.
func documentedGrants(t *testing.T, user string) string {
	page, err := os.ReadFile("../../../docs/reference/clickhouse.md")
	must(t, err)
	var grants strings.Builder
	for _, m := range regexp.MustCompile(`(?m)^(GRANT [^;]*) TO `+user+`;`).FindAllSubmatch(page, -1) {
		fmt.Fprintf(&grants, "<query>%s</query>", m[1])
	}
	return grants.String()
}

func TestUserGrantsAndCloudMode(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), weirtest.FreeAddress(t)
	must(t, os.WriteFile(filepath.Join(dir, "config.xml"), fmt.Appendf(nil, usersConfig, documentedGrants(t, "weir"), documentedGrants(t, "weir_console")), 0o600))
	runEngine(t, dir, address)
	as := func(user string, sets ...string) []string {
		return append(sets, "clickhouse.addresses="+address, "clickhouse.database=weir", "clickhouse.username="+user)
	}
	s, r := clickhousetest.Open(t, as("weir")...), clickhouse.Range{To: 10}

	t.Run("the documented grants suffice", func(t *testing.T) {
		expectError(t, s.Conn().Exec(t.Context(), "CREATE DATABASE other"), "Not enough privileges")
		must(t, s.Insert(t.Context(), inFirstHour(s, r, 1), r))
		must(t, rewriteFirstHour(t.Context(), s, 2, r))
		must(t, s.AddASNames(t.Context(), map[uint32]string{2: "Two"}))
		for _, deleteOlder := range []bool{false, true} {
			remigrate(t, s, deleteOlder, as("weir", "clickhouse.retention={flows: 0, flows_1m: 10d, routes: 10d}", "enrich.custom_columns=[{name: app, field: 95}]")...)
		}
		reader, err := open(t, clickhousetest.Env(t, as("weir_console")...))
		must(t, err)
		expect(t, reader, "SELECT joinGet('as_names', 'name', dst_as), sum(flows) FROM flows_1h GROUP BY ALL", "Two\t10")
		if reader.Retention("flows_1m") != 10*day {
			t.Errorf("the console goes by %v", reader.Retention("flows_1m"))
		}

		c := fixture{t, clickhousetest.Open(t, as("default")...), clickhouse.Range{Partition: 1, From: 100, To: 110}}
		faults["the raw table has forgotten the token"](c)
		must(t, s.Reconcile(t.Context(), enriched(s, c.r, 1), c.r, nil))
		expect(t, s, "SELECT count() FROM flows WHERE kafka_partition = 1", "10")
	})

	t.Run("saving a view needs its grant", func(t *testing.T) {
		save := func(user string) error {
			console, err := open(t, clickhousetest.Env(t, as(user)...))
			must(t, err)
			return saveView(t, console)
		}
		must(t, save("weir_console"))
		expectError(t, save("viewer"), "needs INSERT on saved_views")
	})

	t.Run("ClickHouse Cloud is read consistently, and not replayed", func(t *testing.T) {
		cloud, err := open(t, clickhousetest.Env(t, as("cloud")...))
		must(t, err)
		if got, err := clickhouse.Values[string](t.Context(), cloud.ShardOf(0).Replicas[0], "SELECT toString(getSetting('select_sequential_consistency'))"); err != nil || got[0] != "1" {
			t.Errorf("select_sequential_consistency = %v, %v", got, err)
		}
		expectError(t, rewriteFirstHour(t.Context(), cloud, 3, r), "cannot be made safe on ClickHouse Cloud")
		_, err = open(t, clickhousetest.Env(t, as("cloud", "clickhouse.cluster=default")...))
		expectError(t, err, "unset clickhouse.cluster")
	})
}
