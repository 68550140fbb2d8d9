package clickhouse_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

func expectTTL(t *testing.T, s *clickhouse.Store, table, want string) {
	t.Helper()
	expect(t, s, fmt.Sprintf("SELECT extract(engine_full, ' TTL (.*) SETTINGS') FROM system.tables WHERE database = currentDatabase() AND name = '%s'", table), want)
}

// aged returns a batch of one flow.
func aged(s *clickhouse.Store, age time.Duration, offset int64) (clickhouse.Batch, clickhouse.Range) {
	b := s.NewBatch()
	b.Append([]schemas.Flow{{Time: schemas.At(time.Now().Add(-age)), KafkaOffset: offset, SamplingRate: 1}})
	return b, clickhouse.Range{From: offset, To: offset + 1}
}

func insertAged(t *testing.T, s *clickhouse.Store, ages ...time.Duration) {
	for i, age := range ages {
		b, r := aged(s, age, int64(i))
		must(t, s.Insert(t.Context(), b, r))
	}
}

func TestRetentionShortensOnlyWithTheFlag(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t, "clickhouse.retention.flows=0", "clickhouse.retention.flows_1m=0")
	insertAged(t, s, 100*day, 50*day, time.Hour)
	expectFlows := func(want string) {
		t.Helper()
		clickhousetest.Query(t, s, "OPTIMIZE TABLE flows FINAL")
		expect(t, s, "SELECT count() FROM flows", want)
	}

	unset, kept := remigrate(t, s, true)
	if expectFlows("3"); kept != "" || !unset.Oldest("flows", time.Now()).IsZero() {
		t.Errorf("with no key, the migration says %q, and queries go back to %v", kept, unset.Oldest("flows", time.Now()))
	}

	short, kept := remigrate(t, s, false, "clickhouse.retention.flows=15d") // set, though it is the default
	if expectFlows("3"); !strings.Contains(kept, "keeps its rows for ever") || !strings.Contains(kept, "up to 2 rows") || short.Retention("flows") != 0 {
		t.Errorf("without the flag, the migration says %q, and the store goes by %v", kept, short.Retention("flows"))
	}

	// A part that only the settings would call expired is repaired.
	clickhousetest.Query(t, s, "ALTER TABLE flows MODIFY SETTING remove_empty_parts = 0")
	b, r := aged(short, 60*day, 3)
	must(t, short.Insert(t.Context(), b, r))
	clickhousetest.Query(t, s, "ALTER TABLE flows DELETE WHERE kafka_offset = 3 SETTINGS mutations_sync = 1")
	must(t, short.Reconcile(t.Context(), b, r, nil))
	expectFlows("4")

	_, kept = remigrate(t, s, true, "clickhouse.retention.flows=15d")
	must(t, s.Refresh(t.Context()))
	if expectFlows("1"); kept != "" || s.Retention("flows") != 15*day {
		t.Errorf("with the flag, the migration says %q, and a running store goes by %v", kept, s.Retention("flows"))
	}
	expect(t, s, "SELECT sum(flows) FROM flows_1m", "4")

	// A longer time needs no flag, and does not bring back what has gone.
	longer, _ := remigrate(t, s, false, "clickhouse.retention.flows=0")
	expectTTL(t, s, "flows", "")
	if reach := time.Since(longer.Oldest("flows", time.Now())).Round(time.Hour); reach != 15*day {
		t.Errorf("queries trust the table for %v", reach)
	}
}

func TestRetentionKeepsTheUsersOwnRules(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	const own = "toDateTime(time) + toIntervalDay(2) RECOMPRESS CODEC(ZSTD(9)), toDateTime(time) + toIntervalDay(3) WHERE proto IN (1, 58)"
	const monthly = "toStartOfMonth(time) + toIntervalMonth(3)"
	clickhousetest.Query(t, s, "ALTER TABLE flows MODIFY TTL "+own+", toDateTime(time) + INTERVAL 3 WEEK SETTINGS allow_suspicious_low_cardinality_types = 1")
	clickhousetest.Query(t, s, "ALTER TABLE flows_1m MODIFY TTL "+monthly+" SETTINGS allow_suspicious_low_cardinality_types = 1")

	unset, _ := remigrate(t, s, false)
	if expectTTL(t, s, "flows", own+", toDateTime(time) + toIntervalWeek(3)"); unset.Retention("flows") != 21*day {
		t.Errorf("the store goes by %v", unset.Retention("flows"))
	}
	_, kept := remigrate(t, s, true, "clickhouse.retention.flows=100d", "clickhouse.retention.flows_1m=2d")
	expectTTL(t, s, "flows", "toDateTime(time) + toIntervalSecond(8640000), "+own)
	if expectTTL(t, s, "flows_1m", monthly); !strings.Contains(kept, "flows_1m deletes rows by a TTL rule of your own") {
		t.Errorf("the migration says %q", kept)
	}
	remigrate(t, s, false, "clickhouse.retention.flows=0")
	expectTTL(t, s, "flows", own)
}

func TestRetentionOfRoutesCarriesThemBeforeItShortens(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	clickhousetest.Query(t, s, "INSERT INTO routes (time, prefix, action, med) SELECT now() - INTERVAL (30 + number) DAY, '10.0.0.0/8', 'announce', number FROM numbers(2)")
	if short, _ := remigrate(t, s, false, "clickhouse.retention.routes=7d"); short.RouteRetention() != 90*day {
		t.Errorf("without the flag, the history goes back %v", short.RouteRetention())
	}
	remigrate(t, s, true, "clickhouse.retention.routes=7d")
	clickhousetest.Query(t, s, "OPTIMIZE TABLE routes FINAL")
	expect(t, s, "SELECT (SELECT count() FROM routes), prefix, med FROM routes_carried", "0\t10.0.0.0/8\t0")
}
