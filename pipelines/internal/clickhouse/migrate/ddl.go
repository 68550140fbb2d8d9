package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

func (m *migration) createTables(ctx context.Context, v *server) error {
	before := v.tables
	for _, t := range m.Tables() {
		statements := []string{m.createTable(v, t)}
		if m.Cluster() != "" {
			statements = append(statements, createDistributed(m.Store, t))
		}
		if err := v.Define(ctx, statements...); err != nil {
			return err
		}
	}
	var err error
	if v.tables, err = m.Definitions(ctx, v.Server); err != nil {
		return err
	}
	// A rollup gets the flows that come after its view is made, so a new one lacks the past.
	for _, t := range m.Rollups() {
		_, hadTable := before[m.LocalName(t.Name)]
		_, hadView := before[t.Name+"_view"]
		if _, inUse := before[feedView]; inUse && (!hadTable || !hadView) {
			if err := m.noteGap(ctx, v, t, time.Now().Add(time.Minute+t.Bucket).Truncate(t.Bucket)); err != nil {
				return err
			}
		}
	}
	// A change that has since come from another replica is still to be noted here.
	for name, d := range before {
		d.Comment = v.tables[name].Comment
		v.tables[name] = d
	}
	return nil
}

func (m *migration) createTable(v *server, t *clickhouse.Table) string {
	engine := t.Engine
	if v.shard.Replicated() {
		// Keeper lets a replica join only with the very columns of the others, in
		// their order, and their TTL. The settings cannot tell what those have become.
		if d, exists := m.onShard(v.shard, t.Name); exists {
			return strings.Replace(d.Create, "CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1)
		}
		name, rest, versioned := strings.Cut(engine, "(")
		if rest = ", " + rest; !versioned {
			rest = ")"
		}
		engine = fmt.Sprintf("Replicated%s('%s', '{replica}'%s", name, m.newKeeperPath(v.shard, t), rest)
	}
	var parts []string
	for _, c := range t.Columns {
		parts = append(parts, c.String())
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s PARTITION BY %s %s %s SETTINGS %s",
		m.Local(t.Name), strings.Join(append(parts, t.Indexes...), ", "), engine, t.PartitionKey(), t.Keys,
		clickhouse.TTL{Retention: m.initialRetention(t)}, strings.Join(m.settings(v, t, engine), ", "))
}

const noStatistics = "auto_statistics_types = ''"

// settings returns a table's settings, for its engine. A batch stays a compact part, which
// is one file to sync and not two hundred.
func (m *migration) settings(v *server, t *clickhouse.Table, engine string) []string {
	settings := []string{fmt.Sprint("non_replicated_deduplication_window = ", clickhouse.DeduplicationWindow)}
	if m.Cloud() || strings.HasPrefix(engine, "Replicated") {
		settings = []string{fmt.Sprint("replicated_deduplication_window = ", clickhouse.DeduplicationWindow), fmt.Sprint("replicated_deduplication_window_seconds = ", 7*24*60*60)}
	}
	if !m.Cloud() { // whose parts are in an object store
		settings = append(settings, "fsync_after_insert = 1", "fsync_part_directory = 1", "min_rows_to_fsync_after_merge = 1")
	}
	settings = append(settings, "ttl_only_drop_parts = 1", "materialize_ttl_recalculate_only = 1", "min_bytes_for_wide_part = 67108864",
		"write_marks_for_substreams_in_compact_parts = 0") // one file less in each part
	// A row is merged once where ClickHouse would do it three times, and whole runs of rows are copied at once.
	settings = append(settings, "merge_selector_base = 100", "allow_vertical_merges_from_compact_to_wide_parts = 0")
	if v.statistics { // they would cost each merge more than they save any query
		settings = append(settings, noStatistics)
	}
	return append(settings, t.Settings...)
}

// addSettings gives a table the settings that it lacks, as after an upgrade of
// Weir or of the server. A value that the user has changed stays.
func (m *migration) addSettings(ctx context.Context, v *server, t *clickhouse.Table) error {
	engine := v.tables[m.LocalName(t.Name)].Engine
	lacking := slices.DeleteFunc(m.settings(v, t, engine), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		// Unlike the others, this one cannot change while a replica is read-only, and only saves CPU.
		return strings.Contains(engine, " "+name) || setting == noStatistics && v.shard.Replicated()
	})
	if len(lacking) == 0 {
		return nil
	}
	return v.Define(ctx, "ALTER TABLE "+m.Local(t.Name)+" MODIFY SETTING "+strings.Join(lacking, ", "))
}

// createDistributed has no sharding key, so it refuses inserts: they would not
// be deduplicated.
func createDistributed(s *clickhouse.Store, t *clickhouse.Table) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s AS %s ENGINE = Distributed('%s', '%s', '%s')",
		s.Qualified(t.Name), s.Local(t.Name), s.Cluster(), s.Database(), s.LocalName(t.Name))
}

// keyCarriedRoutesByLink keeps apart the routes of peers that share a link-local
// address. A key can grow only by a column that the same statement adds.
func (m *migration) keyCarriedRoutesByLink(ctx context.Context, v *server) error {
	t := m.Table(schemas.TableRoutesCarried)
	created := v.tables[m.LocalName(t.Name)].Create
	if !slices.ContainsFunc(t.Columns, func(c clickhouse.Column) bool { return !strings.Contains(created, "`"+c.Name+"` ") }) {
		return nil // it was made with them, or copied from a replica that has them
	}
	var changes []string
	for _, c := range t.Columns { // all that are new, so that they keep their order
		changes = append(changes, "ADD COLUMN IF NOT EXISTS "+c.String())
	}
	return v.Define(ctx, fmt.Sprintf("ALTER TABLE %s %s, MODIFY ORDER BY (%s)", m.Local(t.Name), strings.Join(changes, ", "), clickhouse.RouteKey))
}
