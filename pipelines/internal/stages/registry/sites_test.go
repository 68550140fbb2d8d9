package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

func TestCoreOf(t *testing.T) {
	for _, tc := range []struct{ own, sets, want string }{
		{"ams", "relay.export=weir.flows", "core"},
		{"hub", "site=hub", "core"},
		{"ams", "relay.export=weir.flows relay.export_to=hq", "hq"},
		{"ams", "relay.export=weir.flows relay.export_to=lab,core", "core"},
		{"ams", "relay.export=weir.flows relay.export_to=lab,hq", ""},
		{"ams", "relay.export_to=lab,hq registry.core=hq", "hq"},
		{"ams", "registry.core=ams", ""},
		{"core", "relay.export=weir.flows relay.export_to=backup", ""},
		{"hq", "relay.export=weir.resend relay.export_to=ams", ""},
		{"hq", "relay.import=weir.flows", ""},
	} {
		if got := coreOf(newEnv("relay", strings.Fields(tc.sets)...).Config, tc.own); got != tc.want {
			t.Errorf("%s with %s follows %q, want %q", tc.own, tc.sets, got, tc.want)
		}
	}
}

// testMesh is a core's relay and registry, which other nodes link to over TLS.
type testMesh struct {
	t         *testing.T
	authority overlay.KeyPair
	address   string
	env       *stage.Env
	core      *registry.Client
}

func newTestMesh(t *testing.T) *testMesh {
	m := &testMesh{t: t, authority: must(overlay.NewAuthority(time.Hour))}
	m.env = newEnv("registry", append(site(t), "site=core")...)
	run(t, m.env, serve)
	m.core = dial(t, m.env)
	m.link(m.env, "core")
	return m
}

func (m *testMesh) node(site string) *overlay.Node {
	pair := must(overlay.Issue(m.authority, site, time.Hour))
	c := overlay.Config{ID: site, Site: site, Listen: "127.0.0.1:0", LinkTimeout: time.Minute}
	c.Credentials = must(overlay.NewCredentials(m.authority.Certificate, pair.Certificate, pair.Key))
	if m.address != "" {
		c.Peers = []string{m.address}
	}
	n := must(overlay.Start(c))
	if m.t.Cleanup(func() { n.Close() }); m.address == "" {
		m.address = n.Addr()
	}
	return n
}

func (m *testMesh) link(env *stage.Env, site string) {
	node := m.node(site)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	m.t.Cleanup(func() { cancel(); running.Wait() })
	running.Go(func() { _ = LinkSites(ctx, env, node) })
}

func (m *testMesh) lists(want ...string) {
	m.t.Helper()
	weirtest.Eventually(m.t, func() error {
		var got []string
		for _, n := range must(m.core.List(m.t.Context(), 0)).Nodes {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %d %s", n.Name, n.Site, n.Slot, n.SettingsVersion, n.SettingsError)))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the core lists %q, want %q", got, want)
		}
		return nil
	})
}

func batchRows(rows string) []byte {
	return must(registryclient.EncodeSettings(map[string]string{"worker.batch_rows": rows}))
}

func TestLinkSitesIdentifiesSitesByCertificate(t *testing.T) {
	t.Parallel()
	m := newTestMesh(t)
	// This one offers settings under the core's name, to whoever joins.
	impostor := must(m.node("lab").Produce(settingsChannel + "core/"))
	defer impostor.Close()
	edge := newEnv("enrich", "site=ams", "registry.name=w")
	m.link(edge, "fra")
	m.lists("fra/w fra edge/enrich-0 0")
	must(m.core.Push(t.Context(), batchRows("7")))
	m.lists("fra/w fra edge/enrich-0 1")
	if rows, joined := edge.Live.Current().Worker.BatchRows, len(impostor.Consumers()); rows != 7 || joined != 0 {
		t.Errorf("the edge runs %d rows, and %d nodes follow a site that is not the core", rows, joined)
	}
	must(m.core.Push(t.Context(), []byte(`{"format":9}`)))
	m.lists("fra/w fra edge/enrich-0 1 version 2: the pushed settings have format 9, and this release reads 1")
	if own := must(m.core.Register(t.Context(), registry.Registration{Name: "w", Group: "enrich"})); own.Slot != "enrich-0" {
		t.Errorf("the core's first worker has the slot %s", own.Slot)
	}
}

func TestLinkSitesKeepsAnEdgesOwnPushUntilTheCoresNext(t *testing.T) {
	t.Parallel()
	m := newTestMesh(t)
	sets := append(site(t), "site=ams", "registry.name=w")
	edge := newEnv("up", sets...)
	stop := run(t, edge, serve, Join)
	m.link(edge, "ams")
	must(m.core.Push(t.Context(), batchRows("7")))
	m.lists("ams/w ams edge/up-0 1")
	must(dial(t, edge).Push(t.Context(), batchRows("8")))
	m.lists("ams/w ams edge/up-0 0 it runs version 2 of its own site's registry")
	must(m.core.Push(t.Context(), batchRows("8")))
	m.lists("ams/w ams edge/up-0 2")
	stop()
}

func TestLinkSitesSaysThatARelayLacksTheAdminsToken(t *testing.T) {
	t.Parallel()
	m := newTestMesh(t)
	sets := append(site(t), "site=ams", "registry.name=r")
	server := newEnv("registry", sets...)
	run(t, server, serve, Join)
	relay := newEnv("relay", append(sets, "registry.addresses="+server.Config.Registry.Listen, "registry.admin_token=wrong")...)
	m.link(relay, "ams")
	must(m.core.Push(t.Context(), batchRows("7")))
	m.lists("ams/r ams edge/registry-0 0 its site's relay needs that site's registry.admin_token")
	var report status.Report
	if relay.Status.Fill(&report); !slices.ContainsFunc(report.Problems, func(p status.Problem) bool { return strings.Contains(p.What, "registry.admin_token") }) {
		t.Error("the relay's status does not say so")
	}
}

func TestHasCopyRecognisesASharedRegistry(t *testing.T) {
	pushed := time.UnixMilli(1_700_000_000_000)
	late := &coreSettings{Version: 1, Time: pushed.UTC(), Document: []byte("a")}
	history := []registry.Settings{{Version: 1, Time: pushed, Document: []byte("a")}, {Version: 2, Document: []byte("b")}}
	if !hasCopy(history, late) {
		t.Error("a site that shares the core's registry would undo the newest push")
	}
	if history[0].Time = pushed.Add(time.Second); hasCopy(history, late) {
		t.Error("an edge's own version 1 passes for the core's")
	}
}

func TestServeAdmitsTheOwnerOfDataDirAsAdmin(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	sets := append(site(t), "registry.admin_token=")
	server := newEnv("registry", append(sets, "data_dir="+t.TempDir())...)
	run(t, server, serve)
	must(dial(t, server).List(t.Context(), 0))
	must(dial(t, newEnv("nodes", sets...)).Push(t.Context(), batchRows("7"))) // from any folder

	t.Setenv("XDG_CACHE_HOME", t.TempDir()) // another user
	if _, err := dial(t, newEnv("nodes", sets...)).Push(t.Context(), batchRows("8")); !errors.Is(err, registry.ErrNotAdmin) {
		t.Errorf("without the secret: %v", err)
	}
}
