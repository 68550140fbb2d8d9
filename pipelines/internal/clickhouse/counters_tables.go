package clickhouse

import "github.com/weirflow/weir/schemas"

// layOutCounters keys each row by what it is about, so that storing it again
// replaces it. A row grows while its five minutes last, and the fullest one stays.
func (t *Table) layOutCounters() {
	const moment, text, packed = "DateTime('UTC')", "LowCardinality(String)", "CODEC(ZSTD(1))"
	const source = "Enum8('sflow' = 1, 'gnmi' = 2, 'snmp' = 3)"
	t.Columns = []Column{{"time", moment, "CODEC(DoubleDelta, ZSTD(1))"}, {"site", text, packed}, {"exporter", "IPv6", packed}}
	add := func(clickHouseType, codec string, names ...string) {
		for _, name := range names {
			t.Columns = append(t.Columns, Column{name, clickHouseType, codec})
		}
	}
	const counted = "CODEC(T64, ZSTD(1))"
	switch t.Name {
	case schemas.TableInterfaceCounters:
		t.Engine, t.Keys = "ReplacingMergeTree(version)", "ORDER BY (site, exporter, if_index, time)"
		add("UInt32", packed, "if_index")
		add(source, packed, "source")
		add("UInt16", packed, "seconds", "first_second", "last_second", "version")
		add("UInt64", counted, "in_octets", "in_packets", "in_discards", "in_errors", "out_octets", "out_packets", "out_discards", "out_errors")
		add(text, packed, "exporter_name", "if_name", "if_description", "if_boundary", "if_connectivity", "if_provider")
		add("UInt32", packed, "if_speed", "if_type")
		add("Bool", packed, "if_down")
	case schemas.TableCounterReadings:
		t.Engine, t.Keys = "ReplacingMergeTree(time)", "ORDER BY (site, exporter, source, origin, if_index)"
		add(source, packed, "source")
		add(text, packed, "origin")
		add("UInt32", packed, "if_index")
		add("String", packed, "state")
	case schemas.TableExporterHealth:
		t.Engine, t.Keys = "ReplacingMergeTree(datagrams)", "ORDER BY (site, exporter, time, kafka_partition, first_offset)"
		add("DateTime64(3, 'UTC')", "CODEC(Delta, ZSTD(1))", "last_seen")
		add("UInt64", counted, "datagrams", "flows")
		add("Int64", packed, "missed")
		add("UInt64", counted, "dropped_samples", "dropped", "held", "rejected", "rejected_bytes", "resampled", "resampling_threshold")
		add("UInt32", packed, "sampling_rate")
		add(text, packed, "sampling_source", "flow_type")
		add("Bool", packed, "imported", "forgotten")
		add("Int32", packed, "kafka_partition")
		add("Int64", "CODEC(Delta, ZSTD(1))", "first_offset", "last_offset")
	}
}
