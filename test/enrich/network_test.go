package enrich

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const (
	inFile, inSource, lab, unsampled = "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"
	firstCommunity, thirdCommunity   = "127.0.0.6", "127.0.0.7"
	srLinux, srOS, customModel       = "127.0.0.8", "127.0.0.9", "127.0.0.10"
)

const networkSettings = `worker: {route_wait: 0s, warmup_wait: 1m}
enrich:
  inventory:
    files: [inventory.csv]
    sources: [{url: "%s", authorization: Token 0123}]
  sampling:
    - {subnet: 127.0.0.5, rate_limit: 50}
  classifiers:
    exporters:
      - {when: 'exporter.role == "lab"', reject: true}
    interfaces:
      - {when: 'interface.vlan == 666', reject: true}
      - {when: 'interface.name matches "^Ethernet(.*)" && interface.vlan > 0', name: 'Et$1.${interface.vlan}'}
      - {when: 'interface.description matches "^IX: (.*)" && interface.vlan == 10', description: peers, provider: $1}
  snmp:
    counter_interval: 1s
    targets:
      - {subnet: 127.0.0.6, host: 127.0.0.1, port: %d, communities: &all [one, two, three]}
      - {subnet: 127.0.0.7, host: 127.0.0.1, port: %d, communities: *all}
  gnmi:
    models:
      - {name: box, hostname: /box/label, interfaces: [{index: "/box/link[id]/snmp", speed: "/box/link[id]/kbps", speed_unit: kbps}]}
    targets:
      - {subnet: 127.0.0.8, host: 127.0.0.1, port: %d, insecure: true}
      - {subnet: 127.0.0.9, host: 127.0.0.1, port: %d, insecure: true, model: sros}
      - {subnet: 127.0.0.10, host: 127.0.0.1, port: %d, insecure: true, model: box}
`

const lookupSettings = `  lookups:
    - {file: owners.csv, keys: [dst_addr], columns: [dst_owner, team=Cost centre], rollup: true}
    - {file: services.csv, keys: [proto, dst_port], columns: [service]}
`

// network is a site with a router for each way to describe or thin flows.
type network struct {
	*weirtest.Site
	t     *testing.T
	dir   string
	third *guardedAgent
}

func (n *network) write(name, text string) {
	if err := os.WriteFile(filepath.Join(n.dir, name+".new"), []byte(text), 0o600); err != nil {
		n.t.Fatal(err)
	}
	if err := os.Rename(filepath.Join(n.dir, name+".new"), filepath.Join(n.dir, name)); err != nil {
		n.t.Fatal(err)
	}
}

func (n *network) run(args ...string) string {
	return n.Run(append(args, "--config", filepath.Join(n.dir, "weir.yaml"))...)
}

func newNetwork(t *testing.T) (_ *network, settings string) {
	n := &network{Site: weirtest.NewSite(t), t: t, dir: t.TempDir()}
	inventory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Token 0123":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.RawQuery == "":
			fmt.Fprint(w, `{"next": "/?page=2", "results": [{"address": "127.0.0.2", "name": "outranked", "region": "north"}]}`)
		default:
			fmt.Fprint(w, `{"results": [{"address": "127.0.0.3", "name": "fetched", "interfaces": [{"index": 1, "name": "xe-1", "speed": "10G"}]}]}`)
		}
	}))
	t.Cleanup(inventory.Close)
	n.write("inventory.csv", "Routers\r\nExporter;Hostname;Role;ifIndex;Interface;Description;Speed\r\n"+
		"127.0.0.2;switch1;;1;Ethernet1;IX: AMS-IX;100G\r\n127.0.0.4;;lab;;;;\r\n")
	n.write("owners.csv", "Prefix;Owner;Cost centre\r\n10.0.0.0/8;Globex;7\r\n10.1.0.0/16;Acme;8\r\n")
	n.write("services.csv", "protocol,port,service\ntcp,443,web\nudp,*,other UDP\n")
	first, _ := serveSNMP(t, "one")
	var third uint16
	third, n.third = serveSNMP(t, "three")
	return n, fmt.Sprintf(networkSettings, inventory.URL, first, third,
		serveGNMI(t, map[string]string{
			"system": `{'name': {'host-name': 'leaf1'}}`, "interface": `[{'name': 'ethernet-1/1', 'ethernet': {'port-speed': '25G'}, 'subinterface': [{'index': 0, 'ifindex': 1}]}]`,
		}),
		serveGNMI(t, map[string]string{
			"state": `{'system': {'oper-name': 'pe1'}, 'port': [{'port-id': '1/1/1', 'ethernet': {'oper-speed': 40000}}],
				'router': [{'router-name': 'Base', 'interface': [{'interface-name': 'transit', 'if-index': 1}]}]}`,
			"configure": `{'router': [{'router-name': 'Base', 'interface': [{'interface-name': 'transit', 'port': '1/1/1:5'}]}]}`,
		}),
		serveGNMI(t, map[string]string{"box": `{'label': 'box1', 'link': [{'id': 'a', 'snmp': 1, 'kbps': 2000000}]}`}))
}

func flowTo(dst string, change func(*schemas.Flow)) schemas.Flow {
	f := schemas.Flow{
		SrcAddr: netip.MustParseAddr("192.0.2.1"), DstAddr: netip.MustParseAddr(dst), Proto: 6, DstPort: 443, Bytes: 1000, Packets: 1, SamplingRate: 1, InIf: 1,
	}
	if change != nil {
		change(&f)
	}
	return f
}

func (n *network) send(router string, kind schemas.FlowType, flows ...schemas.Flow) {
	weirtest.Send(n.t, weirtest.Dial(n.t, "udp", router, n.Flows), flowgen.NewEncoder(kind).Encode(time.Now(), flows)...)
}

func of(router string) string { return " WHERE exporter = toIPv6('" + router + "')" }

func TestNetworkIsDescribedLookedUpAndThinned(t *testing.T) {
	n, settings := newNetwork(t)
	path, began, plain := filepath.Join(n.dir, "weir.yaml"), time.Now(), flowTo("198.51.100.1", nil)

	// The first range has only rejected flows, and the tables are made without the lookups' columns.
	n.write("weir.yaml", settings)
	up := n.Start("up", "--config", path)
	n.send(lab, schemas.IPFIX, plain, plain)
	up.AwaitMetric(2, "weir_dropped_total", `reason="rejected"`)
	if status := up.Stop(); status != 0 {
		t.Fatalf("it stopped with status %d", status)
	}
	n.write("weir.yaml", settings+lookupSettings)
	up = n.Start("up", "--config", path)
	n.send(lab, schemas.IPFIX, plain)

	for _, router := range []string{inSource, firstCommunity, thirdCommunity, srLinux, srOS, customModel} {
		n.send(router, schemas.IPFIX, plain)
	}
	n.send(inFile, schemas.SFlow5,
		flowTo("10.1.2.3", func(f *schemas.Flow) { f.SrcVLAN = 10 }),
		flowTo("10.1.2.3", func(f *schemas.Flow) { f.SrcVLAN = 666 }),
		flowTo("10.2.0.1", func(f *schemas.Flow) { f.SrcVLAN, f.Proto = 20, 17 }))
	const floodFlows = 1000
	flood := make([]schemas.Flow, floodFlows)
	for i := range flood {
		flood[i] = flowTo("198.51.100.1", func(f *schemas.Flow) { f.SrcPort = uint16(i) })
	}
	n.send(unsampled, schemas.NetFlow5, append(flood, flowTo("198.51.100.2", func(f *schemas.Flow) { f.Bytes, f.Packets = 1e9, 1e6 }))...)

	t.Run("an inventory, several communities and gNMI models name routers", func(*testing.T) {
		n.Await("SELECT exporter_name, in_if_name, in_if_speed FROM flows WHERE flow_type = 'ipfix' ORDER BY exporter",
			"fetched\txe-1\t10000\npolled\tby-one\t0\npolled\tby-three\t0\nleaf1\tethernet-1/1.0\t25000\npe1\ttransit\t40000\nbox1\ta\t2000")
		polls := func() float64 { return up.Metric("weir_counter_polls_total", `source="snmp"`, `result="ok"`) }
		await := func(more float64) {
			want := polls() + more
			weirtest.Eventually(t, func() error { return unless(polls() >= want, "too few polls of counters") })
		}
		await(4)
		refused := n.third.refused.Load()
		if await(4); n.third.refused.Load() != refused {
			t.Error("it goes on trying wrong communities")
		}
	})
	t.Run("classifiers reject and rename by VLAN", func(*testing.T) {
		n.Await("SELECT exporter_name, exporter_region, in_if_name, in_if_description, in_if_provider FROM flows"+of(inFile)+" ORDER BY src_vlan",
			"switch1\tnorth\tEt1.10\tpeers\tAMS-IX\nswitch1\tnorth\tEt1.20\tIX: AMS-IX\t")
		up.AwaitMetric(2, "weir_dropped_total", `reason="rejected"`)
		n.Await("SELECT count() FROM flows"+of(lab), "0")
	})
	t.Run("lookup tables add columns", func(t *testing.T) {
		n.Await("SELECT dst_owner, team, service FROM flows"+of(inFile)+" ORDER BY src_vlan", "Acme\t8\tweb\nGlobex\t7\tother UDP")
		n.Await("SELECT dst_owner, team, sum(flows) FROM flows_1h"+of(inFile)+" GROUP BY ALL ORDER BY ALL", "Acme\t8\t1\nGlobex\t7\t1")
		weirtest.Eventually(t, func() error {
			got, err := up.Get("/api/v1/top?from=-30d&by=dst_owner&count=all&filter=team%3D8")
			return unless(err == nil && strings.Contains(got, "Acme") && !strings.Contains(got, "Globex") && strings.Contains(got, "flows_"), "the console gives %s, %v", got, err)
		})
	})
	t.Run("a rate limit keeps the total", func(t *testing.T) {
		n.Await("SELECT sampling_rate FROM flows"+of(unsampled)+" AND packets > 1", "1")
		n.Await("SELECT sum(bytes) > 1e9 FROM flows_1h"+of(unsampled), "1")
		var kept, bytes float64
		_, err := fmt.Sscan(n.Query("SELECT sum(flows) - 1, sum(bytes) - 1e9 FROM flows_1h"+of(unsampled)), &kept, &bytes)
		// The draw follows from the receive times, and its last unit can be off by a whole kept flow.
		if err != nil || kept > floodFlows/2 || bytes < 0.8*1000*floodFlows || bytes > 1.2*1000*floodFlows {
			t.Errorf("%v of %d flows stand for %v bytes: %v", kept, floodFlows, bytes, err)
		}
		up.AwaitMetric(floodFlows-kept, "weir_dropped_total", `reason="rate_limit"`)
		n.Await("SELECT sum(resampled), max(resampling_threshold) > 0, sum(rejected) FROM exporter_health FINAL", fmt.Sprintf("%v\t1\t4", floodFlows-kept))
		if got := n.run("coverage", "--format", "json"); !regexp.MustCompile(`"resampled":[1-9]`).MatchString(got) || !regexp.MustCompile(`"rejected":[1-9]`).MatchString(got) {
			t.Errorf("weir coverage gives %s", got)
		}
	})
	t.Run("a replay keeps the same flows, and applies a changed table", func(t *testing.T) {
		const rows = "SELECT count(), sum(cityHash64(exporter, src_port, bytes, sampling_rate, in_if_name)) FROM flows"
		before := n.Query(rows)
		n.write("owners.csv", "prefix,owner,cost centre\n10.0.0.0/8,Initech,9\n")
		n.run("replay", "--from", began.Format(time.RFC3339))
		if after := n.Query(rows); after != before {
			t.Errorf("the rows were %s, and are %s", before, after)
		}
		n.Await("SELECT dst_owner, sum(flows) FROM flows_1h"+of(inFile)+" GROUP BY ALL HAVING sum(flows) > 0", "Initech\t2")
	})
	t.Run("a file that breaks keeps its data", func(t *testing.T) {
		n.write("services.csv", "protocol,port,service\ntcp,https,web\n")
		awaitText(t, func() string { return n.Try("status").Stdout }, "services.csv:2: dst_port takes a number")
		n.send(inSource, schemas.NetFlow5, plain)
		n.Await("SELECT service FROM flows"+of(inSource)+" AND flow_type = 'netflow5'", "web")
	})
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
