package netlist

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/schemas"
)

const cleanCSV = `prefix,name,role,site,tenant,asn
192.0.2.0/24,Zürich office,customer,zrh,acme,65000
2001:db8::/32,core,,,,
`

const netboxPage = `{"count": 2, "next": null, "previous": null, "results": [
 {"id": 1, "prefix": "192.0.2.0/24", "description": "Zürich office", "role": {"id": 4, "name": "customer"},
  "scope": {"name": "zrh"}, "tenant": {"name": "acme"}, "tags": [], "asn": 65000, "status": {"value": "active"}},
 {"id": 2, "prefix": "2001:db8::/32", "description": "core", "role": null, "scope": null, "tenant": null}]}`

func TestNetworksReadsEveryFileLayout(t *testing.T) {
	want := []enrich.NetworkEntry{
		{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Network: schemas.Network{Name: "Zürich office", Role: "customer", Site: "zrh", Tenant: "acme"}, ASN: 65000},
		{Prefix: netip.MustParsePrefix("2001:db8::/32"), Network: schemas.Network{Name: "core"}},
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edit(",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	const office = `"Name": "Zürich office", "role": "customer", "site": "zrh", "tenant": "acme", "asn": "AS65000"`
	for name, file := range map[string]string{
		"clean":             cleanCSV,
		"BOM":               "\ufeff" + cleanCSV,
		"CRLF":              edit("\n", "\r\n"),
		"CR":                edit("\n", "\r"),
		"semicolons":        "sep=;\n" + edit(",", ";"),
		"UTF-16 with tabs":  utf16,
		"header case":       edit("prefix,name", "Prefix, NAME ", "asn", "AS Number"),
		"blank rows":        edit("\n", "\n\n,,,,,\n  \n"),
		"a title":           "Networks, as of \"May\",,,,\nprefix list\n\n" + cleanCSV,
		"comments":          cleanCSV + "# the \"end\"\n",
		"other forms":       edit("65000", "AS65000", ".0/24", ".77/24", "db8::", "DB8::1"),
		"a decimal AS":      edit("65000", "65000.0"),
		"quotes and spaces": edit("Zürich office", ` "Zürich office"`, "zrh", " zrh "),
		"short rows":        edit(",,,,", ""),
		"other columns":     edit("prefix,", "id,prefix,", "192.", "1,192.", "2001:", "2,2001:"),
		"joined files":      edit("65000\n", "65000\nprefix,name,role,site,tenant,asn\n"),
		"a JSON list":       "\ufeff" + `[{"prefix": "192.0.2.0/24", ` + office + `}, {"prefix": "2001:db8::/32", "name": "core"}]`,
		"JSON lines":        `{"prefix": "192.0.2.0/24", ` + office + "}\r\n\n" + `{"prefix": "2001:db8::/32", "name": "core"}`,
		"JSON by prefix":    `{"192.0.2.0/24": {` + office + `}, "2001:db8::/32": {"name": "core"}}`,
		"two JSON lists":    `{"prefixes": [{"ip_prefix": "192.0.2.0/24", ` + office + `}], "ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32", "name": "core"}]}`,
		"NetBox":            netboxPage,
	} {
		if got, _, err := Networks("f", []byte(file)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %v, %v", name, got, err)
		}
	}
}

func TestNetworkFileErrorsNameLineAndCause(t *testing.T) {
	for file, want := range map[string]string{
		"":                                       "f: it is empty",
		"192.0.2.0/24,office\n":                  "f:1: no header row",
		"prefix,name,Name\n":                     `f:1: two columns are named "name"`,
		"title\n" + cleanCSV + "\n10.0.0/8,a\n":  `f:6: "10.0.0/8" is not an address or a prefix`,
		cleanCSV + "10.0.0.0/8,,,,,4294967296\n": `f:4: "4294967296" is not an AS number`,
		cleanCSV + "10.0.0.0/8,,,,,65.000\n":     `f:4: "65.000" may or may not be a dotted`,
		cleanCSV + ",nameless\n":                 "f:4: the prefix is missing",
		cleanCSV + "10.0.0.0/8,A, B,r,s,t,1\n":   "f:4: 7 values under a header of 6",
		cleanCSV + "10.0.0.0/8,\"open\nx,y\n":    `f:4: extraneous or missing "`,
		cleanCSV + "10.0.0.0/8,Z\xfcrich\n":      "f:4: this is not UTF-8",

		"[{\"prefix\": \"10.0.0.0/8\"},\n {\"prefix\": \"x\"}]": `f:2: "x" is not an address`,
		"[{\"prefix\": \"10.0.0.0/8\"},\n {\"pre":               "f:2: the JSON is cut off",
		`[{"prefix": "10.0.0.0/8"}`:                             "f:1:",
		`[{"prefix": "10.0.0.0/8", "role": ["a"]}]`:             `f:1: "role" must be text or a number`,
		`{"detail": "Invalid token"}`:                           "f:1: the prefix is missing",
	} {
		if _, _, err := Networks("f", []byte(file)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", file, err, want)
		}
	}
}

func TestCommentThatMayBeARowIsRefused(t *testing.T) {
	const top = "name,prefix\n#notes\n# old,10.0.0.0/8\n"
	if _, _, err := Networks("f", []byte(top+"#1 Telecom,192.0.2.0/24\n")); err == nil || !strings.HasPrefix(err.Error(), "f:4: this may be a row") {
		t.Errorf("got %v", err)
	}
	if got, _, err := Networks("f", []byte(top+`"#1 Telecom",192.0.2.0/24`)); err != nil || len(got) != 1 || got[0].Name != "#1 Telecom" {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzNetworks(f *testing.F) {
	f.Add([]byte(cleanCSV))
	f.Add([]byte(netboxPage))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _, err := Networks("f", data)
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for _, entry := range entries {
			if !entry.Prefix.IsValid() || entry.Prefix != entry.Prefix.Masked() {
				t.Errorf("bad prefix %v", entry.Prefix)
			}
		}
	})
}

func TestNetworksRefusesInputPastItsLimits(t *testing.T) {
	long, row := strings.Repeat("x", maxRow), `{"prefix": "10.0.0.0/8"}`
	for file, want := range map[string]string{
		long + "x":                                      "f:1: a row is longer than the limit of 1 MiB",
		cleanCSV + "10.0.0.0/8," + long:                 "f:4: a row is longer",
		cleanCSV + "10.0.0.0/8," + long[:maxValue+1]:    "f:4: the name is longer than the limit of 4096 bytes",
		"[" + row + ",\n" + `{"tags": "` + long + `"}]`: "f:2: a row is longer",
		"{" + strings.Repeat(`"tag": "abcdefgh", `, maxRow/10) + `"prefix": "::/0"}`: "f:1: a row is longer",
		"prefix,name\n" + strings.Repeat("::\n", maxRows+1):                          "f:2000002: more than the limit of 2000000 rows",
	} {
		if _, _, err := Networks("f", []byte(file)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q… gives %.200v, want %s", file, err, want)
		}
	}
	const rows = 2 * maxRow / 25
	if got, _, err := Networks("f", []byte(`{"results": [`+strings.Repeat(row+",", rows-1)+row+"]}")); err != nil || len(got) != rows {
		t.Errorf("a long list on one line gives %d rows, %v", len(got), err)
	}
}

func TestNetworksHonourVRFAndStatus(t *testing.T) {
	ten, rd := netip.MustParsePrefix("10.0.0.0/8"), schemas.RD(65000<<32|1)
	want := []enrich.NetworkEntry{
		{Prefix: ten, Network: schemas.Network{Name: "a"}, VRF: "blue", RD: rd},
		{Prefix: ten, Network: schemas.Network{Name: "b"}, VRF: "red (old)"},
		{Prefix: ten, Network: schemas.Network{Name: "c"}},
	}
	for name, file := range map[string]string{
		"NetBox's API": `{"results": [
			{"prefix": "10.0.0.0/8", "description": "a", "vrf": {"id": 1, "name": "blue", "rd": "65000:1"}, "status": {"value": "active", "label": "Active"}},
			{"prefix": "10.0.0.0/8", "description": "b", "vrf": {"id": 2, "name": "red (old)", "rd": null}, "status": {"id": 5}},
			{"prefix": "10.0.0.0/8", "description": "c", "vrf": null, "status": {"value": "container", "label": "Container"}},
			{"prefix": "10.0.0.0/8", "description": "d", "vrf": null, "status": {"value": "deprecated", "label": "Veraltet"}},
			{"prefix": "10.0.0.0/8", "description": "e", "vrf": null, "status": {"value": "reserved", "label": "Reserved"}}]}`,
		"NetBox's export": "Prefix,Status,VRF,Description\n10.0.0.0/8,Active,blue (65000:1),a\n10.0.0.0/8,Active,red (old),b\n" +
			"10.0.0.0/8,Container,,c\n10.0.0.0/8,Deprecated,,d\n10.0.0.0/8,Reserved,,e\n",
		"a column for the RD": "prefix;name;VRF Name;RD\n10.0.0.0/8;a; blue ;65000:1\n10.0.0.0/8;b;red (old)\n10.0.0.0/8;c\n",
	} {
		if got, _, err := Networks("f", []byte(file)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %v, %v", name, got, err)
		}
	}
	for file, want := range map[string]string{
		"prefix,rd\n10.0.0.0/8,blue\n":                 `f:2: "blue" is not a route distinguisher`,
		"prefix,vrf,rd\n10.0.0.0/8,65000:1,65000:2\n":  "f:2: the vrf has the RD 65000:1, and the rd is 65000:2",
		`[{"prefix": "10.0.0.0/8", "vrf": {"id": 4}}]`: `f:1: "vrf" must be text`,
	} {
		if _, _, err := Networks("f", []byte(file)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", file, err, want)
		}
	}
}
