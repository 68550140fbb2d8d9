package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/schemas"
)

// openFormat1 returns a store that is not migrated, on the tables and views of format 1.
func openFormat1(t *testing.T) *clickhouse.Store {
	ddl, err := os.ReadFile("../../../test/formats/testdata/1/schema.txt")
	must(t, err)
	s, err := open(t, clickhousetest.Env(t, "enrich.disabled_columns=[in_vrf_name, out_vrf_name]")) // which format 1 lacks
	must(t, err)
	must(t, s.Entry().Define(t.Context(), "CREATE DATABASE "+s.Database()))
	statistics := ""
	if clickhousetest.Query(t, s, "SELECT count() FROM system.merge_tree_settings WHERE name = 'auto_statistics_types'") == "1" {
		statistics = ", auto_statistics_types = ''"
	}
	for _, kind := range []string{"CREATE TABLE", "CREATE MATERIALIZED VIEW"} {
		for statement := range strings.Lines(strings.NewReplacer("weir.", s.Database()+".", ", auto_statistics_types = ''", statistics).Replace(string(ddl))) {
			if strings.HasPrefix(statement, kind) {
				must(t, s.Entry().Define(t.Context(), statement))
			}
		}
	}
	clickhousetest.Query(t, s, "INSERT INTO migrations (version) SELECT 1")
	return s
}

func TestMigrateFormat1ThroughKillsBesideInserts(t *testing.T) {
	t.Parallel()
	s, r := openFormat1(t), clickhouse.Range{To: 1}
	old := lasting(time.Minute, 3*time.Minute, 318)
	old.Type = schemas.SFlow5
	must(t, clickhousetest.InsertAsFormat1(t.Context(), s, batchOf(s, r, old), r))
	for _, sql := range []string{
		"CREATE MATERIALIZED VIEW own ENGINE = Memory AS SELECT in_if_name, bytes FROM flows",
		"ALTER TABLE flows_1h ADD PROJECTION by_proto (SELECT proto, sum(bytes) GROUP BY proto)",
	} {
		clickhousetest.Query(t, s, sql)
	}
	inserted := 0
	for limit := 40 * time.Millisecond; ; limit *= 2 {
		ctx, kill := context.WithTimeout(t.Context(), limit)
		began, err := time.Now(), migrate.Run(ctx, s)
		if kill(); err != nil && time.Since(began) < limit*9/10 {
			t.Fatal(err)
		}
		clickhousetest.Query(t, s, fmt.Sprintf("INSERT INTO flows (time, bytes, packets, sampling_rate, dst_port) SELECT %d, 100, 1, 1, %d", midnight.Unix()-7200, inserted))
		if inserted++; err == nil {
			break
		}
	}
	expectRollupsMatch(t, s, "flow_type")
	expect(t, s, "SELECT count(), (SELECT countIf(name = 'by_proto') FROM system.projections WHERE database = currentDatabase()) FROM own", fmt.Sprint(inserted, "\t1"))
	expect(t, s, "SELECT ip_bytes, frame_bytes, packet_size FROM flows WHERE flow_type = 'sflow5'", "300\t318\t300")
	for _, rollup := range allRollups {
		clickhousetest.Query(t, s, "ALTER TABLE "+rollup+" DELETE WHERE 0 SETTINGS mutations_sync = 1") // waits for the projections
	}
	expectProjectionsMatch(t, s)
	clickhousetest.Query(t, s, "OPTIMIZE TABLE flows_5m FINAL")
	expectRollupsMatch(t, s, "flow_type")

	// The range was declared before the upgrade, and its bytes are not to be spread again.
	must(t, s.Reconcile(t.Context(), batchOf(s, r, old), r, nil))
	expect(t, s, bytesByMinute("flows_1m"), fmt.Sprintf("-120:%d 1:318", 100*inserted))
	replayHour(t, s, r, old)
	expect(t, s, bytesByMinute("flows_1m"), fmt.Sprintf("-120:%d -2:106 -1:106 0:106", 100*inserted))
	expectRollupsMatch(t, s, "flow_type")
}

func TestReconcileFinishesAFormat1InsertThatCrossedMidnight(t *testing.T) {
	t.Parallel()
	s, r := openFormat1(t), clickhouse.Range{To: 2}
	b := batchOf(s, r, lasting(-time.Second, 0, 70), lasting(time.Minute, 3*time.Minute, 300))
	must(t, clickhousetest.InsertAsFormat1(t.Context(), s, b, r))
	c := fixture{t, s, r}
	c.run(fmt.Sprint("ALTER TABLE flows_1m DROP PARTITION ", midnight.Unix()), fmt.Sprint("ALTER TABLE flows_5m DROP PARTITION ", midnight.Unix()-86400))
	must(t, migrate.Run(t.Context(), s))
	must(t, s.Reconcile(t.Context(), b, r, nil))
	expect(t, s, bytesByMinute("flows_1m"), "-1:70 1:300")
	expect(t, s, bytesByMinute("flows_5m"), "-5:70 0:300")

	// The old release's worker had only been paused, and sends the range as it would.
	expectError(t, clickhousetest.InsertAsFormat1(t.Context(), s, b, r), "upgrade it")
	expect(t, s, "SELECT count() FROM flows", "2")
	expectRollupsMatch(t, s, "proto")
}

// pausing is a column that holds an insert up, after the server has planned it.
type pausing struct {
	proto.ColInput
	pause func()
}

func (c pausing) WriteColumn(w *proto.Writer) {
	c.pause()
	c.ColInput.WriteColumn(w)
}

func TestReconcileWaitsForAFormat1InsertThatBeganBeforeTheMigration(t *testing.T) {
	t.Parallel()
	s, r := openFormat1(t), clickhouse.Range{To: 1}
	b := batchOf(s, r, lasting(time.Minute, 0, 300))
	query, planned, wake, done := clickhousetest.Format1Insert(s, b, r), make(chan struct{}), make(chan struct{}), make(chan error, 1)
	query.Input[0].Data = pausing{query.Input[0].Data, func() { close(planned); <-wake }}
	go func() { done <- s.Entry().Send(t.Context(), query) }()
	<-planned
	migrated := migrate.Run(t.Context(), s)
	early := s.Reconcile(t.Context(), b, r, nil)
	close(wake)
	must(t, errors.Join(migrated, <-done))
	weirtest.Eventually(t, func() error { return s.Reconcile(t.Context(), b, r, nil) })
	expect(t, s, "SELECT count() FROM flows", "1")
	expectRollupsMatch(t, s, "proto")
	expectError(t, early, "an earlier release")
}
