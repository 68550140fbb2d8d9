package relay

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

func awaitMasters(t *testing.T, n *overlay.Node, want string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := fmt.Sprint(n.Masters(NetworksStore)); got != want {
			return fmt.Errorf("the masters are %s, want %s", got, want)
		}
		return nil
	})
}

// The other master stands for a second core, which steps down at the same moment.
func TestTwoEmptyDefaultMastersLeaveOne(t *testing.T) {
	t.Parallel()
	core := newSite(t, "core", 0, imports)
	other, err := overlay.Start(overlay.Config{ID: "other", Peers: []string{core.config.Overlay.Listen}, LinkTimeout: time.Minute})
	ok(t, err)
	defer other.Close()
	awaitMasters(t, other, "[core]")
	store, err := other.Master(t.Context(), NetworksStore, nil)
	ok(t, err)
	awaitMasters(t, other, "[other]")
	store.Close()
	awaitMasters(t, other, "[core]")
}

func (s *site) awaitNetworks(want string) {
	s.t.Helper()
	weirtest.Eventually(s.t, func() error {
		log, err := statelog.OpenTable(s.t.Context(), statelog.Topic{Kafka: s.env.Kafka, Client: s.kafka, Name: schemas.TopicNetworks})
		if err == nil && fmt.Sprintf("%s", log.Values) != want {
			err = fmt.Errorf("%s has %s, want %s", s.config.Site, log.Values, want)
		}
		return err
	})
}

func TestNetworksSurviveABlankCore(t *testing.T) {
	t.Parallel()
	core, ctx := newSite(t, "core", 0, config.Relay{Stores: []string{NetworksStore}}), t.Context()
	second := newSite(t, "a-second-core", 0, imports)
	second.stop()
	edge := newSite(t, "edge", 0, config.Relay{Stores: []string{"other"}}, core, second)
	ok(t, core.masters[NetworksStore].Put(ctx, "10.0.0.0/8", overlay.Text("a"), 0))
	const kept = "map[10.0.0.0/8:\x01a]"
	edge.awaitNetworks(kept)
	core.stop()
	awaitMasters(t, edge.node, "[]")
	second.start()
	for range 2 { // while it runs, and after a restart
		edge.awaitProblem("a-second-core is a master of the store, and has never")
		edge.awaitNetworks(kept)
		edge.stop()
		edge.start()
	}

	// The real master may still empty it.
	core.start()
	ok(t, core.masters[NetworksStore].Clear(ctx))
	edge.awaitNetworks("map[]")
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
