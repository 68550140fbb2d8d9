package enrich

import (
	"bytes"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

type (
	record = mmdbtype.Map
	text   = mmdbtype.String
)

func buildMMDB(t *testing.T, records map[string]record) string {
	t.Helper()
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "test", IncludeReservedNetworks: true})
	if err != nil {
		t.Fatal(err)
	}
	for cidr, r := range records {
		_, network, _ := net.ParseCIDR(cidr)
		if err := tree.Insert(network, r); err != nil {
			t.Fatal(err)
		}
	}
	var b bytes.Buffer
	if _, err := tree.WriteTo(&b); err != nil {
		t.Fatal(err)
	}
	return saveFile(t, b.Bytes())
}

func saveFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.mmdb")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadGeo(t *testing.T, paths ...string) *Geo {
	t.Helper()
	geo, err := LoadGeo(paths...)
	if err != nil {
		t.Fatal(err)
	}
	return geo
}

type located struct {
	schemas.Place
	asn uint32
}

func locate(geo *Geo, a netip.Addr) located {
	f := run(enricherOf(&Knowledge{Geo: geo, ASOrder: []schemas.RouteSource{schemas.RouteGeoIP}}), schemas.Flow{SrcAddr: a})
	if f.SrcPlace == nil {
		return located{asn: f.SrcAS}
	}
	return located{*f.SrcPlace, f.SrcAS}
}

func TestGeoMergesBothVendorsLayouts(t *testing.T) {
	geo := loadGeo(t,
		buildMMDB(t, map[string]record{ // IPinfo Lite
			"10.0.0.0/8": {"country": text("Netherlands"), "country_code": text("NL"), "asn": text("AS64500"), "as_name": text("First")},
		}),
		buildMMDB(t, map[string]record{ // MaxMind City and ASN
			"10.1.0.0/16": {"country": record{"iso_code": text("NL")}, "city": record{"names": record{"en": text("Delft")}}},
			"10.2.0.0/16": {"country": record{"iso_code": text("BE")}, "city": record{"names": record{"en": text("Ghent")}}},
			"11.0.0.0/8":  {"autonomous_system_number": mmdbtype.Uint32(64501), "autonomous_system_organization": text("Second")},
		}),
		buildMMDB(t, map[string]record{ // IPinfo's location and ASN files
			"2001:db8::/32": {"country": text("CH"), "city": text("Zürich"), "asn": text("AS64502"), "name": text("Third")},
		}))
	for address, want := range map[string]located{
		"10.0.0.1":    {schemas.Place{Country: "NL"}, 64500},
		"10.1.0.1":    {schemas.Place{Country: "NL", City: "Delft"}, 64500},
		"10.2.0.1":    {schemas.Place{Country: "NL"}, 64500},
		"11.0.0.1":    {asn: 64501},
		"12.0.0.1":    {},
		"2001:db8::1": {schemas.Place{Country: "CH", City: "Zürich"}, 64502},
	} {
		if got := locate(geo, addr(address)); got != want {
			t.Errorf("%s is %+v, want %+v", address, got, want)
		}
	}
	if got, want := maps.Collect(geo.ASNames()), map[uint32]string{64500: "First", 64501: "Second", 64502: "Third"}; !maps.Equal(got, want) {
		t.Errorf("names %v, want %v", got, want)
	}
}

// The oracle is the library's own tree walk, at both edges of every network.
func TestGeoReadsMaxMindTestDatabases(t *testing.T) {
	paths, err := filepath.Glob(weirtest.Corpus(t, "geoip", "*", "*.mmdb"))
	if err != nil || len(paths) < 3 {
		t.Fatalf("found %q, %v", paths, err)
	}
	for _, path := range paths {
		db, err := maxminddb.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		geo := loadGeo(t, path)
		for network := range db.Networks(maxminddb.IncludeNetworksWithoutData()) {
			for _, a := range []netip.Addr{network.Prefix().Addr(), network.Prefix().Addr().Prev()} {
				// The library also finds IPv4 networks under these IPv6 aliases.
				if !a.IsValid() || a.Is4In6() || prefix("::/96").Contains(a) || prefix("2001::/32").Contains(a) || prefix("2002::/16").Contains(a) {
					continue
				}
				var want located
				_ = db.Lookup(a).DecodePath(&want.Country, "country", "iso_code")
				_ = db.Lookup(a).DecodePath(&want.City, "city", "names", "en")
				_ = db.Lookup(a).DecodePath(&want.asn, "autonomous_system_number")
				if got := locate(geo, a); got != want {
					t.Fatalf("%s: %v is %+v, want %+v", path, a, got, want)
				}
			}
		}
	}
	if got, want := locate(loadGeo(t, paths...), addr("89.160.20.112")), (located{schemas.Place{Country: "SE", City: "Linköping"}, 29518}); got != want {
		t.Errorf("all files together give %+v, want %+v", got, want)
	}
}

func TestGeoRefusesOtherFiles(t *testing.T) {
	for want, path := range map[string]string{
		"not an mmdb file":    saveFile(t, []byte("\x1f\x8b")),
		"it holds no country": buildMMDB(t, map[string]record{"10.0.0.0/8": {"domain": text("example.net")}}),
	} {
		if _, err := LoadGeo(path); err == nil || !strings.Contains(err.Error(), path+": "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
