package isp

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/weirflow/weir/internal/sim/routegen"
)

const (
	cities    = 80_000
	customers = 10_000
)

// SaveContext writes a config with every kind of enrichment, and its files, to a folder.
func SaveContext(tb testing.TB, dir string, table *routegen.Table) (path string) {
	saveCities(tb, filepath.Join(dir, "city.mmdb"), table.Prefixes)
	saveMMDB(tb, filepath.Join(dir, "asn.mmdb"), func(insert func(netip.Prefix, mmdbtype.Map)) {
		for i, prefix := range table.Prefixes {
			insert(prefix, mmdbtype.Map{"autonomous_system_number": mmdbtype.Uint32(table.OriginAS(i))})
		}
	})
	Must(tb, os.WriteFile(filepath.Join(dir, "networks.csv"), NetworksCSV(table.Prefixes, 10, customers), 0o600))

	var settings strings.Builder
	settings.WriteString(`enrich:
  geoip: {files: [city.mmdb, asn.mmdb]}
  networks: {files: [networks.csv]}
  classifiers:
    exporters: [{when: 'exporter.name matches "^([a-z]+)[0-9]+[.](.*)"', role: $1, region: $2}]
    interfaces: [{when: 'interface.description matches "(.*): (.*)"', boundary: external, connectivity: $1, provider: $2}]
  exporters:
`)
	for n := range Router(Routers) {
		fmt.Fprintf(&settings, "  - subnet: %v\n    name: edge%d.ams\n    interfaces:\n", netip.PrefixFrom(n.Addr(), 24).Masked(), n)
		for i := 1; i <= Interfaces; i++ {
			fmt.Fprintf(&settings, "    - {index: %d, name: et-0/0/%[1]d, description: 'transit: provider %[1]d', speed: 100G}\n", i)
		}
	}
	path = filepath.Join(dir, "weir.yaml")
	Must(tb, os.WriteFile(path, []byte(settings.String()), 0o600))
	return path
}

// NetworksCSV names one prefix in every so many.
func NetworksCSV(prefixes []netip.Prefix, every, names int) []byte {
	text := []byte("prefix,name,role,site,tenant\n")
	for i := 0; i < len(prefixes); i += every {
		n := i / every % names
		text = fmt.Appendf(text, "%v,customer %d,customer,site %d,tenant %d\n", prefixes[i], n, n%50, n%1000)
	}
	return text
}

// saveCities gives each prefix a city, by Zipf's law, and splits every fourth
// IPv4 /24 among four more, as real databases do.
func saveCities(tb testing.TB, path string, prefixes []netip.Prefix) {
	rng := rand.New(rand.NewPCG(2, 2))
	city := func() mmdbtype.Map {
		n := int(math.Pow(cities, rng.Float64()))
		return mmdbtype.Map{
			"country": mmdbtype.Map{"iso_code": mmdbtype.String([]byte{byte('A' + n%15), byte('A' + n%16)})},
			"city":    mmdbtype.Map{"names": mmdbtype.Map{"en": mmdbtype.String(fmt.Sprint("City ", n))}},
		}
	}
	saveMMDB(tb, path, func(insert func(netip.Prefix, mmdbtype.Map)) {
		for i, prefix := range prefixes {
			if !prefix.Addr().Is4() || prefix.Bits() != 24 || i%4 != 0 {
				insert(prefix, city())
				continue
			}
			for quarter := range byte(4) {
				addr := prefix.Addr().As4()
				addr[3] = quarter << 6
				insert(netip.PrefixFrom(netip.AddrFrom4(addr), 26), city())
			}
		}
	})
}

func saveMMDB(tb testing.TB, path string, fill func(insert func(netip.Prefix, mmdbtype.Map))) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{IncludeReservedNetworks: true, DisableIPv4Aliasing: true})
	Must(tb, err)
	fill(func(p netip.Prefix, record mmdbtype.Map) {
		Must(tb, tree.Insert(&net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}, record))
	})
	var file bytes.Buffer
	_, err = tree.WriteTo(&file)
	Must(tb, err)
	Must(tb, os.WriteFile(path, file.Bytes(), 0o600))
}
