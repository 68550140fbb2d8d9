//go:build suite

package registry_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
)

// fleet is a registry, a collector and two workers, with flows arriving.
type fleet struct {
	*weirtest.Site
	t        *testing.T
	registry *weirtest.Process
	a, b     *weirtest.Process
	traffic  *traffic
}

// startFleet sets a session timeout longer than any test waits, so partitions
// can move only through the registry.
func startFleet(t *testing.T, epoch string) *fleet {
	f := &fleet{t: t, Site: weirtest.NewSite(t, "registry.epoch="+epoch, "worker.session_timeout=10m", "worker.batch_interval=1s")}
	f.Set("kafka.brokers="+weirtest.Broker(t).Address, "registry.addresses="+f.Registry)
	f.registry = f.Start("registry")
	f.registry.AwaitMetric(1, "weir_registry_leader")
	f.Start("engine", "clickhouse")
	f.Start("collect")
	f.a, f.b = f.worker("a"), f.worker("b")
	f.traffic = sendFlows(t, f.Site)
	return f
}

func (f *fleet) worker(name string) *weirtest.Process {
	return f.Start("enrich", "--set", "registry.name="+name)
}

// holds waits until the workers have these many partitions.
func (f *fleet) holds(a, b int) map[string]node {
	f.t.Helper()
	return awaitNodes(f.t, f.Site, fmt.Sprintf("%d and %d partitions", a, b), func(n map[string]node) bool {
		return len(n["a"].Partitions) == a && len(n["b"].Partitions) == b
	})
}

func moves(p *weirtest.Process) int {
	return strings.Count(p.Log(), "took partitions") + strings.Count(p.Log(), "gave up partitions")
}

// unmoved checks that both workers have what they had, and that a never had anything else.
func (f *fleet) unmoved(before map[string]node, movesOfA int) {
	f.t.Helper()
	after := f.holds(2, 2)
	for _, name := range []string{"a", "b"} {
		if after[name].Slot != before[name].Slot || !slices.Equal(after[name].Partitions, before[name].Partitions) {
			f.t.Errorf("%+v became %+v", before[name], after[name])
		}
	}
	if movesOfA == 0 || moves(f.a) != movesOfA {
		f.t.Errorf("a's partitions changed %d times, and now %d", movesOfA, moves(f.a))
	}
}

func TestPartitionsStayOnRestartAndMoveOnDeath(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "6s")
	before := f.holds(2, 2)
	f.traffic.arrives()
	movesOfA := moves(f.a)

	if status := f.b.Stop(); status != 0 {
		t.Fatalf("b exited with %d", status)
	}
	f.b = f.worker("b")
	f.traffic.arrives()
	f.unmoved(before, movesOfA)

	f.b.Kill()
	if b := f.holds(4, 0)["b"]; b.State == "active" {
		t.Errorf("b lost its partitions before its lease ended: %+v", b)
	}
	f.traffic.finish()
}

func TestFlowsArriveWhileTheRegistryIsDown(t *testing.T) {
	t.Parallel()
	if apache {
		t.Skip("this takes over a minute, so it runs on the embedded broker only")
	}
	const outage = time.Minute
	f := startFleet(t, "3s")
	before := f.holds(2, 2)
	f.traffic.arrives()
	movesOfA := moves(f.a)

	f.registry.Kill()
	end := time.Now().Add(outage)
	if r := f.Try("nodes"); r.Status != 1 || !strings.Contains(r.Stderr, "no answer from the registry") {
		t.Errorf("weir nodes with no registry: %+v", r)
	}
	for time.Now().Before(end) {
		time.Sleep(min(outage/4, time.Until(end)))
		f.traffic.arrives()
	}
	f.Start("registry")
	f.a.AwaitMetric(1, "weir_registry_joined")
	f.b.AwaitMetric(1, "weir_registry_joined")
	f.unmoved(before, movesOfA)
	f.traffic.finish()
}

func TestDrainBanAndPush(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "5s")
	watch := f.Launch("nodes", "watch", "--format", "csv")
	slot := f.holds(2, 2)["b"].Slot
	if r := f.Try("enrich", "--set", "registry.name=b", "--set", "http.listen="); r.Status != 1 || !strings.Contains(r.Stderr, "--set registry.name=") {
		t.Errorf("a second b: %+v", r)
	}

	f.Run("nodes", "drain", slot)
	if b := f.holds(4, 0)["b"]; b.State != "drained" {
		t.Errorf("got %+v", b)
	}
	f.Run("nodes", "undrain", "b")
	f.holds(2, 2)

	f.Run("nodes", "ban", "a")
	f.holds(0, 4)
	f.a.Stop()
	f.a = f.worker("a")
	f.traffic.arrives()
	if a := f.holds(0, 4)["a"]; a.State != "banned" || moves(f.a) != 0 {
		t.Errorf("a restart let a banned worker in: %+v", a)
	}
	f.Run("nodes", "unban", "a")
	f.holds(2, 2)

	for _, bad := range []string{"worker.batch_rows=0", "site=elsewhere", `enrich.classifiers.exporters=[{when: "((", role: edge}]`} {
		if r := f.Try("config", "push", bad); r.Status == 0 || strings.Contains(r.Stderr, "--set") {
			t.Errorf("%s: %+v", bad, r)
		}
	}
	f.Run("config", "push", "enrich.sampling=[{subnet: 127.0.0.0/8, force: 777}]")
	slot = awaitNodes(t, f.Site, "version 1", func(n map[string]node) bool { return n["a"].Config == 1 && n["b"].Config == 1 })["b"].Slot
	f.Await("SELECT count() > 0 FROM flows WHERE sampling_rate = 777", "1")
	f.traffic.finish()
	if want := ",b,enrich," + slot + ",1\n"; !strings.Contains(watch.Log(), want) {
		t.Errorf("the watch lacks %q:\n%s", want, watch.Log())
	}
}

func TestUpServesAgainRightAfterAKill(t *testing.T) {
	t.Parallel()
	if apache {
		t.Skip("this is about the embedded broker")
	}
	// No lease, failover time or session can run out within the test.
	site := weirtest.NewSite(t, "registry.epoch=10m", "registry.failover=10m", "worker.session_timeout=10m")
	var slot string
	for run := range 2 {
		up := site.Start("up")
		tr := sendFlows(t, site)
		n := awaitNodes(t, site, "all partitions", func(n map[string]node) bool { return len(n) == 1 && len(n["up"].Partitions) == 4 })["up"]
		if slot = cmp.Or(slot, n.Slot); n.Slot != slot || slot == "" {
			t.Errorf("the slot was %q, and is %q", slot, n.Slot)
		}
		tr.stop()
		site.Await("SELECT countIf(bytes = 1000) FROM flows", fmt.Sprint(run+1))
		if run == 0 { // the last run stops cleanly, or its ClickHouse would still be writing during the cleanup
			up.Kill()
		}
	}
}
