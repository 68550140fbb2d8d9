package formats

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

var freeze = flag.String("freeze", "", "write this release's formats to a new folder of testdata with this `name`")

// Everything lasts 20 years, which is the most that tables and certificates can.
const (
	sharedSettings = `site: %[1]s
kafka: {partitions: 1, retention: 7300d}
overlay:
  tls: {ca_file: certs/ca.pem, cert_file: certs/%[1]s.pem, key_file: certs/%[1]s.key}
`
	coreSettings = `relay: {import: [weir.flows], stores: [networks, things]}
registry: {name: core, epoch: 1s, failover: 500ms}
worker: {session_timeout: 2s}
decode: {hold_time: 7300d}
rib: {grace: 7300d}
collect: {allow: [127.0.0.0/8, 192.0.2.0/24]}
detect:
  networks: [198.18.0.0/16]
  quiet_time: 3s
  catch_up: 7300d
  retention: 7300d
  mitigation: {mode: approve, max_duration: 7300d}
clickhouse:
  retention: {flows: 7300d, flows_1m: 7300d, flows_5m: 7300d, flows_1h: 7300d, routes: 7300d, nat_events: 7300d}
enrich:
  rpki: {files: [vrps.json], max_file_age: 7300d}
  networks:
    sources: [{url: %q, interval: 7300d}]
`
	amsSettings = "relay: {export: [weir.flows]}\n"

	router, lateRouter = "127.0.0.2", "127.0.0.3"

	// numbered selects an exporter's flows, and none of a bill or an attack.
	numbered = " WHERE proto = 6"
)

// things has a value of each type that a store takes.
var things = map[string]string{"text": "words", "counter": "42", "set": `["a","b"]`, "list": `["b","a"]`, "map": `{"k":"v"}`}

// exporter sends flows that their destination ports tell apart.
type exporter struct {
	*flowgen.Encoder
	send func(datagrams ...[]byte)
}

func newExporter(t *testing.T, s site, from string) exporter {
	conn := weirtest.Dial(t, "udp", from, s.Flows)
	e := exporter{flowgen.NewEncoder(schemas.IPFIX), func(datagrams ...[]byte) { weirtest.Send(t, conn, datagrams...) }}
	e.SamplingRate = 100
	return e
}

func (e exporter) flow(port uint16, to string) {
	e.send(e.Encode(time.Now(), []schemas.Flow{{
		Bytes: 1000, Packets: 1, Proto: 6, DstPort: port, InIf: 1, OutIf: 1,
		SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: netip.MustParseAddr(to),
	}})...)
}

func announcement(prefix string, origin uint32) []byte {
	return routegen.AppendBMP(nil, &schemas.RouteUpdate{
		Action: schemas.Announce, Peer: peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast, NextHop: peer.Addr,
		Routes:     []schemas.NLRI{{Prefix: netip.MustParsePrefix(prefix)}},
		Attributes: &schemas.Attributes{ASPath: []uint32{peer.AS, origin}},
	})
}

var peer = schemas.Peer{Addr: netip.MustParseAddr("192.0.2.1"), AS: 64500, BGPID: netip.MustParseAddr("192.0.2.1")}

// TestFreeze leaves each fact that TestStoredFormatsAllOpen looks for in only one
// format, so that no reader can rebuild it from another.
func TestFreeze(t *testing.T) {
	if *freeze == "" {
		t.Skip("it runs only with -freeze")
	}
	target := filepath.Join("testdata", *freeze)
	if _, err := os.Stat(target); err == nil {
		t.Fatalf("%s exists, and frozen data is never written again", target)
	}
	dir := t.TempDir()
	core, ams := configure(t, dir)

	edge := ams.start("up", "--stages", "collect,relay")
	broker := core.start("engine", "kafka")
	hub := core.start("up", "--stages", "collect,registry,relay", "--set", "kafka.brokers="+core.Kafka)
	clickhouse := core.start("engine", "clickhouse")
	fillRegistry(t, core)
	for kind, value := range things {
		core.run("store", "put", "things", kind, value, "--type", kind, "--ttl", "175200h")
	}
	core.run("store", "put", "networks", "203.0.113.0/24", "name=from-store")
	ams.awaitCopyOfThings()

	// A first worker learns templates, routes, names and VRPs, and saves them.
	vrps := filepath.Join(t.TempDir(), "vrps.json")
	must(t, os.WriteFile(vrps, []byte(`{"roas": [{"prefix": "203.0.113.0/24", "maxLength": 25, "asn": 64501}]}`), 0o600))
	core.Set("enrich.rpki.files=" + vrps)
	worker := core.start("enrich", "--set", "rib.checkpoint_interval=1s", "--set", snmpAgent(t))
	closeBill(t, core)
	bmp, local := weirtest.Dial(t, "tcp", router, core.BMP), netip.MustParseAddr(router)
	weirtest.Send(t, bmp, routegen.AppendInitiation(nil, "edge1"),
		routegen.AppendBMP(nil, &schemas.RouteUpdate{Action: schemas.PeerUp, Peer: peer, RIB: schemas.AdjInPost, LocalAddr: local, LocalAS: 64496, LocalBGPID: local}),
		announcement("203.0.113.0/25", 64501))
	core.Await("SELECT count() FROM routes WHERE action = 'announce'", "1")
	kafka := core.broker()
	routesSaved, saves := kafka.ends(schemas.TopicBMP), worker.Metric("weir_rib_checkpoints_total")
	near, late, far := newExporter(t, core, router), newExporter(t, core, lateRouter), newExporter(t, ams, router)
	withheld := late.Templates(time.Now())
	late.flow(5, "203.0.113.9")
	hub.AwaitMetric(1, "weir_collect_datagrams_total")
	near.flow(1, "203.0.113.9")
	far.flow(2, "203.0.113.9")
	core.Await("SELECT count() FROM flows"+numbered, "2")
	worker.AwaitMetric(1, "weir_enrich_polls_total", `source="snmp"`, `result="ok"`)
	weirtest.Eventually(t, func() error {
		if worker.Metric("weir_rib_checkpoints_total") < saves+2 {
			return errors.New("the routes have no checkpoint")
		}
		return nil
	})
	worker.Stop()
	flowsSaved := kafka.ends(schemas.TopicFlows)

	// A second one stores a flow, and is made to look as if it died before acknowledging it.
	worker = core.start("enrich")
	near.flow(3, "203.0.113.9")
	core.Await("SELECT count() FROM flows"+numbered, "3")
	worker.Stop()
	kafka.unacknowledge()

	// The rest waits in Kafka.
	weirtest.Send(t, bmp, announcement("203.0.113.128/25", 64502))
	hub.AwaitMetric(4, "weir_collect_bmp_messages_total")
	near.flow(4, "203.0.113.9")
	late.send(withheld...)
	near.flow(6, "203.0.113.200")
	far.flow(7, "203.0.113.9")
	weirtest.Eventually(t, func() error {
		if got := kafka.ends(schemas.TopicFlows)[schemas.TopicFlows][0].At - flowsSaved[schemas.TopicFlows][0].At; got != 5 {
			return fmt.Errorf("%d datagrams wait", got)
		}
		return nil
	})
	kafka.logPolls()
	fillAttacks(t, core)
	for _, saved := range []kadm.Offsets{routesSaved, flowsSaved} {
		deleted, err := kafka.DeleteRecords(t.Context(), saved)
		must(t, errors.Join(err, deleted.Error()))
	}

	// A broker's files differ after a kill and after a clean stop, and only the
	// latter is sure to keep what was deleted from coming back.
	schema := core.schema("weir")
	clickhouse.Stop()
	hub.Kill()
	broker.Stop()
	edge.Kill()
	must(t, os.MkdirAll(target, 0o750))
	must(t, os.WriteFile(filepath.Join(target, "schema.txt"), []byte(schema), 0o600))
	run(t, "tar", "-czf", filepath.Join(target, archive), "--owner=0", "--group=0", "--exclude=engine.log", "--exclude=weir-reserve", "-C", dir, ".")
}

func configure(t *testing.T, dir string) (core, ams site) {
	list := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "prefix,name\n198.51.100.0/24,from-http\n")
	}))
	t.Cleanup(list.Close)
	for name, own := range map[string]string{"core": fmt.Sprintf(coreSettings, list.URL), "ams": amsSettings} {
		must(t, os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(fmt.Sprintf(sharedSettings, name)+own), 0o600))
	}
	run(t, weirtest.Binary(t), "overlay", "certs", "--dir", filepath.Join(dir, "certs"), "--days", "7300", "core", "ams")
	return sitesIn(t, dir)
}

// fillRegistry logs enough for a snapshot, which alone then holds a ban and
// the first push, and pushes settings after it.
func fillRegistry(t *testing.T, core site) {
	registry := "registry.addresses=" + core.Registry
	banned := core.start("console", "--set", registry, "--set", "registry.name=unwanted")
	core.run("nodes", "ban", "unwanted")
	banned.Stop()
	core.run("config", "push", "enrich.classifiers.exporters={role: from-history}")
	kafka := core.broker()
	for n := 0; ; n++ {
		starts, err := kafka.ListStartOffsets(t.Context(), "weir.registry")
		must(t, err)
		if start, _ := starts.Lookup("weir.registry", 0); start.Offset > 0 {
			break
		}
		core.run("config", "push", fmt.Sprintf("enrich.classifiers.exporters={role: %d%s}", n, strings.Repeat("x", 50_000)))
	}
	core.run("config", "push", "enrich.classifiers.exporters={role: from-registry}")
}

// snmpAgent shows only a name and the loopback interface. It returns the setting that polls it.
func snmpAgent(t *testing.T) string {
	const config = `sysName from-snmp
view few included .1.3.6.1.2.1.1.5
view few included .1.3.6.1.2.1.31.1.1.1.1.1
rocommunity public 127.0.0.0/8 -V few
`
	dir, address := t.TempDir(), weirtest.FreeAddress(t)
	must(t, os.WriteFile(filepath.Join(dir, "agent.conf"), []byte(config), 0o600))
	cmd := exec.Command("/usr/sbin/snmpd", "-f", "-Lo", "-C", "-c", filepath.Join(dir, "agent.conf"), "-I", "-smux", "udp:"+address)
	cmd.Env = append(os.Environ(), "MIBS=", "SNMP_PERSISTENT_DIR="+dir)
	awaitText(t, weirtest.Launch(t, cmd).Log, "NET-SNMP version")
	return fmt.Sprintf("enrich.snmp.targets={site: core, subnet: %s, host: 127.0.0.1, port: %d, community: public}", router, netip.MustParseAddrPort(address).Port())
}

// ends returns the next offset of each partition that has records.
func (b broker) ends(topic string) (offsets kadm.Offsets) {
	ends, err := b.ListEndOffsets(b.t.Context(), topic)
	must(b.t, errors.Join(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			offsets.AddOffset(topic, end.Partition, end.Offset, -1)
		}
	})
	return offsets
}

// unacknowledge turns the workers' commit back to the one that declared their last record.
func (b broker) unacknowledge() {
	b.recommit("weir.enrich", func(o *kadm.Offset) {
		var commit struct{ Until int64 }
		must(b.t, json.Unmarshal([]byte(o.Metadata), &commit))
		o.At = commit.Until - 1
	})
}

// recommit changes each offset of a group, once the group's members are gone.
func (b broker) recommit(group string, change func(*kadm.Offset)) {
	committed, err := b.FetchOffsets(b.t.Context(), group)
	must(b.t, err)
	var offsets kadm.Offsets
	committed.Each(func(o kadm.OffsetResponse) {
		change(&o.Offset)
		offsets.Add(o.Offset)
	})
	weirtest.Eventually(b.t, func() error { return b.CommitAllOffsets(b.t.Context(), group, offsets) })
}
