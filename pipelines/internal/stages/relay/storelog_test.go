package relay

import (
	"fmt"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/kafka"
)

func TestStoreTopicStaysShort(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, "core", 0, imports), t.Context()
	log, err := s.openTable(ctx, "log")
	ok(t, err)
	ok(t, log.Save(ctx, map[string][]byte{"kept": []byte("old"), "empty": {}}))
	for round := range 12 {
		churn := map[string][]byte{}
		for i := range 500 {
			churn[fmt.Sprint(i)] = [][]byte{[]byte("v"), nil}[round%2]
		}
		ok(t, log.Save(ctx, churn))
	}
	span, err := kafka.PartitionSpan(ctx, s.client, "log", 0)
	ok(t, err)
	log, err = s.openTable(ctx, "log")
	ok(t, err)
	if got := fmt.Sprintf("%s", log.Values); got != "map[empty: kept:old]" || span.End-span.Start > 2048 {
		t.Errorf("%.200s in %+v", got, span)
	}
}
