package relay

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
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

func TestNetworksReachEverySite(t *testing.T) {
	t.Parallel()
	core, ctx := newSite(t, "core", 0, config.Relay{Stores: []string{NetworksStore}}), t.Context()
	edge := newSite(t, "edge", 0, imports, core)
	expect := func(want string) {
		t.Helper()
		for _, s := range []*site{core, edge} {
			s.awaitNetworks(want)
		}
	}
	ok(t, core.masters[NetworksStore].Put(ctx, "10.0.0.0/8", overlay.Text("a"), 0))
	ok(t, core.masters[NetworksStore].Put(ctx, "11.0.0.0/8", overlay.Text("b"), 0))
	expect("map[10.0.0.0/8:\x01a 11.0.0.0/8:\x01b]")

	// What changes while the edge is away, and a deadline, outlast the master's restart.
	edge.stop()
	ok(t, core.masters[NetworksStore].Erase(ctx, "11.0.0.0/8"))
	ok(t, core.masters[NetworksStore].Put(ctx, "12.0.0.0/8", overlay.Text("c"), 0))
	ok(t, core.masters[NetworksStore].Put(ctx, "13.0.0.0/8", overlay.Text("brief"), time.Second))
	core.stop()
	core.start()
	edge.start()
	expect("map[10.0.0.0/8:\x01a 12.0.0.0/8:\x01c]")
}

func TestCoreIsTheDefaultMaster(t *testing.T) {
	t.Parallel()
	core := newSite(t, "core", 0, imports)
	edge := newSite(t, "edge", 0, exports, core)
	awaitMasters(t, edge.node, "[core]")
	newSite(t, "named", 0, config.Relay{Stores: []string{NetworksStore}}, core)
	awaitMasters(t, edge.node, "[named]")
}
