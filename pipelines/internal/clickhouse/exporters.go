package clickhouse

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/schemas"
)

// KnownExporter is what exporter_health remembers of an exporter.
type KnownExporter struct {
	Site, Address            string
	Partition                int32
	LastSeen, Forgotten      time.Time
	Live, HadFlows           bool // a collector has heard it, and has had flows from it
	Protocol, SamplingSource string
	SamplingRate             uint32
	Missed, DroppedSamples   uint64 // in the last day
}

// ID names the exporter.
func (e *KnownExporter) ID() schemas.ExporterID { return exporterID(e.Site, e.Address) }

// KnownExporters lists the exporters that have been heard or forgotten since a time.
func (s *Store) KnownExporters(ctx context.Context, since time.Time) (list []KnownExporter, err error) {
	err = s.entry.SQL.Select(ctx, &list, fmt.Sprintf(`WITH (NOT forgotten, NOT imported, last_seen) AS Latest, time >= now() - 86400 AND NOT imported AS Today
SELECT toString(site) AS Site, toString(exporter) AS Address, argMax(kafka_partition, Latest) AS Partition,
  argMaxIf(last_seen, Latest, NOT forgotten) AS LastSeen, maxIf(last_seen, forgotten) AS Forgotten,
  toBool(max(datagrams > 0 AND NOT imported)) AS Live, toBool(max(flows > 0 AND NOT imported)) AS HadFlows,
  toString(argMax(flow_type, Latest)) AS Protocol, toString(argMax(sampling_source, Latest)) AS SamplingSource, argMax(sampling_rate, Latest) AS SamplingRate,
  toUInt64(greatest(sumIf(missed, Today), 0)) AS Missed, sumIf(dropped_samples, Today) AS DroppedSamples
FROM %s FINAL WHERE time >= toDateTime(?) GROUP BY site, exporter`, s.Qualified(schemas.TableExporterHealth)), max(since.Unix(), 0))
	return list, Explain(err)
}

// LiveRun is a run of consecutive samples in which a collector had flows from an exporter.
// First and Last are the starts of its first and last sample.
type LiveRun struct {
	Address     string
	First, Last time.Time
}

// LiveRuns lists the runs of a site's exporters, oldest first.
func (s *Store) LiveRuns(ctx context.Context, site string) (list []LiveRun, err error) {
	err = s.entry.SQL.Select(ctx, &list, fmt.Sprintf(`SELECT toString(exporter) AS Address, min(time) AS First, max(time) AS Last FROM (
  SELECT exporter, time, toInt64(time) - %d * toInt64(row_number() OVER (PARTITION BY exporter ORDER BY time)) AS Run
  FROM (SELECT DISTINCT exporter, time FROM %s WHERE site = ? AND flows > 0 AND NOT imported)
) GROUP BY exporter, Run ORDER BY First`, counters.SampleSeconds, s.Qualified(schemas.TableExporterHealth)), site)
	return list, Explain(err)
}

// ExportersInFlows lists the exporters in the stored flows that have an address. It finds
// those that stopped sending before the table exporter_health existed.
func (s *Store) ExportersInFlows(ctx context.Context, addr netip.Addr) (list []KnownExporter, err error) {
	err = s.entry.SQL.Select(ctx, &list, fmt.Sprintf("SELECT toString(site) AS Site, toString(exporter) AS Address, max(time) AS LastSeen "+
		"FROM (SELECT site, exporter, time FROM %s WHERE exporter = toIPv6(?) GROUP BY site, exporter, time) GROUP BY site, exporter",
		s.Qualified("flows_1h")), asIPv6(addr).String())
	return list, Explain(err)
}

// Forget retires an exporter, until it is heard again. Its history stays.
func (s *Store) Forget(ctx context.Context, e *KnownExporter, now time.Time) error {
	at := max(schemas.At(now), schemas.At(e.LastSeen))
	h := &counters.Health{Receipt: schemas.Receipt{Time: at, Exporter: e.ID()}, Start: now.Truncate(counters.SampleSeconds * time.Second).Unix(), FirstOffset: -1}
	return s.saveRows(ctx, schemas.TableExporterHealth, e.Partition, 1, func(int) []any { return healthRow(h, e.Partition, true) })
}
