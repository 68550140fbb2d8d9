package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// server is a server that answers, and what it had before this migration.
type server struct {
	*clickhouse.Server
	shard      *clickhouse.Shard
	tables     map[string]clickhouse.Definition
	statistics bool // it knows the setting auto_statistics_types, which is newer than 25.8
}

// inspect finds the servers, and refuses those that would split or mix the rows.
// It changes nothing.
func (m *migration) inspect(ctx context.Context) error {
	for _, h := range m.Shards() {
		var missed error
		for _, replica := range h.Replicas {
			if err := replica.Check(ctx); errors.Is(err, clickhouse.ErrTooOld) {
				return err
			} else if err != nil {
				missed = cmp.Or(missed, fmt.Errorf("cannot reach ClickHouse at %s: %w", replica.Addresses[0], err))
				continue
			}
			tables, err := m.Definitions(ctx, replica)
			if err != nil {
				return err
			}
			known, err := clickhouse.Values[string](ctx, replica, "SELECT name FROM system.merge_tree_settings WHERE name = 'auto_statistics_types'")
			if err != nil {
				return err
			}
			m.servers = append(m.servers, &server{replica, h, tables, len(known) > 0})
		}
		// The replica that is down may hold the shard's rows in tables that are not replicated.
		if flows, _ := m.onShard(h, schemas.TableFlows); missed != nil && keeperPath(flows) == "" {
			return fmt.Errorf("shard %d has no replicated tables on a server that answers: %w", h.Number, missed)
		} else if missed != nil {
			m.Log().Warn("a replica was not migrated; run `weir migrate` when it is back", "error", missed)
		}
	}
	if _, exists := m.servers[0].tables[schemas.TableFlows]; !exists && len(m.Unchecked()) > 0 {
		return fmt.Errorf("%s has no tables yet, and %s does not answer and may be another server that has them; start it, or take it out of clickhouse.addresses",
			m.servers[0].Addresses[0], m.Unchecked()[0])
	}
	for _, t := range m.Tables() {
		if err := m.checkReplication(t); err != nil {
			return err
		}
	}
	return nil
}

// onShard returns a table as the first of a shard's replicas to have it does.
func (m *migration) onShard(h *clickhouse.Shard, table string) (clickhouse.Definition, bool) {
	i := slices.IndexFunc(m.servers, func(v *server) bool { return v.shard == h && v.tables[m.LocalName(table)].Name != "" })
	if i < 0 {
		return clickhouse.Definition{}, false
	}
	return m.servers[i].tables[m.LocalName(table)], true
}

var replicatedEngine = regexp.MustCompile(`^Replicated\w+\('([^']*)'`)

// keeperPath returns where a table's replicas meet, or "" if it is not replicated.
func keeperPath(d clickhouse.Definition) string {
	if m := replicatedEngine.FindStringSubmatch(d.Engine); m != nil {
		return m[1]
	}
	return ""
}

func (m *migration) newKeeperPath(h *clickhouse.Shard, t *clickhouse.Table) string {
	return fmt.Sprintf("/clickhouse/weir/%s/%s/%d/%s", m.Cluster(), m.Database(), h.Number, t.Name)
}

// checkReplication fails unless each shard's servers are, or will be, replicas of
// each other and of no other shard's.
func (m *migration) checkReplication(t *clickhouse.Table) error {
	shards := map[string]*clickhouse.Shard{}
	for _, v := range m.servers {
		if !v.shard.Replicated() {
			continue
		}
		path := m.newKeeperPath(v.shard, t)
		if first, exists := m.onShard(v.shard, t.Name); exists {
			path = keeperPath(first)
		}
		d, exists := v.tables[m.LocalName(t.Name)]
		switch {
		case exists && keeperPath(d) == "":
			return fmt.Errorf("shard %d has several replicas, but table %s on %s is not replicated, so a failover would split the data; "+
				"take the new replica out of the cluster, or use a new clickhouse.database", v.shard.Number, d.Name, v.Addresses[0])
		case exists && keeperPath(d) != path:
			return fmt.Errorf("table %s on %s is not a replica of the others in shard %d: its path in Keeper is %s, and theirs is %s; check remote_servers",
				d.Name, v.Addresses[0], v.shard.Number, keeperPath(d), path)
		case shards[path] != nil && shards[path] != v.shard && !strings.Contains(path, "{"): // a macro differs by server
			return fmt.Errorf("shards %d and %d would share the path %s in Keeper, and count its rows twice; list new shards last in remote_servers",
				shards[path].Number, v.shard.Number, path)
		}
		shards[path] = v.shard
	}
	return nil
}
