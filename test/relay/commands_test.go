package relay

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func refused(t *testing.T, r weirtest.Result, status int, want string) {
	t.Helper()
	if r.Status != status || !strings.Contains(r.Stderr, want) {
		t.Errorf("got status %d and %q, want %d and %q", r.Status, r.Stderr, status, want)
	}
}

// Relays that only forward, with mutual TLS and no Kafka anywhere.
func TestMeshCommands(t *testing.T) {
	t.Parallel()
	dir, plain := t.TempDir(), weirtest.NewSite(t)
	plain.Run("overlay", "certs", "--dir", dir, "a", "b")
	plain.Run("overlay", "certs", "--dir", dir, "c")
	refused(t, plain.Try("overlay", "certs", "--dir", dir, "c"), 1, "has a certificate")
	refused(t, plain.Try("overlay", "certs", "--dir", dir, "../d"), 2, "is not a node id")
	refused(t, plain.Try("relay"), 2, "set overlay.listen or overlay.peers")
	refused(t, plain.Try("relay", "--set", "overlay.listen=192.0.2.1:7400"), 2, "beyond loopback")

	var sites []*weirtest.Site
	var relays []*weirtest.Process
	previous := "[]"
	for _, id := range []string{"a", "b", "c"} {
		address, base := weirtest.FreeAddress(t), filepath.Join(dir, id)
		site := weirtest.NewSite(t, "overlay.listen="+address, "overlay.peers="+previous, "overlay.link_timeout=1m",
			"overlay.tls.ca_file="+filepath.Join(dir, "ca.pem"), "overlay.tls.cert_file="+base+".pem", "overlay.tls.key_file="+base+".key")
		sites, relays, previous = append(sites, site), append(relays, site.Start("relay")), address
	}
	a, c := sites[0], sites[2]
	contains(t, func() string { return a.Run("overlay", "paths", "--format", "json") }, `"from":"a","to":"c","active":true,"hops":2,"path":["b","c"]`)
	contains(t, func() string { return c.Run("overlay", "peers", "--format", "json") }, `"node":"b","peers":["a","c"],"forwards":true`)
	refused(t, plain.Try("overlay", "peers", "--timeout", "1s", "--set", "overlay.peers="+previous), 1, "no relay answered")
	refused(t, a.Try("overlay", "pub", "nobody", "--timeout", "3s"), 1, "nothing was sent")

	var lines strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&lines, "line %d\n%s", i, strings.Repeat("\n", i%2))
	}
	lines.WriteString("no line end")
	near, far, other := a.Launch("overlay", "sub", "logs/"), c.Launch("overlay", "sub", ""), c.Launch("overlay", "sub", "other")
	pub := a.Command(t.Context(), "overlay", "pub", "logs/a", "--subscribers", "2", "--timeout", "2m")
	pub.Stdin = strings.NewReader(lines.String())
	if out, err := pub.CombinedOutput(); err != nil {
		t.Fatalf("pub: %v: %s", err, out)
	}
	for sub, want := range map[*weirtest.Process]string{near: lines.String() + "\n", far: lines.String() + "\n", other: ""} {
		if _, got, _ := strings.Cut(sub.Log(), "\n"); got != want { // all is printed by the time that pub ends
			t.Errorf("a subscriber printed %d bytes, want %d", len(got), len(want))
		}
	}

	events := a.Launch("overlay", "events", "--format", "csv")
	contains(t, events.Log, "here,discovered,c,")

	// Revoking what a renewal has replaced leaves the node in. Revoking the node shuts it out.
	plain.Run("overlay", "certs", "--dir", dir, "--renew", "--days", "7", "c")
	contains(t, relays[2].Log, "reloaded the files")
	contains(t, func() string { return c.Run("config", "check") }, "Warning: the overlay certificate of c")
	plain.Run("overlay", "revoke", "--dir", dir, "--replaced", "c")
	contains(t, func() string { return c.Run("overlay", "paths", "--format", "json") }, `"from":"c","to":"a"`)
	plain.Run("overlay", "revoke", "--dir", dir, "c")
	contains(t, events.Log, "b,unreachable,c,")
	refused(t, c.Try("config", "check"), 1, "it is revoked")
	refused(t, plain.Try("overlay", "revoke", "--dir", dir, "d"), 1, "no such certificate")
	refused(t, a.Try("relay", "--set", "site=b", "--set", "relay.export=weir.flows"), 2, "is for the site a")
	relays[1].Kill()
	contains(t, events.Log, "here,unreachable,b,")
}

func TestStoreCommands(t *testing.T) {
	t.Parallel()
	site := weirtest.NewSite(t, "overlay.listen="+weirtest.FreeAddress(t), "relay.stores=notes,networks")
	up := site.Start("up", "--stages", "relay")
	site.Run("store", "put", "notes", "greeting", "hello")
	watch := site.Launch("store", "watch", "notes", "--format", "csv")
	contains(t, watch.Log, "insert,greeting,hello")
	site.Run("store", "add", "notes", "visits", "5")
	site.Run("store", "subtract", "notes", "visits", "2")
	site.Run("store", "put", "notes", "brief", `["b","a"]`, "--type", "set", "--ttl", "1s")
	refused(t, site.Try("store", "put-unique", "notes", "greeting", "x"), 1, "the key exists")
	refused(t, site.Try("store", "add", "notes", "greeting", "1"), 1, "another type")
	refused(t, site.Try("store", "put", "networks", "10.0.0.0/33", "x"), 2, "10.0.0.0/33")
	refused(t, site.Try("store", "keys", "unknown", "--timeout", "3s"), 1, "relay.stores")
	contains(t, watch.Log, "expire,brief")

	up.Kill()
	site.Start("up", "--stages", "relay")
	site.Run("store", "erase", "notes", "greeting")
	contains(t, watch.Log, "erase,greeting")
	refused(t, site.Try("store", "get", "notes", "greeting"), 1, "has no key")
	if got := site.Run("store", "get", "notes", "visits") + site.Run("store", "keys", "notes", "--format", "csv"); got != "3\nkey\nvisits\n" {
		t.Errorf("after a restart: %q", got)
	}
}

func TestRelaysMeetThroughTheRegistry(t *testing.T) {
	t.Parallel()
	core := weirtest.NewSite(t, "site=core", "overlay.listen="+weirtest.FreeAddress(t))
	core.Start("up", "--stages", "registry,relay")
	weirtest.NewSite(t, "site=hub", "overlay.listen="+weirtest.FreeAddress(t), "registry.addresses="+core.Registry).Start("relay")
	contains(t, func() string { return core.Run("overlay", "paths", "--format", "csv") }, "core,hub,true,1")
}
