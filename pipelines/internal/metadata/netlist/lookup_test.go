package netlist

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

var services = &config.Enrich{Lookups: []config.Lookup{{
	File: "f", Keys: []config.LookupColumn{{Name: "proto"}, {Name: "dst_port"}, {Name: "dst_addr"}}, Columns: []config.LookupColumn{{Name: "dst_service"}},
}}}

type lookupSource enrich.Knowledge

func (s *lookupSource) Knowledge() *enrich.Knowledge { return (*enrich.Knowledge)(s) }
func (*lookupSource) Seen(schemas.ExporterID, bool)  {}

func TestLookupReadsEveryFileLayout(t *testing.T) {
	for _, text := range []string{
		"proto,dst_port,dst_addr,dst_service\n6,8080,192.0.2.0/24,web\n",
		"\ufeffsep=;\r\nServices\r\n\r\nService;Protocol;Prefix;Port;Note\r\nweb;TCP;192.0.2.9/24;8.080;x\r\n;;;;\r\nweb;6;192.0.2.0/24;8080,00;again\r\n",
		"PROTO\tDst Port\tIP address\tservice\n6.0\t8,080\t*\t web \n",
		"proto,port,address,service\n6E+00,8.080E+03,192.0.2.1,web",
		`[{"proto": "tcp", "dstPort": 8080, "prefix": "192.0.2.0/24", "service": "web"}]`,
	} {
		l, _, err := Lookup(services, 0, []byte(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		e, to := enrich.NewEnricher(&lookupSource{Lookups: []*enrich.Lookup{l}}), netip.MustParseAddr("192.0.2.1")
		flows := []schemas.Flow{{Proto: 6, DstPort: 8080, DstAddr: to}, {Proto: 6, DstPort: 8, DstAddr: to}}
		e.Before(flows)
		if e.After(flows); string(flows[0].Custom[0].Bytes) != "web" || flows[1].Custom[0].Bytes != nil {
			t.Errorf("%q gives %v and %v", text, flows[0].Custom, flows[1].Custom)
		}
	}
}

func TestLookupNamesLineAndCause(t *testing.T) {
	const header = "proto,port,prefix,service\n"
	for text, want := range map[string]string{
		"title\nproto,port,prefix,name\n":                  "f:2: the header has no column dst_service",
		header + "6,80,*,web\n6,70000,*,x":                 "f:3: dst_port takes a number from 0 to 65535",
		header + "6,8.000,*,web":                           `f:2: "8.000" may have a decimal point`,
		header + "6,,*,web":                                "f:2: the dst_port is missing; write * to match any",
		header + "6,80,192.0.2.0/33,web":                   `f:2: dst_addr: "192.0.2.0/33" is not an address`,
		header + "6,80,*,web\n\ntcp,80,*,www":              "f:4: line 2 gives 6, 80, * other values",
		header + "#N/A,80,*,web":                           "f:2: this may be a row or a comment",
		"[\n" + `{"proto":6,"port":80,"prefix":"x"}` + "]": "f:2: dst_addr:",
	} {
		if _, _, err := Lookup(services, 0, []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	pairs := &config.Enrich{Lookups: []config.Lookup{{File: "f", Keys: []config.LookupColumn{{Name: "src_addr"}, {Name: "dst_addr"}}, Columns: []config.LookupColumn{{Name: "x"}}}}}
	if _, _, err := Lookup(pairs, 0, []byte("prefix,x\n")); err == nil || !strings.Contains(err.Error(), "could be src_addr or dst_addr") {
		t.Errorf("with one header for two keys: %v", err)
	}
}

func FuzzLookup(f *testing.F) {
	f.Add([]byte("proto,port,prefix,service\ntcp,8.08E+03,192.0.2.0/24,web\n*,1,::/0,x\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := Lookup(services, 0, data); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
