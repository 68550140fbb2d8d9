package replay

import (
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/rewrite"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

func at(hour, minute int) time.Time { return time.Date(2026, 12, 24, hour, minute, 0, 0, time.UTC) }

func TestPlanRefusesHoursThatKafkaHasCutInto(t *testing.T) {
	whole := partition{held: kafka.Span{End: 900}, oldest: at(11, 20)}
	trimmed := func(oldest time.Time) partition {
		return partition{held: kafka.Span{Start: 500, End: 900}, oldest: oldest}
	}
	for name, tc := range map[string]struct {
		partition partition
		holding   rewrite.StoredRange
		want      string
	}{
		"a new topic":                    {whole, rewrite.StoredRange{Hour: at(11, 0), Last: 10}, ""},
		"trimmed before the range":       {trimmed(at(9, 59)), rewrite.StoredRange{Hour: at(10, 0), First: 600, Last: 700}, ""},
		"trimmed within the range":       {trimmed(at(11, 20)), rewrite.StoredRange{Hour: at(12, 0), First: 600, Last: 700}, "hour of 2026-12-24 11:00"},
		"trimmed past the range":         {trimmed(at(20, 0)), rewrite.StoredRange{}, "hour of 2026-12-24 12:00"},
		"a late datagram is first":       {trimmed(at(3, 0)), rewrite.StoredRange{Hour: at(10, 0), First: 499, Last: 700}, "hour of 2026-12-24 10:00"},
		"flows of a topic since deleted": {whole, rewrite.StoredRange{Hour: at(11, 0), Foreign: true}, `is "2026-12-24 12:00"`},
	} {
		err := refuse(at(10, 0), at(13, 0), []partition{tc.partition}, []rewrite.StoredRange{tc.holding})
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

func TestCandidatesOfAWideRangeAreOnlyItsFilledHours(t *testing.T) {
	got := candidates(time.Unix(0, 0), at(13, 0), []partition{{oldest: at(11, 20)}, {}}, []rewrite.StoredRange{{Hour: at(2, 0)}, {Hour: at(12, 0)}})
	if len(got) != 3 || !got[0].Equal(at(2, 0)) || !got[1].Equal(at(11, 0)) || !got[2].Equal(at(12, 0)) {
		t.Errorf("candidates = %v", got)
	}
}
