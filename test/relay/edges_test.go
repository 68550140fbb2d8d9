package relay

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

// awaitNodes waits until `weir nodes` gives these lines, leaving out the overlay's addresses.
func awaitNodes(t *testing.T, site *weirtest.Site, want ...string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		r, lines := site.Try("nodes", "--format", "json"), map[string]bool{}
		for line := range strings.Lines(r.Stdout) {
			var n struct {
				Name, Site, Role, Slot, State string
				Config                        int
				Partitions                    *[]int
			}
			if err := json.Unmarshal([]byte(line), &n); err != nil {
				return err
			}
			partitions := "?"
			if n.Partitions != nil {
				partitions = fmt.Sprint(len(*n.Partitions))
			}
			if n.Role != "overlay" {
				lines[fmt.Sprintf("%s at %s: %s %q %s, %s partitions, config %d", n.Name, n.Site, n.Role, n.Slot, n.State, partitions, n.Config)] = true
			}
		}
		if got := slices.Sorted(maps.Keys(lines)); !slices.Equal(got, want) {
			return fmt.Errorf("the nodes are %q, want %q %s", got, want, r.Stderr)
		}
		return nil
	})
}

// The core and two edges dial a hub that only forwards, and listen nowhere. The
// core and ams each have a registry and a worker; fra has neither.
func TestEdgesFollowTheCoreThroughAHub(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), weirtest.FreeAddress(t)
	weirtest.NewSite(t).Run("overlay", "certs", "--dir", dir, "core", "hub", "ams", "fra")
	newSite := func(name string, sets ...string) *weirtest.Site {
		base := filepath.Join(dir, name)
		return weirtest.NewSite(t, append([]string{
			"site=" + name, "registry.name=one", "registry.token=node", "overlay.peers=" + address, "overlay.link_timeout=1m",
			"overlay.tls.ca_file=" + filepath.Join(dir, "ca.pem"), "overlay.tls.cert_file=" + base + ".pem", "overlay.tls.key_file=" + base + ".key",
			"kafka.partitions=2", "worker.output_only=true", "worker.output_topic=enriched",
		}, sets...)...)
	}
	hub := newSite("hub", "overlay.peers=[]", "overlay.listen="+address)
	core := newSite("core", "relay.import=weir.flows", "relay.stores=networks,notes", "registry.epoch=3s")
	ams, fra := newSite("ams", "relay.export=weir.flows"), newSite("fra", "relay.export=weir.flows")
	forwarder := hub.Start("relay")
	core.Start("up", "--stages", "registry,enrich,relay")
	amsUp := ams.Start("up", "--stages", "registry,enrich,relay")
	fraUp := fra.Start("up", "--stages", "collect,relay")
	allRun := func(version int) {
		t.Helper()
		awaitNodes(t, core,
			fmt.Sprintf(`ams/one at ams: up "" active, ? partitions, config %d`, version),
			fmt.Sprintf(`fra/one at fra: up "" active, ? partitions, config %d`, version),
			fmt.Sprintf(`hub/one at hub: relay "" active, ? partitions, config %d`, version),
			fmt.Sprintf(`one at core: up "up-0" active, 2 partitions, config %d`, version))
	}
	shown := func(site *weirtest.Site) func() string {
		return func() string { return site.Run("config", "push", "--show") }
	}

	// The edge's own version 1 sets its numbers apart from the core's.
	ams.Run("config", "push", "worker.batch_rows=1000")
	core.Run("config", "push", "worker.batch_rows=1111")
	core.Run("store", "put", "networks", "203.0.113.0/24", "acme")
	core.Run("store", "add", "notes", "visits", "5")
	core.Run("store", "put", "notes", "brief", "x")
	contains(t, shown(ams), "# version 2\nworker.batch_rows=1111")
	core.Run("config", "push", "worker.batch_rows=2222")
	contains(t, shown(ams), "# version 3\nworker.batch_rows=2222")
	allRun(2)
	contains(t, fraUp.Log, `"took pushed settings" version=2`)

	// A node's token lists, and does no more, even where the registry's port is in reach.
	outsider := weirtest.NewSite(t, "registry.addresses="+core.Registry, "registry.token=node", "registry.admin_token=node2")
	contains(t, shown(outsider), "2222")
	refused(t, outsider.Try("config", "push", "worker.batch_rows=5000"), 1, "registry.admin_token")
	refused(t, outsider.Try("config", "rollback"), 1, "only an admin")
	refused(t, ams.Try("nodes", "ban", "one", "--set", "registry.addresses="+core.Registry), 1, "only an admin")
	refused(t, core.Try("nodes", "drain", "ams/one"), 1, "drain it there")
	refused(t, core.Try("config", "rollback", "9"), 1, "it holds 1 to 2")
	if r := ams.Try("store", "get", "notes", "visits", "--timeout", "1m"); r.Stdout != "5\n" {
		t.Errorf("with the master up: %+v", r)
	}

	// Cut off, the edge keeps its slot, partitions, settings and stores, across a restart too.
	forwarder.Kill()
	amsUp.Stop()
	ams.Start("up", "--stages", "registry,enrich,relay")
	awaitNodes(t, ams, `one at ams: up "up-0" active, 2 partitions, config 3`)
	for want, args := range map[string][]string{
		"acme\n":               {"get", "networks", "203.0.113.9/24"},
		"5\n":                  {"get", "notes", "visits"},
		"key\nbrief\nvisits\n": {"keys", "notes", "--format", "csv"},
	} {
		r := ams.Try(slices.Concat([]string{"store"}, args, []string{"--timeout", "2s"})...)
		if r.Status != 0 || r.Stdout != want || !strings.Contains(r.Stderr, "may be stale") {
			t.Errorf("store %s: %+v, want %q", args, r, want)
		}
	}
	refused(t, ams.Try("store", "put", "notes", "k", "v", "--timeout", "1s"), 1, "no relay answered")
	watch := ams.Launch("store", "watch", "notes", "--format", "csv")
	contains(t, watch.Log, "insert,brief,x")
	awaitNodes(t, core, `one at core: up "up-0" active, 2 partitions, config 2`)

	// What the core did meanwhile arrives with the link.
	contains(t, func() string { return core.Run("config", "rollback") }, "version 1 again as version 3")
	hub.Start("relay")
	allRun(3)
	contains(t, shown(ams), "# version 4\nworker.batch_rows=1111")
	contains(t, func() string { return core.Run("config", "history", "--format", "csv") }, "rollback to 1")
	contains(t, func() string { return ams.Run("config", "history", "--format", "csv") }, "the core's version 3")
	core.Run("store", "erase", "notes", "brief")
	contains(t, watch.Log, "erase,brief")
	if n := strings.Count(watch.Log(), "visits"); n != 1 {
		t.Errorf("the watch printed an unchanged key %d times", n)
	}
}
