package enrich

import (
	"encoding/csv"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const description = "=cmd(\"a\") 'b' <i>c</i> \x1b[2J"

const settings = `enrich:
  exporters:
    - subnet: 127.0.0.0/8
      name: edge1.ams
      interfaces:
        - {index: 1, description: "=cmd(\"a\") 'b' <i>c</i> \e[2J"}
        - {index: 2, description: "Transit: Acme", speed: 100G}
  sampling:
    - {subnet: 127.0.0.1, force: 500}
  classifiers:
    exporters:
      - {when: 'exporter.name matches "[.](.*)"', region: $1}
    interfaces:
      - {when: 'interface.description matches "^Transit: (.*)"', boundary: external, provider: $1}
  networks:
    files: [networks.csv]
  as_names_file: names.csv
  custom_columns:
    - {name: raw_ingress, field: 10}
    - {name: client, field: 8, type: address}
  disabled_columns: [src_port]
  truncate: {ipv4: 24}
`

// saveFiles writes the config and its files, and returns a function that replaces the config.
func saveFiles(t *testing.T) (path string, save func(string)) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("networks.csv", "Customers\r\nPrefix;Name;ASN\r\n10.0.0.2/32;shop;AS64500\r\n")
	write("names.csv", "asn,name\n64500,Shop Ltd\n")
	write("weir.yaml", settings)
	return filepath.Join(dir, "weir.yaml"), func(text string) { write("weir.yaml", text) }
}

func send(t *testing.T, site *weirtest.Site) {
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), []schemas.Flow{{
		SrcAddr: netip.MustParseAddr("10.1.0.1"), DstAddr: netip.MustParseAddr("10.0.0.2"),
		Proto: 6, SrcPort: 50000, DstPort: 443, Bytes: 100, Packets: 1, SamplingRate: 10, InIf: 1, OutIf: 2,
	}})...)
}

func awaitText(t *testing.T, read func() string, want string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := read(); !strings.Contains(got, want) {
			return fmt.Errorf("%q is not in:\n%s", want, got)
		}
		return nil
	})
}

func TestEnrichmentIsStoredAndFollowsTheConfig(t *testing.T) {
	path, save := saveFiles(t)
	site := weirtest.NewSite(t)
	up := site.Start("up", "--config", path)
	status := func() string { return site.Try("status").Stdout }

	send(t, site)
	site.Await(`SELECT exporter_name, exporter_region, out_if_provider, out_if_boundary, out_if_speed, sampling_rate, sampling_source,
		dst_addr, dst_net_name, dst_as, route_source, raw_ingress, client, src_port,
		joinGet('as_names', 'name', dst_as), joinGet('protocol_names', 'name', proto), joinGet('port_names', 'name', dst_port) FROM flows`,
		"edge1.ams\tams\tAcme\texternal\t100000\t500\toverride\t10.0.0.0\tshop\t64500\tnetworks\t1\t10.1.0.0\t0\tShop Ltd\tTCP\thttps")
	awaitText(t, status, "no matching BMP router")

	t.Run("a description stays text", func(t *testing.T) {
		const query = "SELECT in_if_description FROM flows"
		if got, want := site.Query("SELECT hex(in_if_description) FROM flows"), fmt.Sprintf("%X", description); got != want {
			t.Errorf("stored %s, want %s", got, want)
		}
		if table := site.Run("query", query); strings.Contains(table, "\x1b") || !strings.Contains(table, "<i>c</i>") {
			t.Errorf("a terminal gets %q", table)
		}
		rows, err := csv.NewReader(strings.NewReader(site.Run("query", "--format", "csv", query))).ReadAll()
		if err != nil || len(rows) != 2 || !strings.HasPrefix(rows[1][0], `'=cmd("a") 'b'`) {
			t.Errorf("a spreadsheet gets %q, %v", rows, err)
		}
	})

	save(strings.Replace(settings, "force: 500", "force: many", 1))
	awaitText(t, status, `weir.yaml:9: enrich.sampling[0].force: "many"`)
	send(t, site)
	site.Await("SELECT count() FROM flows WHERE sampling_rate = 500", "2")

	save(strings.NewReplacer("force: 500", "force: 7", "edge1.ams", "edge1.fra").Replace(settings) + "log: {level: warn}\n")
	awaitText(t, status, "keep their old values: log.level")
	awaitText(t, status, "edge1.fra")
	send(t, site)
	site.Await("SELECT exporter_region FROM flows WHERE sampling_rate = 7", "fra")

	reloads := func() string { return fmt.Sprint(strings.Count(up.Log(), "reloaded the config"), " reloads") }
	awaitText(t, reloads, "1 reloads")
	up.Signal(syscall.SIGHUP)
	awaitText(t, reloads, "2 reloads")
}

func TestConfigCheck(t *testing.T) {
	path, save := saveFiles(t)
	site := weirtest.NewSite(t)
	if got := site.Run("config", "check", "--config", path); !strings.Contains(got, "networks.csv: 1 networks") {
		t.Errorf("a good config gives %q", got)
	}
	for _, tc := range []struct{ old, new, want string }{
		{"interface.description", "interface.descr", "weir.yaml:14: enrich.classifiers.interfaces[0].when: interface has no field descr"},
		{"[networks.csv]", "[names.csv]", "names.csv:1: no header row"},
		{"raw_ingress", "bytes", `weir.yaml:18: enrich.custom_columns: custom column "bytes": that name is taken`},
		{"  truncate", "  lookups: {file: names.csv, keys: [asn], columns: [owner]}\n  truncate", `enrich.lookups[0].keys[0]: flows have no column "asn"`},
		{"  truncate", "  lookups: {file: names.csv, keys: [dst_as], columns: [site]}\n  truncate", `enrich.lookups[0].columns: custom column "site": that name is taken`},
		{"  truncate", "  lookups: {file: networks.csv, keys: [dst_as], columns: [x=name, y]}\n  truncate", "networks.csv:2: the header has no column y"},
		{"  truncate", "  gnmi: {models: {name: x, interfaces: {index: '/a[b/c'}}}\n  truncate", `enrich.gnmi.models[0].interfaces[0].index: "/a[b/c" is not a path`},
		{"  truncate", "  gnmi: {targets: {tls: {ca_file: none.pem}}}\n  truncate", "enrich.gnmi.targets[0].tls.ca_file: open"},
	} {
		save(strings.Replace(settings, tc.old, tc.new, 1))
		if got := site.Try("config", "check", path); got.Status != 1 || !strings.Contains(got.Stderr, tc.want) {
			t.Errorf("got %+v, want status 1 and %s", got, tc.want)
		}
	}
}
