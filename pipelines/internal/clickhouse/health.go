package clickhouse

import (
	"context"
	"fmt"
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
