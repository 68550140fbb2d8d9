package worker

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

const (
	tableSize  = 1_060_000
	routers    = 4
	interfaces = 200 // on each router
	cities     = 80_000
	customers  = 10_000
	flowCount  = 1_000_000
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func routerAddr(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n + 1)}) }

func nextHops(n int) (v4, v6 netip.Addr) {
	return netip.AddrFrom4([4]byte{198, 51, 100, byte(n + 1)}), netip.MustParseAddr(fmt.Sprintf("2001:db8::%d", n+1))
}

func fullTables(b *testing.B, table *routegen.Table, at time.Time) *rib.RIB {
	routes := rib.New(rib.Config{})
	for n := range routers {
		router, err := routes.Router(schemas.RouterID{Site: "default", Addr: routerAddr(n)})
		must(b, err)
		router.Opened(schemas.At(at))
		v4, v6 := nextHops(n)
		for update := range table.Updates(schemas.Peer{Addr: v4, AS: uint32(64500 + n), BGPID: v4}, v4, v6) {
			update.Time = schemas.At(at)
			must(b, router.Apply(update))
		}
		router.Publish()
	}
	return routes
}

// flowRecords returns IPFIX from the routers in turn. Each address is drawn
// evenly from the whole table, so that no cache helps.
func flowRecords(prefixes []netip.Prefix, at time.Time) []*kgo.Record {
	rng, mix := rand.New(rand.NewPCG(1, 1)), flowgen.NewMix(1, prefixes)
	first6 := slices.IndexFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is6() })
	var encoders [routers]*flowgen.Encoder
	for n := range encoders {
		encoders[n] = flowgen.NewEncoder(schemas.IPFIX)
	}
	var records []*kgo.Record
	flows := make([]schemas.Flow, 100)
	for turn := range flowCount / len(flows) {
		n := turn % routers
		family := prefixes[:first6]
		hop, hop6 := nextHops(n)
		if rng.IntN(len(prefixes)) >= first6 {
			family, hop = prefixes[first6:], hop6
		}
		for i := range flows {
			src, dst := family[rng.IntN(len(family))], family[rng.IntN(len(family))]
			f := mix.Between(at, src, dst, true)
			f.SrcAddr, f.DstAddr, f.NextHop = routegen.RandomAddr(rng, src), routegen.RandomAddr(rng, dst), hop
			f.InIf, f.OutIf, f.SamplingRate = 1+rng.Uint32N(interfaces), 1+rng.Uint32N(interfaces), 1000
			flows[i] = f
		}
		for _, payload := range encoders[n].Encode(at, flows) {
			d := schemas.Datagram{Time: schemas.At(at), Site: "default", Source: netip.AddrPortFrom(routerAddr(n), 2055), Payload: payload}
			records = append(records, &kgo.Record{Value: d.AppendRecord(nil), Offset: int64(len(records))})
		}
	}
	return records
}

// saveContext writes a config with every kind of enrichment, and its files.
func saveContext(b *testing.B, table *routegen.Table) (path string) {
	dir := b.TempDir()
	saveCities(b, filepath.Join(dir, "city.mmdb"), table.Prefixes)
	saveMMDB(b, filepath.Join(dir, "asn.mmdb"), func(insert func(netip.Prefix, mmdbtype.Map)) {
		for i, prefix := range table.Prefixes {
			insert(prefix, mmdbtype.Map{"autonomous_system_number": mmdbtype.Uint32(table.OriginAS(i))})
		}
	})
	must(b, os.WriteFile(filepath.Join(dir, "networks.csv"), networksCSV(table.Prefixes, 10, customers), 0o600))

	var settings strings.Builder
	settings.WriteString(`enrich:
  geoip: {files: [city.mmdb, asn.mmdb]}
  networks: {files: [networks.csv]}
  classifiers:
    exporters: [{when: 'exporter.name matches "^([a-z]+)[0-9]+[.](.*)"', role: $1, region: $2}]
    interfaces: [{when: 'interface.description matches "(.*): (.*)"', boundary: external, connectivity: $1, provider: $2}]
  exporters:
`)
	for n := range routers {
		fmt.Fprintf(&settings, "  - subnet: %v\n    name: edge%d.ams\n    interfaces:\n", routerAddr(n), n)
		for i := 1; i <= interfaces; i++ {
			fmt.Fprintf(&settings, "    - {index: %d, name: et-0/0/%[1]d, description: 'transit: provider %[1]d', speed: 100G}\n", i)
		}
	}
	path = filepath.Join(dir, "weir.yaml")
	must(b, os.WriteFile(path, []byte(settings.String()), 0o600))
	return path
}

// networksCSV names one prefix in every so many.
func networksCSV(prefixes []netip.Prefix, every, names int) []byte {
	text := []byte("prefix,name,role,site,tenant\n")
	for i := 0; i < len(prefixes); i += every {
		n := i / every % names
		text = fmt.Appendf(text, "%v,customer %d,customer,site %d,tenant %d\n", prefixes[i], n, n%50, n%1000)
	}
	return text
}

// saveCities gives each prefix a city, by Zipf's law, and splits every fourth
// IPv4 /24 among four more, as real databases do.
func saveCities(b *testing.B, path string, prefixes []netip.Prefix) {
	rng := rand.New(rand.NewPCG(2, 2))
	city := func() mmdbtype.Map {
		n := int(math.Pow(cities, rng.Float64()))
		return mmdbtype.Map{
			"country": mmdbtype.Map{"iso_code": mmdbtype.String([]byte{byte('A' + n%15), byte('A' + n%16)})},
			"city":    mmdbtype.Map{"names": mmdbtype.Map{"en": mmdbtype.String(fmt.Sprint("City ", n))}},
		}
	}
	saveMMDB(b, path, func(insert func(netip.Prefix, mmdbtype.Map)) {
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

func saveMMDB(b *testing.B, path string, fill func(insert func(netip.Prefix, mmdbtype.Map))) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{IncludeReservedNetworks: true, DisableIPv4Aliasing: true})
	must(b, err)
	fill(func(p netip.Prefix, record mmdbtype.Map) {
		must(b, tree.Insert(&net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}, record))
	})
	var file bytes.Buffer
	_, err = tree.WriteTo(&file)
	must(b, err)
	must(b, os.WriteFile(path, file.Bytes(), 0o600))
}
