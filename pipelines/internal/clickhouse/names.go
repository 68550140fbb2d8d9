package clickhouse

import (
	"context"
	"errors"

	"github.com/weirflow/weir/internal/asnames"
)

// AddASNames stores names for AS numbers on every server. Numbers that it is
// not given keep the names they have.
func (s *Store) AddASNames(ctx context.Context, names map[uint32]string) error {
	var errs []error
	for _, h := range s.shards {
		for _, v := range h.Replicas {
			errs = append(errs, s.addASNames(ctx, v, names, true))
		}
	}
	return errors.Join(errs...)
}

// AddWellKnownASNames gives a server the built-in names of the numbers that have none there.
func (s *Store) AddWellKnownASNames(ctx context.Context, v *Server) error {
	return s.addASNames(ctx, v, asnames.WellKnown, false)
}

func (s *Store) addASNames(ctx context.Context, v *Server, names map[uint32]string, rename bool) error {
	var rows []struct {
		ASN  uint32 `ch:"asn"`
		Name string `ch:"name"`
	}
	if err := v.SQL.Select(ctx, &rows, "SELECT asn, name FROM "+s.Qualified("as_names")); err != nil {
		return Explain(err)
	}
	stored := make(map[uint32]string, len(rows))
	for _, row := range rows {
		stored[row.ASN] = row.Name
	}
	insert, err := v.SQL.PrepareBatch(ctx, "INSERT INTO "+s.Qualified("as_names")+" (asn, name)")
	if err != nil {
		return Explain(err)
	}
	defer insert.Close()
	for asn, name := range names {
		if old, has := stored[asn]; !has || rename && old != name {
			if err := insert.Append(asn, name); err != nil {
				return err
			}
		}
	}
	return Explain(insert.Send())
}
