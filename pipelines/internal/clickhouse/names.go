package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// The tables of names have the Join engine, so that joinGet reads them as it
// would a dictionary, without the credentials that a dictionary's source needs.
// The engine is not replicated: each server has its own copy. A later row
// replaces an earlier one with the same key, so only differences are written.
const namesEngine = "ENGINE = Join(ANY, LEFT, %s) SETTINGS join_any_take_last_row = 1"

// createNames makes the tables of names on a server, and fills the fixed ones.
func (s *Store) createNames(ctx context.Context, v *server) error {
	create := func(table, columns, key string) string {
		return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, name String) "+namesEngine, s.qualified(table), columns, key)
	}
	fill := func(table, columns, pairs string) error {
		rows := namedRows(pairs)
		stored, err := column[uint64](ctx, v, "SELECT count() FROM "+s.qualified(table))
		if err != nil || stored[0] >= uint64(len(rows)) {
			return err
		}
		return define(ctx, v, fmt.Sprintf("INSERT INTO %s SELECT * FROM values('%s, name String', %s)",
			s.qualified(table), columns, strings.Join(rows, ", ")))
	}
	err := define(ctx, v,
		create("as_names", "asn UInt32", "asn"),
		create("protocol_names", "proto UInt8", "proto"),
		create("port_names", "port UInt16", "port"))
	if err != nil {
		return err
	}
	return errors.Join(fill("protocol_names", "proto UInt8", protocols), fill("port_names", "port UInt16", ports))
}

// AddASNames stores names for AS numbers on every server. Numbers that it is
// not given keep the names they have.
func (s *Store) AddASNames(ctx context.Context, names map[uint32]string) error {
	var errs []error
	for _, h := range s.shards {
		for _, v := range h.replicas {
			errs = append(errs, s.addASNames(ctx, v, names))
		}
	}
	return errors.Join(errs...)
}

func (s *Store) addASNames(ctx context.Context, v *server, names map[uint32]string) error {
	var rows []struct {
		ASN  uint32 `ch:"asn"`
		Name string `ch:"name"`
	}
	if err := v.sql.Select(ctx, &rows, "SELECT asn, name FROM "+s.qualified("as_names")); err != nil {
		return Explain(err)
	}
	stored := make(map[uint32]string, len(rows))
	for _, row := range rows {
		stored[row.ASN] = row.Name
	}
	insert, err := v.sql.PrepareBatch(ctx, "INSERT INTO "+s.qualified("as_names")+" (asn, name)")
	if err != nil {
		return Explain(err)
	}
	defer insert.Close()
	for asn, name := range names {
		if stored[asn] != name {
			if err := insert.Append(asn, name); err != nil {
				return err
			}
		}
	}
	return Explain(insert.Send())
}
