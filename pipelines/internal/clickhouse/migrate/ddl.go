package migrate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

func createTables(s *clickhouse.Store, h *clickhouse.Shard) []string {
	var statements []string
	for _, t := range s.Tables() {
		statements = append(statements, createTable(s, t, h))
		if s.Cluster() != "" {
			statements = append(statements, createDistributed(s, t))
		}
	}
	return append(statements, createViews(s)...)
}

// commonSettings apply to every table. A batch stays a compact part, which is one
// file to sync and not two hundred. Column statistics would cost each merge more
// than they save any query.
var commonSettings = []string{
	"ttl_only_drop_parts = 1", "materialize_ttl_recalculate_only = 1",
	"min_bytes_for_wide_part = 67108864", "auto_statistics_types = ''",
}

func createTable(s *clickhouse.Store, t *clickhouse.Table, h *clickhouse.Shard) string {
	var parts []string
	for _, c := range t.Columns {
		parts = append(parts, c.String())
	}
	engine := t.Engine
	settings := fmt.Sprintf("non_replicated_deduplication_window = %d, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1", clickhouse.DeduplicationWindow)
	if h.Replicated() {
		engine = fmt.Sprintf("Replicated%s('/clickhouse/weir/%s/%s/%d/%s', '{replica}')", engine, s.Cluster(), s.Database(), h.Number, t.Name)
		settings = fmt.Sprintf("replicated_deduplication_window = %d, replicated_deduplication_window_seconds = %d", clickhouse.DeduplicationWindow, 7*24*time.Hour/time.Second)
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s PARTITION BY %s %s %s SETTINGS %s",
		s.Local(t.Name), strings.Join(append(parts, t.Indexes...), ", "), engine, t.PartitionKey(), t.Keys, ttl(t),
		strings.Join(slices.Concat([]string{settings}, commonSettings, t.Settings), ", "))
}

// ttl is written as ClickHouse prints it, so that a change can be seen.
func ttl(t *clickhouse.Table) string {
	if t.Retention == 0 {
		return ""
	}
	return fmt.Sprintf("TTL toDateTime(time) + toIntervalSecond(%d)", t.Retention/time.Second)
}

// createDistributed has no sharding key, so it refuses inserts: they would not
// be deduplicated.
func createDistributed(s *clickhouse.Store, t *clickhouse.Table) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s AS %s ENGINE = Distributed('%s', '%s', '%s')",
		s.Qualified(t.Name), s.Local(t.Name), s.Cluster(), s.Database(), s.LocalName(t.Name))
}

// createViews make each insert of flows feed the rollups that it does not skip.
// Grouping is the dearest step, so it is done once, by minute, into a table that
// stores nothing and passes the sums on. The view of flows comes last, so that no
// insert can feed only some rollups.
func createViews(s *clickhouse.Store) []string {
	const create = "CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS %s"
	var columns []string
	for _, c := range s.Rollups()[0].Columns {
		columns = append(columns, clickhouse.Column{Name: c.Name, Type: c.Type}.String())
	}
	feed := s.Qualified("rollup_feed")
	statements := []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = Null", feed, strings.Join(columns, ", "))}
	for _, rollup := range s.Rollups() {
		statements = append(statements, fmt.Sprintf(create, s.Qualified(rollup.Name+"_view"), s.Local(rollup.Name), fmt.Sprintf(
			"SELECT %s AS time, %s FROM %s AS f WHERE position(getSetting('log_comment'), '%s') = 0", clickhouse.BucketOf(rollup.Bucket), clickhouse.NameList(rollup.Columns[1:]), feed, clickhouse.SkipViews(rollup))))
	}
	return append(statements, fmt.Sprintf(create, s.Qualified("rollup_feed_view"), feed, s.RollUp(time.Minute, s.Local(schemas.TableFlows))))
}
