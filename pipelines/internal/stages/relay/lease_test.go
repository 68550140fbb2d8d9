package relay

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

const quickPoll = 20 * time.Millisecond

func TestSpareImporterStandsBy(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 3, exports)
	core := newSite(t, "core", 0, imports, edge)
	edge.produce(100, 10, 3)
	core.awaitCopy(edge, 100)

	settings := *core.config
	settings.Overlay.ID, settings.Overlay.Listen = "spare", weirtest.FreeAddress(t)
	spare := &site{t: t, config: &settings}
	spare.start()
	defer spare.stop()
	ok(t, spare.node.Await(t.Context(), "edge"))
	for range 5 {
		edge.produce(100, 10, 3)
		core.awaitCopy(edge, edge.made)
	}
	core.stop()
	edge.produce(100, 10, 3)
	core.awaitCopy(edge, edge.made)
}

func TestDeposedImporterWritesNoCheckpoint(t *testing.T) {
	t.Parallel()
	edge := newSite(t, "edge", 1, exports)
	core := newSite(t, "core", 1, imports, edge)
	core.stop()
	info, err := kafka.Describe(t.Context(), edge.kafka, topic)
	ok(t, err)
	held, err := takeLease(t.Context(), core.kafka, newSource(topic, "edge", info), claim{node: "core", started: time.Now().UnixNano()}, quickPoll)
	ok(t, err)
	stalled, err := openLedger(t.Context(), core.env, core.kafka, held)
	ok(t, err)

	core.start()
	edge.produce(100, 10, 1)
	core.awaitCopy(edge, 100)
	core.stop()
	if err := stalled.save(t.Context(), closed); !errors.Is(err, errLeaseLost) {
		t.Errorf("saving stale positions gave %v", err)
	}
	held.renewed = time.Time{}
	if err := held.hold(t.Context()); !errors.Is(err, errLeaseLost) {
		t.Errorf("renewing a lost lease gave %v", err)
	}
	core.start()
	edge.produce(100, 10, 1)
	core.awaitCopy(edge, 200)
}

func TestLeaseOfADeadRelayLapses(t *testing.T) {
	t.Parallel()
	core := newSite(t, "core", 1, imports)
	s := source{topic, "edge", strings.Repeat("0", 32), 1}
	dead, err := takeLease(t.Context(), core.kafka, s, claim{node: "one", started: 1}, quickPoll)
	ok(t, err)
	began := time.Now()
	_, err = takeLease(t.Context(), core.kafka, s, claim{node: "two", started: 2}, quickPoll)
	ok(t, err)
	if waited := time.Since(began); waited < leasePolls*quickPoll {
		t.Errorf("the lease was taken after only %v", waited)
	}
	if err := dead.confirm(t.Context()); !errors.Is(err, errLeaseLost) {
		t.Errorf("the first relay's lease gave %v", err)
	}
}
