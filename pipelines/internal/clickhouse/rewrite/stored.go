package rewrite

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// LogIDs is the kafka_topic_id that the records now in Kafka are stored under: one
// for each partition, or one for all.
type LogIDs [][16]byte

// Of returns a partition's id.
func (ids LogIDs) Of(partition int32) [16]byte { return ids[int(partition)%len(ids)] }

// rows is the condition that selects the rows with their partition's id.
func (ids LogIDs) rows() string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = clickhouse.TopicText(id)
	}
	return fmt.Sprintf("kafka_topic_id = arrayElement(['%s'], kafka_partition %% %d + 1)", strings.Join(texts, "', '"), len(ids))
}

// StoredRange is the stored flows of one hour that came from one Kafka partition.
type StoredRange struct {
	Hour        time.Time `ch:"hour"`
	Foreign     bool      `ch:"foreign"` // from another topic than the one asked about, or from none
	Partition   uint32    `ch:"kafka_partition"`
	First, Last uint64    // offsets
	Rows        uint64
}

// StoredRanges describes the stored flows of [from, to).
func StoredRanges(ctx context.Context, s *clickhouse.Store, logs LogIDs, from, to time.Time) ([]StoredRange, error) {
	var ranges []StoredRange
	err := s.Entry().SQL.Select(ctx, &ranges, fmt.Sprintf("SELECT toStartOfHour(toDateTime(time, 'UTC')) AS hour, toBool(NOT (%s)) AS foreign, "+
		"kafka_partition, min(kafka_offset) AS First, max(kafka_offset) AS Last, count() AS Rows FROM %s AS f WHERE %s GROUP BY ALL ORDER BY ALL",
		logs.rows(), s.Qualified(schemas.TableFlows), s.Table(schemas.TableFlows).During(from, to)))
	return ranges, clickhouse.Explain(err)
}

// CountBelow counts an hour's stored flows of each partition p before offset ends[p].
func CountBelow(ctx context.Context, s *clickhouse.Store, logs LogIDs, hour time.Time, ends []int64) (uint64, error) {
	var n uint64
	err := s.Entry().SQL.QueryRow(ctx, fmt.Sprintf("SELECT count() FROM %s AS f WHERE %s AND %s",
		s.Qualified(schemas.TableFlows), s.Table(schemas.TableFlows).During(hour, hour.Add(time.Hour)), below(logs, ends))).Scan(&n)
	return n, clickhouse.Explain(err)
}
