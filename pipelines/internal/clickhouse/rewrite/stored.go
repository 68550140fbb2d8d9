package rewrite

import (
	"context"
	"fmt"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// StoredRange is the stored flows of one hour that came from one Kafka partition.
type StoredRange struct {
	Hour        time.Time `ch:"hour"`
	Foreign     bool      `ch:"foreign"` // from another topic than the one asked about, or from none
	Partition   uint32    `ch:"kafka_partition"`
	First, Last uint64    // offsets
	Rows        uint64
}

// StoredRanges describes the stored flows of [from, to).
func StoredRanges(ctx context.Context, s *clickhouse.Store, topicID [16]byte, from, to time.Time) ([]StoredRange, error) {
	var ranges []StoredRange
	err := s.Entry().SQL.Select(ctx, &ranges, fmt.Sprintf("SELECT toStartOfHour(toDateTime(time, 'UTC')) AS hour, toBool(kafka_topic_id != '%s') AS foreign, "+
		"kafka_partition, min(kafka_offset) AS First, max(kafka_offset) AS Last, count() AS Rows FROM %s AS f WHERE %s GROUP BY ALL ORDER BY ALL",
		clickhouse.TopicText(topicID), s.Qualified(schemas.TableFlows), s.Table(schemas.TableFlows).During(from, to)))
	return ranges, clickhouse.Explain(err)
}

// CountBelow counts an hour's stored flows of each partition p before offset ends[p].
func CountBelow(ctx context.Context, s *clickhouse.Store, topicID [16]byte, hour time.Time, ends []int64) (uint64, error) {
	var n uint64
	err := s.Entry().SQL.QueryRow(ctx, fmt.Sprintf("SELECT count() FROM %s AS f WHERE %s AND %s",
		s.Qualified(schemas.TableFlows), s.Table(schemas.TableFlows).During(hour, hour.Add(time.Hour)), below(topicID, ends))).Scan(&n)
	return n, clickhouse.Explain(err)
}
