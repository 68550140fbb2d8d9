package clickhouse

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/schemas"
)

// SaveHealth stores rows of one partition. Doing so again is harmless.
func (s *Store) SaveHealth(ctx context.Context, partition int32, rows []*counters.Health) error {
	return s.saveRows(ctx, schemas.TableExporterHealth, partition, len(rows), func(i int) []any { return healthRow(rows[i], partition, false) })
}

func healthRow(h *counters.Health, partition int32, forgotten bool) []any {
	return []any{
		time.Unix(h.Start, 0), h.Exporter.Site, asIPv6(h.Exporter.Addr), h.Time.Time(), h.Datagrams, h.Flows, h.Missed, h.DroppedSamples, h.Dropped, h.HeldDatagrams,
		h.Rejected, h.RejectedBytes, h.Resampled, h.Threshold,
		h.SamplingRate, h.SamplingSource.String(), h.Type.String(), h.Imported, forgotten, partition, h.FirstOffset, h.LastOffset,
	}
}

// LoadHealth gives l each exporter's last row in a partition, among those since a time.
func (s *Store) LoadHealth(ctx context.Context, partition int32, since time.Time, l *counters.HealthLog) error {
	var rows []struct {
		Site, Address, Source, Protocol                 string
		Start, Missed, First, Last                      int64
		Seen                                            time.Time
		Datagrams, Flows, DroppedSamples, Dropped, Held uint64
		Rejected, RejectedBytes, Resampled, Threshold   uint64
		Rate                                            uint32
		Imported                                        bool
	}
	// A capture's times come in any order. Those of live rows rise, even where a new topic's offsets do not.
	err := s.readShard(ctx, partition, schemas.TableExporterHealth, &rows,
		`SELECT toString(site) AS Site, toString(exporter) AS Address, toString(sampling_source) AS Source, toInt64(time) AS Start, missed AS Missed,
  first_offset AS First, last_offset AS Last, last_seen AS Seen, datagrams AS Datagrams, flows AS Flows, dropped_samples AS DroppedSamples,
  dropped AS Dropped, held AS Held, sampling_rate AS Rate, imported AS Imported, toString(flow_type) AS Protocol,
  rejected AS Rejected, rejected_bytes AS RejectedBytes, resampled AS Resampled, resampling_threshold AS Threshold
FROM %s WHERE kafka_partition = ? AND time >= toDateTime(?) AND datagrams > 0
ORDER BY if(imported, 0, toInt64(last_seen)) DESC, last_offset DESC LIMIT 1 BY site, exporter, imported`, partition, max(since.Unix(), 0))
	for _, r := range rows {
		h := &counters.Health{Start: r.Start, Datagrams: r.Datagrams, HeldDatagrams: r.Held, FirstOffset: r.First, LastOffset: r.Last, Receipt: schemas.Receipt{
			Time: schemas.At(r.Seen), Exporter: exporterID(r.Site, r.Address), Imported: r.Imported,
			Flows: r.Flows, Missed: r.Missed, DroppedSamples: r.DroppedSamples, Dropped: r.Dropped, SamplingRate: r.Rate,
		}}
		h.Rejected, h.RejectedBytes, h.Resampled, h.Threshold = r.Rejected, r.RejectedBytes, r.Resampled, r.Threshold
		h.SamplingSource, h.Type = named[schemas.SamplingSource](r.Source), named[schemas.FlowType](r.Protocol)
		l.Resume(h)
	}
	return err
}

// named returns the value of an enumeration that has a name, or else its zero.
func named[T interface {
	~uint8
	fmt.Stringer
}](name string) T {
	for v := T(1); v != 0 && name != ""; v++ {
		if v.String() == name {
			return v
		}
	}
	return 0
}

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

// LiveRun is the starts of the first and last of some samples in a row, each of which has live flows of an exporter.
type LiveRun struct {
	Address     string
	First, Last time.Time
}

// LiveRuns lists a site's, in order.
func (s *Store) LiveRuns(ctx context.Context, site string) (list []LiveRun, err error) {
	err = s.entry.SQL.Select(ctx, &list, fmt.Sprintf(`SELECT toString(exporter) AS Address, min(time) AS First, max(time) AS Last FROM (
  SELECT exporter, time, toInt64(time) - %d * toInt64(row_number() OVER (PARTITION BY exporter ORDER BY time)) AS Run
  FROM (SELECT DISTINCT exporter, time FROM %s WHERE site = ? AND flows > 0 AND NOT imported)
) GROUP BY exporter, Run ORDER BY First`, counters.SampleSeconds, s.Qualified(schemas.TableExporterHealth)), site)
	return list, Explain(err)
}

// ExportersInFlows lists those that have an address in stored flows. History from before exporter_health has no other trace of them.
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
