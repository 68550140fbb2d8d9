package metadata

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a broker, and a folder with a config file.
type site struct {
	t      *testing.T
	dir    string
	source config.Source
}

func newSite(t *testing.T, settings string) *site {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	s := &site{t: t, dir: t.TempDir()}
	s.source = config.Source{File: filepath.Join(s.dir, "weir.yaml"), Sets: []string{"kafka.brokers=" + cluster.ListenAddrs()[0]}}
	s.save("weir.yaml", settings)
	return s
}

func (s *site) save(name, text string) {
	must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *site) saveGeo(name, country, asName string) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{IncludeReservedNetworks: true})
	must(s.t, err)
	_, network, _ := net.ParseCIDR("10.0.0.0/8")
	must(s.t, tree.Insert(network, mmdbtype.Map{
		"country": mmdbtype.String(country), "asn": mmdbtype.String("AS64500"), "as_name": mmdbtype.String(asName),
	}))
	var b strings.Builder
	_, err = tree.WriteTo(&b)
	must(s.t, err)
	s.save(name, b.String())
}

func (s *site) open(how func(context.Context, *config.Live, kafka.Cluster, *telemetry.Telemetry) (*Service, error)) (*Service, error) {
	loaded, err := s.source.Load()
	must(s.t, err)
	return how(s.t.Context(), config.NewLive(s.source, loaded), kafka.Cluster{Config: &loaded.Kafka, ClientID: "test"}, telemetry.Discard())
}

// background runs f until the test ends.
func (s *site) background(f func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { _ = f(s.t.Context()) })
	s.t.Cleanup(running.Wait)
}

func (s *site) start() *Service {
	m, err := s.open(Open)
	must(s.t, err)
	s.background(m.Run)
	return m
}

// describe enriches a flow to 10.1.2.3, and prints what it gained.
func describe(m *Service) string {
	flows := []schemas.Flow{{Site: "default", Exporter: netip.MustParseAddr("127.0.0.1"), InIf: 7, DstAddr: netip.MustParseAddr("10.1.2.3")}}
	e := m.NewEnricher()
	e.Before(flows)
	e.After(flows)
	f := flows[0]
	return fmt.Sprintf("%+v %+v %+v %+v AS%d", f.ExporterInfo, f.InInterface, f.DstNetwork, f.DstPlace, f.DstAS)
}

func problemsOf(m *Service) string {
	var r status.Report
	m.telemetry.Status.Fill(&r)
	return fmt.Sprintf("%+v", r.Problems)
}

func await(t *testing.T, m *Service, view func(*Service) string, want string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := view(m); !strings.Contains(got, want) {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	})
}

func TestFilesReloadAndKeepLastGoodData(t *testing.T) {
	s := newSite(t, "enrich: {networks: {files: nets.csv}, geoip: {files: geo.mmdb}, as_names_file: names.csv}")
	s.save("nets.csv", "prefix,name\n10.0.0.0/8,first\n")
	s.save("names.csv", "asn,name\n1,Own\n")
	s.saveGeo("geo.mmdb", "NL", "Old")
	m := s.start()
	var exported atomic.Value
	s.background(func(ctx context.Context) error {
		return m.ExportASNames(ctx, func(_ context.Context, names map[uint32]string) error { exported.Store(names); return nil })
	})
	await(t, m, describe, "{Name:first Role: Site: Tenant:} &{Country:NL City:} AS64500")

	s.save("nets.csv", "prefix,name\n10.0.0.0/8,second\n10.0.0/8,x\n")
	s.save("geo.mmdb", "half a download")
	await(t, m, problemsOf, `nets.csv:3: "10.0.0/8" is not`)
	await(t, m, problemsOf, "geo.mmdb: not an mmdb file")
	await(t, m, describe, "{Name:first Role: Site: Tenant:} &{Country:NL")

	s.save("nets.csv", "prefix,name\n10.0.0.0/8,third\n")
	s.saveGeo("geo.mmdb", "BE", "New")
	await(t, m, describe, "{Name:third Role: Site: Tenant:} &{Country:BE")
	await(t, m, problemsOf, "[]")
	await(t, m, func(*Service) string { return fmt.Sprint(exported.Load()) }, "map[1:Own 64500:New]")
}

func TestReloadTakesEffectUnlessItNamesABadFile(t *testing.T) {
	const settings = `enrich:
  exporters: [{subnet: 127.0.0.0/8, name: wide, region: eu, interfaces: [{index: 7, description: "ix: AMS-IX", speed: 10G}]}, {subnet: 127.0.0.1, name: edge1}]
`
	s := newSite(t, settings)
	m := s.start()
	await(t, m, describe, "{Name:edge1 Group: Role: Region:eu Tenant:} &{Name: Description:ix: AMS-IX Speed:10000 Boundary: ")

	s.save("weir.yaml", settings+"  networks: {files: missing.csv}")
	if _, err := m.live.Reload(); err == nil || !strings.Contains(err.Error(), "missing.csv") {
		t.Errorf("a config that names a missing file: %v", err)
	}
	s.save("weir.yaml", settings+`  classifiers: {interfaces: [{when: 'interface.description matches ": (.*)"', provider: $1}]}`)
	_, err := m.live.Reload()
	must(t, err)
	await(t, m, describe, "Provider:AMS-IX")
}

func TestCacheServesRestartsAndReplays(t *testing.T) {
	var failing atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, "prefix,name,role\n10.0.0.0/8,remote,remote\n")
	}))
	t.Cleanup(server.Close)
	s := newSite(t, fmt.Sprintf("enrich: {networks: {sources: [{url: %q, interval: 1s}], prefixes: [{prefix: 10.0.0.0/8, role: own}]}}", server.URL))
	const want = "{Name:remote Role:own "
	m := s.start()
	if got := describe(m); !strings.Contains(got, want) {
		t.Errorf("the first flow got %s", got)
	}
	failing.Store(true)
	await(t, m, problemsOf, "502 Bad Gateway")
	replay, err := s.open(ReadOnly)
	must(t, err)
	for name, service := range map[string]*Service{"the running worker": m, "a new worker": s.start(), "a replay": replay} {
		if got := describe(service); !strings.Contains(got, want) {
			t.Errorf("%s has %s", name, got)
		}
	}
	failing.Store(false)
	await(t, m, problemsOf, "[]")
}

func TestNetworksFollowTheOverlaysStore(t *testing.T) {
	s := newSite(t, "")
	m := s.start()
	must(t, m.store.Create(t.Context()))
	put := func(key string, value []byte) {
		must(t, m.client.ProduceSync(t.Context(), &kgo.Record{Topic: schemas.TopicNetworks, Key: []byte(key), Value: value}).FirstErr())
	}
	put("10.0.0.0/8", NetworkRecord(`{"Name": "wide", "asn": 4200000000}`))
	put("10.1.0.0/16", NetworkRecord("role=lab, site=ams"))
	put("10.1.2.0/24", NetworkRecord("rack"))
	put("10.9.0.0/16", NetworkRecord("colour=red"))
	await(t, m, describe, "{Name:rack Role:lab Site:ams Tenant:} <nil> AS4200000000")
	await(t, m, problemsOf, `"colour" is not name`)
	put("10.1.2.0/24", nil)
	await(t, m, describe, "{Name:wide Role:lab")
}

func TestCheckRefusesOversizedFilesUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large")
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Truncate(path, 4<<30)) // sparse
	for key, want := range map[string]string{
		"enrich.networks.files": "larger than the limit of 256 MiB",
		"enrich.as_names_file":  "larger than the limit of 256 MiB",
		"enrich.geoip.files":    "not an mmdb file",
	} {
		c, err := config.Source{Sets: []string{key + "=" + path}}.Load()
		must(t, err)
		if _, err := Check(c); err == nil || !strings.Contains(err.Error(), path+": "+want) {
			t.Errorf("%s: %v", key, err)
		}
	}
	if _, err := (config.TLS{CAFile: path}).Client(); err == nil || !strings.Contains(err.Error(), "limit of 4.0 MiB") {
		t.Errorf("as a certificate: %v", err)
	}
}

func TestVRFsReachFlowsFromEverySource(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"results": [{"prefix": "10.0.0.0/8", "description": "source", "vrf": {"name": "a", "rd": "192.0.2.1:7"}}]}`)
	}))
	t.Cleanup(server.Close)
	s := newSite(t, fmt.Sprintf("enrich: {networks: {sources: [{url: %q}], files: n.csv, prefixes: [{prefix: 10.0.0.0/8, name: config, vrf: '0:5'}]}}", server.URL))
	s.save("n.csv", "prefix,name,vrf\n10.0.0.0/8,file,b\n")
	m := s.start()
	must(t, m.store.Create(t.Context()))
	for key, value := range map[string]string{"10.0.0.0/8@c": "key", "10.0.0.0/8": "name=value,vrf=d"} {
		must(t, kafka.Produce(t.Context(), m.client, &kgo.Record{Topic: schemas.TopicNetworks, Key: []byte(key), Value: NetworkRecord(value)}))
	}
	await(t, m, func(m *Service) string {
		flows := []schemas.Flow{{InVRFName: "a"}, {InRD: 1<<48 | 0xc0000201<<16 | 7}, {InVRFName: "b"}, {InVRFName: "c"}, {InVRFName: "d"}, {InRD: 5}, {}}
		for i := range flows {
			flows[i].DstAddr = netip.MustParseAddr("10.1.2.3")
		}
		e := m.NewEnricher()
		e.Before(flows)
		e.After(flows)
		var names []string
		for _, f := range flows {
			names = append(names, cmp.Or(f.DstNetwork, &schemas.Network{Name: "none"}).Name)
		}
		return fmt.Sprint(names)
	}, "[source source file key value config none]")
}
