package relay

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

const year = 365 * 24 * time.Hour

// authority keeps certificates in a folder, and starts sites that use them.
type authority struct {
	overlay.KeyPair
	t   *testing.T
	dir string
}

func newAuthority(t *testing.T) *authority {
	t.Parallel()
	pair, err := overlay.NewAuthority(2 * year)
	ok(t, err)
	a := &authority{pair, t, t.TempDir()}
	a.write("ca.pem", pair.Certificate)
	return a
}

func (a *authority) write(name string, content []byte) string {
	path := filepath.Join(a.dir, name)
	ok(a.t, os.WriteFile(path, content, 0o600))
	return path
}

func (a *authority) issue(id string, validity time.Duration, sites ...string) config.MeshTLS {
	pair, err := overlay.IssueForSites(a.KeyPair, id, sites, validity)
	ok(a.t, err)
	return config.MeshTLS{CAFile: filepath.Join(a.dir, "ca.pem"), CertFile: a.write(id+".pem", pair.Certificate), KeyFile: a.write(id+".key", pair.Key)}
}

func (a *authority) site(name string, partitions int32, r config.Relay, peers ...*site) *site {
	if r.ExportTo == nil {
		r.ExportTo = config.Default().Relay.ExportTo
	}
	s := planSite(a.t, name, partitions, r, peers...)
	s.config.Overlay.TLS = a.issue(name, year)
	s.start()
	return s
}

func (s *site) visit() *Visit {
	v, err := Join(s.t.Context(), s.config, weirtest.Timeout, nil)
	ok(s.t, err)
	s.t.Cleanup(v.Close)
	return v
}

func (s *site) awaitPresence(metric, want string) {
	s.t.Helper()
	weirtest.Eventually(s.t, func() error {
		links, sites := s.presence.states(s.node)
		if got := fmt.Sprint(links, sites); got != want || testutil.CollectAndCount(presenceMetrics{s.relay}, metric) == 0 {
			return fmt.Errorf("the links and sites are %s, want %s", got, want)
		}
		return nil
	})
}

func TestCheckNamesCertificateProblemsAndTheirFix(t *testing.T) {
	ca := newAuthority(t)
	for _, tc := range []struct {
		site  string
		files config.MeshTLS
		want  string
	}{
		{"ams", ca.issue("fra", year), "is for the site fra; use this site's own certificate"},
		{"default", ca.issue("lon", year), "weir overlay certs --renew --site default lon"},
		{"core", ca.issue("core", year), "relay.export_to: it names no site but this one"},
		{"old", ca.issue("old", -time.Minute), "has expired"},
		{"soon", ca.issue("soon", 29*24*time.Hour), "[Warning: the overlay certificate of soon"},
		{"ams", ca.issue("ams-2", year, "ams"), "[] <nil>"},
	} {
		c := config.Default()
		c.Site, c.Overlay.TLS, c.Relay.Export = tc.site, tc.files, []string{topic}
		if got := fmt.Sprint(Check(c)); !strings.Contains(got, tc.want) {
			t.Errorf("got %s, want %s", got, tc.want)
		}
	}
}

func TestExportServesOnlySitesInExportTo(t *testing.T) {
	ca := newAuthority(t)
	ams := ca.site("ams", 2, exports)
	ams.produce(50, 10, 2)
	core, fra := ca.site("core", 0, imports, ams), ca.site("fra", 0, imports, ams)
	core.awaitCopy(ams, 50)
	fra.awaitProblem("add fra to relay.export_to there")
	ams.awaitProblem("It is asked for by fra")
	if n := fra.size(); n != 0 {
		t.Errorf("fra has %d of ams's records", n)
	}
	ams.stop()
	ams.config.Relay.ExportTo = []string{"core", "fra"}
	ams.start()
	fra.awaitCopy(ams, 50)
}

func TestImportTakesNoOtherSitesRecords(t *testing.T) {
	ca := newAuthority(t)
	topics := []string{schemas.TopicBMP, schemas.TopicFlows}
	fra := ca.site("fra", 0, config.Relay{Export: topics})
	core := ca.site("core", 0, config.Relay{Import: topics}, fra)
	ok(t, fra.env.Kafka.EnsureCoreTopics(t.Context(), fra.kafka, fra.env.Config))
	router := netip.MustParseAddr("192.0.2.1")
	for _, name := range []string{"ams", "", "fra"} {
		flow := schemas.Datagram{Site: name, Source: netip.AddrPortFrom(router, 1), Payload: []byte("flow")}
		route := schemas.BMPRecord{Router: schemas.RouterID{Site: name, Addr: router}, Kind: schemas.BMPOpened}
		ok(t, kafka.Produce(t.Context(), fra.kafka,
			&kgo.Record{Topic: schemas.TopicFlows, Value: flow.AppendRecord(nil)}, &kgo.Record{Topic: schemas.TopicBMP, Value: route.AppendRecord(nil)}))
	}
	core.awaitProblem("relay foreign_site 4 ")
	for _, name := range topics {
		weirtest.Eventually(t, func() error {
			if n := testutil.ToFloat64(core.metrics.imported.WithLabelValues(name, "fra")); n != 1 {
				return fmt.Errorf("%v records of %s came, and one is fra's own", n, name)
			}
			return nil
		})
	}

	// A relay refuses to run as another site, so the offer is made by hand.
	_, err := fra.node.Produce(source{schemas.TopicFlows, "ams", strings.Repeat("0", 32), 1}.channel())
	ok(t, err)
	core.awaitProblem("it offers the records of the site ams, and its certificate is for fra")
	copied := *fra.config
	copied.Site = "ams"
	if _, err := Start(t.Context(), (&site{config: &copied}).newEnv()); err == nil || !strings.Contains(err.Error(), "is for the site fra") {
		t.Errorf("a copied config: %v", err)
	}
}

func TestSiteCheckerFindsForeignRecords(t *testing.T) {
	bmp := func(site string) []byte {
		return (&schemas.BMPRecord{Router: schemas.RouterID{Site: site, Addr: netip.MustParseAddr("192.0.2.1")}}).AppendRecord(nil)
	}
	for i, tc := range []struct {
		kgo.Record
		foreign bool
	}{
		{kgo.Record{Topic: topic, Headers: []kgo.RecordHeader{{Key: OriginHeader, Value: []byte("1/ams/0/0/9")}}}, true},
		{kgo.Record{Topic: schemas.TopicFlows, Value: schemas.Tick(1).AppendRecord(nil)}, false},
		{kgo.Record{Topic: schemas.TopicBMP, Value: bmp("rtm" + schemas.ImportSuffix)}, false},
		{kgo.Record{Topic: schemas.TopicBMP, Value: bmp("ams" + schemas.ImportSuffix)}, true},
		{kgo.Record{Topic: schemas.TopicBMP, Value: (&schemas.BMPRecord{Kind: schemas.BMPTable}).AppendRecord(nil)}, false},
		{kgo.Record{Topic: schemas.TopicResend, Value: bmp("ams")}, false},
		{kgo.Record{Topic: schemas.TopicMetadata, Key: []byte("snmp/ams/192.0.2.1")}, true},
		{kgo.Record{Topic: schemas.TopicMetadata, Key: []byte("snmp/fra/192.0.2.1")}, false},
	} {
		tc.Headers = append(tc.Headers, kgo.RecordHeader{Key: OriginHeader})
		if _, got := (&siteChecker{topic: tc.Topic, sites: []string{"fra", "rtm"}}).foreign(&tc.Record); got != tc.foreign {
			t.Errorf("record %d is foreign: %v", i, got)
		}
	}
}

func TestHubCannotClearTheNetworks(t *testing.T) {
	ca, ctx := newAuthority(t), t.Context()
	core := ca.site("core", 0, config.Relay{Stores: []string{NetworksStore}, StoreWriters: []string{"ams"}})
	hub := ca.site("a-hub", 0, config.Relay{}, core)
	ams := ca.site("ams", 1, exports, hub)
	for i, s := range []*site{core, ams, hub} {
		store, err := s.visit().Clone(NetworksStore)
		ok(t, err)
		if s != hub {
			ok(t, store.Put(ctx, fmt.Sprintf("10.%d.0.0/16", i), overlay.Text("a"), 0))
		} else if err := store.Clear(ctx); !errors.Is(err, overlay.ErrDenied) {
			t.Fatalf("the hub's clear: %v", err)
		}
	}
	usurper, err := hub.node.Master(ctx, NetworksStore, nil)
	ok(t, err)
	ok(t, usurper.Put(ctx, "0.0.0.0/0", overlay.Text("b"), 0))
	ams.awaitProblem("a-hub of the site a-hub claims to be the master")
	ok(t, core.masters[NetworksStore].Put(ctx, "10.2.0.0/16", overlay.Text("a"), 0))
	ams.awaitNetworks("map[10.0.0.0/16:\x01a 10.1.0.0/16:\x01a 10.2.0.0/16:\x01a]")
}

func TestRelayReloadsRenewedAndRevokedCertificates(t *testing.T) {
	ca := newAuthority(t)
	core := ca.site("core", 0, config.Relay{})
	ams := ca.site("ams", 0, config.Relay{}, core)
	core.awaitPresence("weir_overlay_link_up", "map[ams:true] map[ams:true]")
	ca.issue("core", 10*24*time.Hour)
	core.awaitProblem("The overlay certificate of core, or its authority, expires at")
	if days := (core.expiry() - float64(time.Now().Unix())) / 86400; days < 9.9 || days > 10 {
		t.Errorf("the metric leaves %v days", days)
	}

	// A bad certificate is passed over, and the revocation that comes with it is not.
	ca.issue("core", -time.Minute)
	certificate, err := os.ReadFile(ams.config.Overlay.TLS.CertFile)
	ok(t, err)
	revoked, err := overlay.Revoke(ca.KeyPair, certificate)
	ok(t, err)
	ca.write("ca.pem", revoked)
	core.awaitProblem("the previous files stay in use")
	core.awaitProblem("core has no path to it")
	core.awaitPresence("weir_overlay_site_reachable", "map[ams:false] map[ams:false]")
	ams.awaitProblem("it is revoked")

	ca.issue("core", year)
	ca.issue("ams", year)
	core.awaitPresence("weir_overlay_link_up", "map[ams:true] map[ams:true]")
	weirtest.Eventually(t, func() error {
		if all := []string{core.problems(), ams.problems()}; slices.ContainsFunc(all, func(p string) bool { return p != "[] []" }) {
			return fmt.Errorf("problems remain: %s", all)
		}
		return nil
	})
}
