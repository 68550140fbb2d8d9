package clickhouse

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/schemas"
)

// Describer gives a row of counters the names and classes that its interface's flows get.
type Describer func(*counters.Row) (exporter string, _ schemas.Interface)

// SaveCounters stores samples that were made from a partition. Doing so again is harmless.
func (s *Store) SaveCounters(ctx context.Context, partition int32, rows []counters.Row, describe Describer) error {
	return s.saveRows(ctx, schemas.TableInterfaceCounters, partition, len(rows), func(i int) []any {
		r := &rows[i]
		exporter, port := describe(r)
		return []any{
			time.Unix(r.Time, 0), r.Exporter.Site, asIPv6(r.Exporter.Addr), r.Index, r.Source.String(), r.Seconds, r.First, r.Last, r.Version(),
			r.In.Octets, r.In.Packets, r.In.Discards, r.In.Errors, r.Out.Octets, r.Out.Packets, r.Out.Discards, r.Out.Errors,
			exporter, port.Name, port.Description, port.Boundary, port.Connectivity, port.Provider, port.Speed, r.Type, r.Down,
		}
	})
}

// SaveSeries stores where a partition's series have got to. Store their samples first.
func (s *Store) SaveSeries(ctx context.Context, partition int32, series map[counters.Key]*counters.Series) error {
	var rows [][]any
	for key, one := range series {
		state, err := one.MarshalBinary()
		if err != nil {
			return err
		}
		rows = append(rows, []any{one.Time().Time(), key.Exporter.Site, asIPv6(key.Exporter.Addr), key.Source.String(), key.Origin, key.Index, string(state)})
	}
	return s.saveRows(ctx, schemas.TableCounterReadings, partition, len(rows), func(i int) []any { return rows[i] })
}

// LoadSeries gives t the stored series of some exporters that have had a reading since a time.
func (s *Store) LoadSeries(ctx context.Context, partition int32, exporters map[schemas.ExporterID]bool, since time.Time, t *counters.Tracker) error {
	var addresses []string
	for id := range exporters {
		addresses = append(addresses, asIPv6(id.Addr).String())
	}
	var rows []struct {
		Site, Address, Origin, State string
		Source                       uint8
		Index                        uint32
	}
	err := s.readShard(ctx, partition, schemas.TableCounterReadings, &rows,
		"SELECT toString(site) AS Site, toString(exporter) AS Address, toString(origin) AS Origin, argMax(state, time) AS State, toUInt8(source) AS Source, if_index AS `Index` "+
			"FROM %s WHERE time >= toDateTime(?) AND exporter IN (SELECT toIPv6(arrayJoin(splitByChar(' ', ?)))) GROUP BY site, exporter, source, origin, if_index",
		max(since.Unix(), 0), strings.Join(addresses, " "))
	for _, r := range rows {
		id, series := exporterID(r.Site, r.Address), &counters.Series{}
		if exporters[id] && series.UnmarshalBinary([]byte(r.State)) == nil { // without it, one interval is unknown
			t.Resume(counters.Key{Exporter: id, Source: schemas.CounterSource(r.Source), Origin: r.Origin, Index: r.Index}, series)
		}
	}
	return err
}

func exporterID(site, address string) schemas.ExporterID {
	addr, _ := netip.ParseAddr(address) // ClickHouse wrote it
	return schemas.ExporterID{Site: site, Addr: addr.Unmap()}
}
