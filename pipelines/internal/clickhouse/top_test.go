package clickhouse_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

func TestTopEqualsTheRawRowsOverARaggedRange(t *testing.T) {
	s := clickhousetest.Open(t)
	clickhousetest.Query(t, s, fmt.Sprintf("INSERT INTO flows (time, dst_as, dst_port, proto, bytes, packets, sampling_rate) "+
		"SELECT %d + number * 7, number %% 5, number %% 3, 6 + number %% 2, number, 2, 100 FROM numbers(2000)", midnight.Unix()))
	from, to := midnight.Add(13*time.Minute+11*time.Second), midnight.Add(3*time.Hour+17*time.Minute+5*time.Second)
	for _, name := range []string{"dst_as", "dst_port"} { // in the rollups, and not
		f, err := filter.Parse("proto = 6", s.Columns())
		must(t, err)
		talkers, err := s.Top(t.Context(), clickhouse.TopQuery{
			Columns: []*schemas.Column{s.Columns().Find(name)}, Filter: f, From: from, To: to, By: "bytes", Limit: 2,
		})
		must(t, err)
		var rows []string
		for _, r := range talkers {
			rows = append(rows, fmt.Sprintf("%v\t%d\t%d\t%d\t%.0f", r.Values[0], r.Bytes, r.Packets, r.Flows, r.Share*1e4))
		}
		source := fmt.Sprintf("FROM flows WHERE proto = 6 AND time >= %d AND time < %d", from.Unix(), to.Unix())
		expect(t, s, fmt.Sprintf("SELECT %s, sum(bytes) * 100 AS b, count() * 200, count(), round(b * 100 / (SELECT sum(bytes) %[2]s)) %[2]s GROUP BY 1 ORDER BY b DESC LIMIT 2",
			name, source), strings.Join(rows, "\n"))
	}
}
