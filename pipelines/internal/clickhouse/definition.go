package clickhouse

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// Definition is a table as one server has it.
type Definition struct {
	Name    string `ch:"name"`
	Engine  string `ch:"engine_full"` // with its keys, TTL and settings
	Create  string `ch:"create_table_query"`
	Comment string `ch:"comment"`
	Key     string `ch:"sorting_key"`
}

// Definitions returns the tables and materialized views of the store's database on a
// server, by name. Plain views are left out, since the server is slow to print their definitions.
func (s *Store) Definitions(ctx context.Context, v *Server) (map[string]Definition, error) {
	var rows []Definition
	err := v.SQL.Select(ctx, &rows, "SELECT name, engine_full, create_table_query, comment, sorting_key FROM system.tables WHERE database = ? AND engine != 'View'", s.config.Database)
	byName := make(map[string]Definition, len(rows))
	for _, d := range rows {
		byName[d.Name] = d
	}
	return byName, Explain(err)
}

// A table that is younger than its retention says so in its comment.
const completeLayout = "Complete from 2006-01-02 15:04:05 UTC."

var completePattern = regexp.MustCompile(`Complete from [-0-9]+ [:0-9]+ UTC\.`)

// CompleteFrom returns the time before which the table lacks rows that other
// tables have, whatever its retention. It is zero if there is none.
func (d Definition) CompleteFrom() time.Time {
	from, _ := time.Parse(completeLayout, completePattern.FindString(d.Comment))
	return from
}

// CommentFrom returns the table's comment with another CompleteFrom.
func (d Definition) CommentFrom(from time.Time) string {
	return strings.TrimSpace(strings.TrimSpace(completePattern.ReplaceAllString(d.Comment, "")) + " " + from.UTC().Format(completeLayout))
}

// coverage is how far back a table reaches.
type coverage struct {
	retention    time.Duration
	completeFrom time.Time
}

// refreshInterval is how soon a process learns that another has changed a retention.
const refreshInterval = 15 * time.Second

// Refresh reads how long the tables keep their rows. They are the authority, and
// not the settings, which may be unset or ask for less.
func (s *Store) Refresh(ctx context.Context) error {
	definitions, err := s.Definitions(ctx, s.entry)
	if err != nil {
		return err
	}
	tables := map[string]coverage{}
	for _, t := range s.layout {
		tables[t.Name] = coverage{retention: t.Retention}
		if d, exists := definitions[s.LocalName(t.Name)]; exists {
			tables[t.Name] = coverage{ParseTTL(d.Engine).Retention, d.CompleteFrom()}
		}
	}
	s.coverage.Store(&tables)
	return nil
}

// keepFresh reads the definitions again when one has changed, since the server is slow to
// print them. Every few minutes it does so anyway, as the answers may come from several servers.
func (s *Store) keepFresh(ctx context.Context) {
	const trustFor = 5 * time.Minute
	var known uint64
	var readAt time.Time
	for retry.Sleep(ctx, refreshInterval) {
		attempt, cancel := context.WithTimeout(ctx, refreshInterval)
		stamp := s.definitionsStamp(attempt)
		if stamp == 0 || stamp != known || time.Since(readAt) >= trustFor {
			if s.Refresh(attempt) == nil { // or the last answer stands, and inserts and queries report the outage
				known, readAt = stamp, time.Now()
			}
		}
		cancel()
	}
}

// definitionsStamp changes with any table's definition. It is 0 if that cannot be told, as
// in the second of a change, during which another would leave the same time.
func (s *Store) definitionsStamp(ctx context.Context) (stamp uint64) {
	_ = s.entry.SQL.QueryRow(ctx, "SELECT if(max(metadata_modification_time) < now() - 1, sum(cityHash64(name, metadata_modification_time)), 0) "+
		"FROM system.tables WHERE database = ?", s.config.Database).Scan(&stamp)
	return stamp
}

// Retention returns how long a table keeps its rows, or will once it is made. 0 is for ever.
func (s *Store) Retention(table string) time.Duration { return (*s.coverage.Load())[table].retention }

// Oldest returns the time before which a table may lack rows, or zero if it has them all.
func (s *Store) Oldest(table string, now time.Time) time.Time {
	c := (*s.coverage.Load())[table]
	if expiry := now.Add(-c.retention); c.retention > 0 && expiry.After(c.completeFrom) {
		return expiry
	}
	return c.completeFrom
}

// expired reports whether a table may already have dropped rows of that time.
func (s *Store) expired(table string, at time.Time) bool {
	kept := s.Retention(table)
	return kept > 0 && time.Since(at) >= kept
}
