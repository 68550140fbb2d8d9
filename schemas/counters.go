package schemas

// The tables of interface counters and of exporters' health.
const (
	TableInterfaceCounters = "interface_counters" // what each interface counted in each five minutes
	TableCounterReadings   = "counter_readings"   // each interface's last reading, from which the next owner of a partition goes on
	TableExporterHealth    = "exporter_health"    // what came from each exporter in each five minutes
)
