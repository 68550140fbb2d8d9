package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weirflow/weir/schemas"
)

// reconcileWhole is Reconcile, and leaves no broken part of the range. If the
// disk fills during an insert or a repair, chDB commits a part with empty files.
// That part would fail every query, or vanish at the engine's next start.
func (s *Store) reconcileWhole(ctx context.Context, b Batch, r Range, fence func(context.Context) error) error {
	if _, err := s.detachBroken(ctx, b, r); err != nil {
		return err
	}
	if err := s.Reconcile(ctx, b, r, fence); err != nil {
		return err
	}
	detached, err := s.detachBroken(ctx, b, r)
	if detached {
		return errWriteFailed
	}
	return err
}

// detachBroken takes out a range's broken parts, so that Reconcile finds them
// missing. Replicas do that by themselves.
func (s *Store) detachBroken(ctx context.Context, b Batch, r Range) (detached bool, err error) {
	shard := s.ShardOf(r.Partition)
	if b.Len() == 0 || len(shard.Replicas) > 1 {
		return false, nil
	}
	tables := []*Table{s.Table(b.Table())}
	if b.Table() == schemas.TableFlows {
		tables = append(tables, s.Rollups()...)
	}
	err = shard.try(func(v *Server) error {
		for _, t := range tables {
			parts, err := s.brokenParts(ctx, v, t, r)
			if err != nil {
				return err
			}
			for _, part := range parts {
				detached = true
				s.Log().Warn("detaching a broken part of a failed insert, whose rows will be stored again", "table", t.Name, "part", part)
				if err := v.Exec(ctx, nil, fmt.Sprintf("ALTER TABLE %s DETACH PART '%s'", s.Local(t.Name), part)); unlessGone(err) != nil {
					return err
				}
			}
		}
		return nil
	})
	if Permanent(err) || ErrorCode(err) == proto.ErrNotImplemented { // only chDB needs the check, and it allows it
		return detached, nil
	}
	return detached, Explain(err)
}

func (s *Store) brokenParts(ctx context.Context, v *Server, t *Table, r Range) (broken []string, err error) {
	table := s.Local(t.Name)
	suspects, err := s.unmergedParts(ctx, v, t)
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	own, err := Values[string](ctx, v, fmt.Sprintf("SELECT DISTINCT _part FROM %s WHERE _part IN ('%s') AND %s AND kafka_offset >= %d",
		table, strings.Join(suspects, "', '"), ofPartition(r.TopicID, r.Partition), r.From))
	if err == nil {
		suspects = own
	} else if ErrorCode(err) == 0 { // otherwise a part cannot be read, and may be any insert's
		return nil, err
	}
	for _, part := range suspects {
		whole, err := Values[uint8](ctx, v, fmt.Sprintf("CHECK TABLE %s PART '%s' SETTINGS check_query_single_value_result = 1", table, part))
		if unlessGone(err) != nil {
			return nil, err
		}
		if slices.Contains(whole, 0) {
			broken = append(broken, part)
		}
	}
	return broken, nil
}

// unlessGone drops the error for a part that a merge or another worker has taken.
func unlessGone(err error) error {
	if ErrorCode(err) == proto.ErrNoSuchDataPart {
		return nil
	}
	return err
}

// unmergedParts names the parts that hold the rows of a single insert.
func (s *Store) unmergedParts(ctx context.Context, v *Server, t *Table) ([]string, error) {
	return Values[string](ctx, v, fmt.Sprintf("SELECT name FROM system.parts WHERE database = '%s' AND table = '%s' "+
		"AND active AND rows > 0 AND min_block_number = max_block_number", s.config.Database, s.LocalName(t.Name)))
}
