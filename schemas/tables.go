package schemas

import (
	"slices"
	"time"
)

// Table is one of Weir's ClickHouse tables of timed rows.
type Table struct {
	Name      string
	Bucket    time.Duration // the time that a rollup's row sums; 0 in other tables
	Partition time.Duration // the time that one partition covers
	Retention time.Duration // how long a new table keeps rows, unless the settings say otherwise
}

// The tables that are not rollups.
const (
	TableFlows         = "flows"          // single flows
	TableRoutes        = "routes"         // route changes
	TableRoutesCarried = "routes_carried" // each route's last change from before the retention
	TableBMPSessions   = "bmp_sessions"   // the events of routers' sessions
	TableNATEvents     = "nat_events"     // what translators allocated and released
	TableBills         = "bills"          // closed bills
	TableSavedViews    = "saved_views"    // the console's saved views and dashboards
)

const day = 24 * time.Hour

// tables declares each table. The DDL, the sums for the rollups, repairs,
// replay and the query engine all derive from it. Rollups are listed finest first, and
// a bucket is a whole number of minutes that divides an hour.
var tables = []Table{
	{Name: TableFlows, Partition: time.Hour, Retention: 15 * day},
	{Name: "flows_1m", Bucket: time.Minute, Partition: day, Retention: 30 * day},
	{Name: "flows_5m", Bucket: 5 * time.Minute, Partition: day, Retention: 400 * day},
	{Name: "flows_1h", Bucket: time.Hour, Partition: 7 * day, Retention: 1825 * day},
	{Name: TableRoutes, Partition: day, Retention: 90 * day},
	{Name: TableRoutesCarried, Partition: 36_500 * day},
	{Name: TableBMPSessions, Partition: 7 * day, Retention: 90 * day},
	{Name: TableNATEvents, Partition: day, Retention: 365 * day},
	{Name: TableBills, Partition: 36_500 * day},
	{Name: TableSavedViews, Partition: 36_500 * day},
	{Name: TableInterfaceCounters, Partition: day, Retention: 400 * day},
	{Name: TableCounterReadings, Partition: day, Retention: 30 * day},
	{Name: TableExporterHealth, Partition: 7 * day, Retention: 400 * day},
}

// Tables returns every table.
func Tables() []Table { return slices.Clone(tables) }

// Rollups returns the tables that sum flows by bucket, the finest first.
func Rollups() []Table {
	return slices.DeleteFunc(Tables(), func(t Table) bool { return t.Bucket == 0 })
}

// The tables of interface counters and of exporters' health.
const (
	TableInterfaceCounters = "interface_counters" // what each interface counted in each five minutes
	TableCounterReadings   = "counter_readings"   // each interface's last reading, which the next owner of a partition starts from
	TableExporterHealth    = "exporter_health"    // what came from each exporter in each five minutes
)
