package clickhouse

import (
	"context"
	"fmt"
	"time"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/schemas"
)

// layOutNAT ends the key with a row's place in the log, so that storing an event
// again replaces it. The time tells a new topic's offsets from the old one's.
func (t *Table) layOutNAT() {
	if t.Retention > 0 {
		t.Retention += nat.Margin
	}
	const moment, text, packed = "DateTime64(9, 'UTC')", "LowCardinality(String)", "CODEC(ZSTD(1))"
	const rising = "CODEC(Delta, ZSTD(1))"
	t.Engine = "ReplacingMergeTree"
	t.Keys = "ORDER BY (outside_addr, kind, port_start, inside_addr, time, kafka_partition, kafka_offset, position)"
	t.Indexes = []string{"INDEX by_event_time event_time TYPE minmax GRANULARITY 1"}
	t.Columns = []Column{
		{"time", "DateTime64(3, 'UTC')", rising}, {"event_time", moment, rising}, {"since", moment, packed},
		{"site", text, packed}, {"exporter", "IPv6", packed},
		{"action", "Enum8('allocate' = 1, 'release' = 2, 'notice' = 3)", packed},
		{"kind", "Enum8('' = 0, 'session' = 1, 'binding' = 2, 'port_block' = 3, 'address' = 4)", packed},
		{"nat_event", "UInt8", packed}, {"inside_addr", "IPv6", packed}, {"inside_port", "UInt16", packed},
		{"vrf", "UInt32", packed}, {"vrf_name", text, packed}, {"proto", "UInt8", packed},
		{"outside_addr", "IPv6", packed}, {"port_start", "UInt16", packed}, {"port_end", "UInt16", packed}, {"port_step", "UInt16", packed},
		{"remote_addr", "IPv6", packed}, {"remote_port", "UInt16", packed}, {"carried", "Bool", packed},
		{"kafka_partition", "Int32", packed}, {"kafka_offset", "Int64", rising}, {"position", "UInt32", packed},
	}
}

// SaveNAT stores events of one partition. Doing so again is harmless.
func (s *Store) SaveNAT(ctx context.Context, events []nat.Event) error {
	if len(events) == 0 {
		return nil
	}
	err := s.saveRows(ctx, schemas.TableNATEvents, events[0].KafkaPartition, len(events), func(i int) []any {
		e := &events[i]
		return []any{
			e.Time.Time(), e.EventTime.Time(), e.Since.Time(), e.Site, asIPv6(e.Exporter), e.Action.String(), e.Kind.String(),
			e.Code, asIPv6(e.InsideAddr), e.InsidePort, e.VRF, e.VRFName, e.Proto, asIPv6(e.OutsideAddr), e.PortStart, e.PortEnd, e.PortStep,
			asIPv6(e.RemoteAddr), e.RemotePort, e.Carried, e.KafkaPartition, e.KafkaOffset, e.Position,
		}
	})
	if err != nil {
		return err
	}
	var expired uint64
	for i := range events {
		if s.expired(schemas.TableNATEvents, events[i].Time.Time()) {
			expired++
		}
	}
	if expired > 0 {
		s.telemetry.Dropped("store", "nat_past_retention",
			"NAT events arrived older than clickhouse.retention.nat_events. To keep older ones, raise it before you import them.").Add(expired)
	}
	return nil
}

// carryRows bounds the copies that CarryNAT holds.
const carryRows = 100_000

// CarryNAT copies the allocation of each block that was open at a time to that
// time. So a block's allocation is kept for as long as any part of its lease is,
// and no longer. Doing so again is harmless.
func (s *Store) CarryNAT(ctx context.Context, to time.Time) error {
	table := s.Table(schemas.TableNATEvents)
	// Parts past their TTL go in any order, so one may have lost its releases.
	from := max(s.Oldest(table.Name, time.Now()).Unix(), 0)
	old := fmt.Sprintf("SELECT * FROM %s AS f WHERE kind >= 'port_block' AND %s", s.Qualified(table.Name), table.During(time.Unix(from, 0), to))
	const inside = "site, exporter, inside_addr, port_start"
	rows, err := s.entry.SQL.Query(ctx, fmt.Sprintf(`SELECT toString(Address), %[1]s FROM (
  SELECT outside_addr AS Address, * FROM (%[2]s AND outside_addr != toIPv6('::'))
  UNION ALL SELECT Address, r.* FROM (%[2]s AND outside_addr = toIPv6('::')) AS r
    JOIN (SELECT DISTINCT outside_addr AS Address, %[3]s FROM (%[2]s AND action = 'allocate')) AS a USING (%[3]s)
) ORDER BY Address`, nat.Selected, old, inside))
	if err != nil {
		return Explain(err)
	}
	defer rows.Close()
	var row nat.Row
	var address, previous string
	var events, copies []nat.Event // the events of one address
	targets := append([]any{&address}, row.Targets()...)
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if address != previous {
			copies, events, previous = append(copies, nat.OpenBlocks(events, schemas.At(to))...), events[:0], address
		}
		if events = append(events, row.Event()); len(copies) >= carryRows {
			if err := s.saveCopies(ctx, copies); err != nil {
				return err
			}
			copies = copies[:0]
		}
	}
	if err := rows.Err(); err != nil {
		return Explain(err)
	}
	return s.saveCopies(ctx, append(copies, nat.OpenBlocks(events, schemas.At(to))...))
}

func (s *Store) saveCopies(ctx context.Context, copies []nat.Event) error {
	byShard := map[*Shard][]nat.Event{}
	for _, e := range copies {
		h := s.ShardOf(e.KafkaPartition)
		byShard[h] = append(byShard[h], e)
	}
	for _, events := range byShard {
		if err := s.SaveNAT(ctx, events); err != nil {
			return err
		}
	}
	return nil
}
