package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// shorter compares retentions, of which 0 is for ever.
func shorter(a, b time.Duration) bool { return a != 0 && (b == 0 || a < b) }

// initialRetention returns the retention of a new table. A new shard keeps rows as long as the others do.
func (m *migration) initialRetention(t *clickhouse.Table) time.Duration {
	retention, chosen := t.Retention, t.RetentionSet
	for _, other := range m.servers {
		if d, exists := other.tables[m.LocalName(t.Name)]; exists {
			if theirs := clickhouse.ParseTTL(d.Engine).Retention; !chosen || shorter(retention, theirs) {
				retention, chosen = theirs, true
			}
		}
	}
	return retention
}

// applyRetention gives an existing table the retention that its key asks for,
// unless that would delete rows and the user has not asked for that.
func (m *migration) applyRetention(ctx context.Context, v *server, t *clickhouse.Table) error {
	ttl := clickhouse.ParseTTL(v.tables[m.LocalName(t.Name)].Engine)
	var err error
	switch {
	case !t.RetentionSet:
		return nil
	case ttl.Custom:
		m.kept = append(m.kept, fmt.Sprintf("Table %s deletes rows by a TTL rule of your own, so %s does not apply to it. Remove the rule or the key.", m.name(v, t), t.RetentionKey))
		return nil
	case ttl.Retention == t.Retention:
		return nil
	case shorter(ttl.Retention, t.Retention):
		err = m.noteGap(ctx, v, t, time.Now().Add(-ttl.Retention))
	case !m.deleteOlder:
		return m.keepLonger(ctx, v, t, ttl.Retention)
	case t.Name == schemas.TableRoutes: // or stable routes would be forgotten
		err = m.CarryAllRoutes(ctx, v.shard, v.Server)
	case t.Name == schemas.TableNATEvents: // or open port blocks would be
		err = m.CarryNAT(ctx, nat.CarryTime(time.Now().Add(-t.Retention), time.Now()))
	}
	if err != nil {
		return err
	}
	m.Log().Info("changing a table's retention", "table", m.name(v, t), "from", describe(ttl.Retention), "to", describe(t.Retention))
	if ttl.Retention = t.Retention; ttl.String() != "" {
		return v.Define(ctx, "ALTER TABLE "+m.Local(t.Name)+" MODIFY "+ttl.String())
	}
	if err := v.Define(ctx, "ALTER TABLE "+m.Local(t.Name)+" REMOVE TTL"); clickhouse.ErrorCode(err) != proto.ErrBadArguments {
		return err
	}
	return nil // another process has just removed it
}

// keepLonger says what a shorter retention would delete.
func (m *migration) keepLonger(ctx context.Context, v *server, t *clickhouse.Table, present time.Duration) error {
	old, err := m.partsBefore(ctx, v, time.Now().Add(-t.Retention), t.Name)
	loss := "no rows today"
	if old.Rows > 0 {
		loss = fmt.Sprintf("up to %s rows (%s), which go back to %s", humanize.Comma(int64(old.Rows)), humanize.Bytes(old.Bytes), old.First.UTC().Format(time.DateOnly))
	}
	m.kept = append(m.kept, fmt.Sprintf("Table %s still keeps its rows %s. Keeping them %s, as %s asks, would delete %s.",
		m.name(v, t), describe(present), describe(t.Retention), t.RetentionKey, loss))
	return err
}

// name tells one server's table from another's.
func (m *migration) name(v *server, t *clickhouse.Table) string {
	if m.Cluster() == "" {
		return t.Name
	}
	return t.Name + " on " + v.Addresses[0]
}

func describe(retention time.Duration) string {
	switch hours := retention.Hours(); {
	case retention == 0:
		return "for ever"
	case hours >= 48:
		return "for " + humanize.FtoaWithDigits(hours/24, 1) + " days"
	case hours == 1:
		return "for 1 hour"
	default:
		return "for " + humanize.FtoaWithDigits(hours, 1) + " hours"
	}
}

type partSums struct {
	Rows, Bytes uint64
	First       time.Time
}

// partsBefore sums the parts that have rows from before a time. It reads none of them.
func (m *migration) partsBefore(ctx context.Context, v *server, before time.Time, tables ...string) (sums partSums, err error) {
	for i := range tables {
		tables[i] = m.LocalName(tables[i])
	}
	err = v.SQL.QueryRow(ctx, "SELECT sum(rows) AS Rows, sum(bytes_on_disk) AS Bytes, min(min_time) AS First FROM system.parts "+
		"WHERE active AND database = ? AND has(?, table) AND toUnixTimestamp(min_time) < ?", m.Database(), tables, before.Unix()).ScanStruct(&sums)
	return sums, clickhouse.Explain(err)
}

// noteGap records that a table of flows lacks rows from before a time, if another
// has any. Queries then go to the others for those, and do not find zeros.
func (m *migration) noteGap(ctx context.Context, v *server, t *clickhouse.Table, before time.Time) error {
	ofFlows := []string{schemas.TableFlows}
	for _, rollup := range m.Rollups() {
		ofFlows = append(ofFlows, rollup.Name)
	}
	d, i := v.tables[m.LocalName(t.Name)], slices.Index(ofFlows, t.Name)
	if i < 0 || !before.After(d.CompleteFrom()) {
		return nil
	}
	old, err := m.partsBefore(ctx, v, before, slices.Delete(ofFlows, i, i+1)...)
	if err != nil || old.Rows == 0 {
		return err
	}
	d.Comment = d.CommentFrom(before)
	v.tables[d.Name] = d
	return v.Define(ctx, fmt.Sprintf("ALTER TABLE %s MODIFY COMMENT '%s'", m.Local(t.Name), strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(d.Comment)))
}
