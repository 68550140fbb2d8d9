package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

const day = 24 * time.Hour

// Table is how ClickHouse lays out one of the declared tables.
type Table struct {
	schemas.Table // Retention is what the settings ask for; Store.Retention is what holds
	RetentionKey  string
	RetentionSet  bool // the key was given

	Engine    string
	Columns   []Column
	Indexes   []string // projections too
	Keys      string
	GroupedBy []string // the columns of a rollup's sorting key
	Settings  []string // besides those of every table
}

// Column is a column's definition.
type Column struct {
	Name, Type string
	Rest       string // a default, an alias or a codec
}

func (c Column) String() string {
	return strings.TrimSpace("`" + c.Name + "` " + c.Type + " " + c.Rest)
}

// topicColumn tells rows of a deleted topic from those of its successor, whose
// offsets start again.
var topicColumn = Column{"kafka_topic_id", "LowCardinality(String)", "CODEC(ZSTD(1))"}

// PartitionKey is a table's partition key: the start of a row's period, in Unix seconds.
// It rounds as time.Time.Truncate does, for lengths that divide a week.
func (t *Table) PartitionKey() string {
	if t.Partition == 7*day {
		return "toUInt32(toDateTime(toMonday(time), 'UTC'))"
	}
	return fmt.Sprintf("toUInt32(toStartOfInterval(toDateTime(time, 'UTC'), toIntervalSecond(%d)))", t.Partition/time.Second)
}

// RunRecords is how many neighbouring Kafka records' flows are sorted together.
// Sorting by interfaces and ASes is what makes flows compress. But where the rows of two
// parts interleave, a merge copies them one by one, which takes four times as
// long as copying runs. So a full batch ends where a run does.
const RunRecords = 4096

func (t *Table) layOutFlows(columns schemas.Columns) {
	// Long flows lie together, so that the index by_start finds them in few granules.
	// A table of format 1 keeps its order, which ClickHouse cannot change.
	t.Keys = fmt.Sprintf("ORDER BY (toStartOfFiveMinutes(time), kafka_partition, intDiv(kafka_offset, %d), "+
		"dateDiff('second', flow_start, flow_end) > 5, exporter, in_if, out_if, dst_as, src_as, src_addr)", RunRecords)
	t.Indexes = []string{
		"INDEX by_time time TYPE minmax GRANULARITY 1",
		"INDEX by_src_addr src_addr TYPE bloom_filter(0.01) GRANULARITY 1",
		"INDEX by_dst_addr dst_addr TYPE bloom_filter(0.01) GRANULARITY 1",
		"INDEX by_start " + spread.Began + " TYPE minmax GRANULARITY 1", // for the flows that were carried at a time, and received later
	}
	for _, c := range columns {
		switch derived := derivedColumns[c.Name]; {
		case derived != "" && c.Group != "custom":
			if strings.Contains(derived, c.Name+"_diff") {
				t.Columns = append(t.Columns, Column{c.Name + "_diff", "Int64", "CODEC(ZSTD(1))"})
			}
			t.Columns = append(t.Columns, Column{c.Name, c.Type, "ALIAS " + derived})
		case c.Kind == schemas.KindPrefix:
			length := c.Name + "_len"
			t.Columns = append(t.Columns,
				Column{c.Name, c.Type, "ALIAS " + filter.PrefixText(strings.TrimSuffix(c.Name, "prefix")+"addr", length)},
				Column{length, "Int16", "DEFAULT -1 CODEC(T64, ZSTD(1))"})
		default:
			t.Columns = append(t.Columns, Column{c.Name, c.Type, codec(c)})
		}
	}
	t.Columns = append(t.Columns, topicColumn)
}

// derivedColumns follow from bytes and packets, and take no disk. Where the guess
// is wrong, a batch gives the difference. Rows of format 1, and a user's own, have none.
var derivedColumns = map[string]string{
	"ip_bytes":    "toUInt64(if(flow_type = 'sflow5', toUInt64(bytes - least(bytes, 18 * packets)), bytes) + ip_bytes_diff)",
	"frame_bytes": "toUInt64(if(flow_type = 'sflow5', bytes, greatest(bytes + 18 * packets, 64 * packets)) + frame_bytes_diff)",
	"packet_size": "toUInt16(least(intDivOrZero(ip_bytes, packets), 65535))",
}

func codec(c schemas.Column) string {
	if c.Kind == schemas.KindTime || c.Name == "kafka_offset" {
		return "CODEC(T64, ZSTD(1))"
	}
	return "CODEC(ZSTD(1))"
}

// NameList lists columns for a statement.
func NameList(columns []Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = "`" + c.Name + "`"
	}
	return strings.Join(names, ", ")
}

// During is the condition that selects [from, to) of t, which the query must call f.
//
// The bounds have the column's own type. Given a DateTime bound on a DateTime64
// column, ClickHouse 26.7 reads "< x" as "<= x - 1 s" when it picks parts, and
// so misses those that lie within the last second.
func (t *Table) During(from, to time.Time) string {
	bound := "toDateTime64(%d, 3, 'UTC')"
	if t.Bucket > 0 {
		bound = "toDateTime(%d, 'UTC')"
	}
	return fmt.Sprintf("f.time >= "+bound+" AND f.time < "+bound, from.Unix(), to.Unix())
}

// DeduplicationWindow is how many of its latest blocks a table knows by token.
const DeduplicationWindow = 10_000

// layOut gives each declared table its engine, columns and keys.
func layOut(flowColumns schemas.Columns, c *config.Config) (tables []*Table) {
	for _, declared := range schemas.Tables() {
		t := &Table{Table: declared, Engine: "MergeTree"}
		t.Retention, t.RetentionKey = c.ClickHouse.Retention.Of(declared)
		t.RetentionSet = t.RetentionKey != "" && c.IsSet(t.RetentionKey)
		switch t.Name {
		case schemas.TableFlows:
			t.layOutFlows(flowColumns)
		case schemas.TableRoutes, schemas.TableRoutesCarried, schemas.TableBMPSessions:
			t.layOutRoutes()
		case schemas.TableNATEvents:
			t.layOutNAT()
		case schemas.TableBills:
			t.layOutBills()
		case schemas.TableSavedViews:
			t.layOutSavedViews()
		case schemas.TableInterfaceCounters, schemas.TableCounterReadings, schemas.TableExporterHealth:
			t.layOutCounters()
		default:
			t.layOutRollup(flowColumns)
		}
		tables = append(tables, t)
	}
	return tables
}

// Tables returns the tables, in the order of their declaration.
func (s *Store) Tables() []*Table { return s.layout }

// Table returns a declared table.
func (s *Store) Table(name string) *Table {
	return s.layout[slices.IndexFunc(s.layout, func(t *Table) bool { return t.Name == name })]
}

// Rollups returns the rollups, the finest first.
func (s *Store) Rollups() []*Table {
	return slices.DeleteFunc(slices.Clone(s.layout), func(t *Table) bool { return t.Bucket == 0 })
}
