//go:build suite

package senders

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// feed is a router that sends its routes over plain BGP. Each has 203.0.113.0/24
// and 2001:db8:1::/48 with the path 64500 4200000009, and 10.9.0.0/16 in a VPN.
type feed struct {
	addr, password string
	as             uint32 // the collector's is 64496
	port           string
}

const frrFeed = `
route-map learned permit 10
 set as-path prepend 64500 4200000009
route-map weir permit 10
 set ipv6 next-hop global 2001:db8::1
router bgp {{.AS}}
 bgp router-id {{.ID}}
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor 127.0.0.1 remote-as 64496
 neighbor 127.0.0.1 port {{.Port}}
 neighbor 127.0.0.1 update-source {{.Addr}}
 neighbor 127.0.0.1 timers connect 1
 {{if ne .AS 64496}}neighbor 127.0.0.1 ebgp-multihop{{end}}
 {{if .Password}}neighbor 127.0.0.1 password {{.Password}}{{end}}
 address-family ipv4 unicast
  network 203.0.113.0/24 route-map learned
  neighbor 127.0.0.1 addpath-tx-all-paths
 exit-address-family
 address-family ipv6 unicast
  network 2001:db8:1::/48 route-map learned
  neighbor 127.0.0.1 activate
  neighbor 127.0.0.1 route-map weir out
 exit-address-family
 address-family ipv4 vpn
  network 10.9.0.0/16 rd 65000:1 label 100 route-map learned
  neighbor 127.0.0.1 activate
 exit-address-family
 address-family ipv6 vpn
  network 2001:db8:9::/48 rd 65000:1 label 100 route-map learned
  neighbor 127.0.0.1 activate
  neighbor 127.0.0.1 route-map weir out
 exit-address-family
`

const birdFeed = `
log stderr all;
router id {{.ID}};
vpn4 table vpns4;
vpn6 table vpns6;
filter learned { bgp_path = +empty+; bgp_path.prepend(4200000009); bgp_path.prepend(64500); accept; }
protocol device {}
protocol static { ipv4 { import filter learned; }; route 203.0.113.0/24 blackhole; }
protocol static { ipv6 { import filter learned; }; route 2001:db8:1::/48 blackhole; }
protocol static { vpn4 { import filter learned; }; route 65000:1 10.9.0.0/16 blackhole; }
protocol static { vpn6 { import filter learned; }; route 65000:1 2001:db8:9::/48 blackhole; }
protocol bgp weir {
  local {{.Addr}} port {{.OwnPort}} as {{.AS}};
  neighbor 127.0.0.1 port {{.Port}} as 64496;
  strict bind;
  multihop;
  connect delay time 1;
  {{if .Password}}password "{{.Password}}";{{end}}
  ipv4 { import none; export all; add paths tx; next hop address 198.51.100.1; };
  ipv6 { import none; export all; add paths tx; next hop address 2001:db8::1; };
  vpn4 mpls { import none; export all; next hop address 198.51.100.1; };
  vpn6 mpls { import none; export all; next hop address 2001:db8::1; };
}
`

const goBGPFeed = `
[global.config]
  as = {{.AS}}
  router-id = "{{.ID}}"
  port = -1
[[neighbors]]
  [neighbors.config]
    neighbor-address = "127.0.0.1"
    peer-as = 64496
    auth-password = "{{.Password}}"
  [neighbors.transport.config]
    local-address = "{{.Addr}}"
    remote-port = {{.Port}}
  [neighbors.timers.config]
    connect-retry = 1
  [neighbors.add-paths.config]
    send-max = 4
{{range .Families}}
  [[neighbors.afi-safis]]
    [neighbors.afi-safis.config]
      afi-safi-name = "{{.}}"
{{end}}
`

func (f feed) config(t *testing.T, text string) string {
	var out strings.Builder
	err := template.Must(template.New("").Parse(text)).Execute(&out, map[string]any{
		"Addr": f.addr, "AS": f.as, "Password": f.password, "Port": f.port, "OwnPort": port(t, weirtest.FreeAddress(t)),
		"ID":       strings.Replace(f.addr, "127.0.1", "192.0.2", 1),
		"Families": []string{"ipv4-unicast", "ipv6-unicast", "l3vpn-ipv4-unicast", "l3vpn-ipv6-unicast"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func (f feed) frr(t *testing.T) { bgpd(t, f.config(t, frrFeed)) }

func (f feed) bird(t *testing.T) {
	launch(t, "bird", "-f", "-s", filepath.Join(t.TempDir(), "control"), "-c", write(t, []byte(f.config(t, birdFeed))))
}

func (f feed) goBGP(t *testing.T) {
	api := weirtest.FreeAddress(t)
	gobgpd(t, api, f.config(t, goBGPFeed))
	for _, route := range []string{
		"-a ipv4 203.0.113.0/24 nexthop 198.51.100.1 identifier 1",
		"-a ipv4 203.0.113.0/24 nexthop 198.51.100.2 identifier 2",
		"-a ipv6 2001:db8:1::/48 nexthop 2001:db8::1",
		"-a vpnv4 10.9.0.0/16 label 100 rd 65000:1 nexthop 198.51.100.1",
		"-a vpnv6 2001:db8:9::/48 label 100 rd 65000:1 nexthop 2001:db8::1",
	} {
		changeRIB(t, api, strings.Fields("add "+route+" aspath 64500,4200000009")...)
	}
}

func TestPlainBGP(t *testing.T) {
	t.Parallel()
	listen := weirtest.FreeAddress(t)
	site := weirtest.NewSite(t, "collect.bgp_listen="+listen, "collect.bgp_as=64496",
		"collect.bgp_peers=[{subnet: 127.0.1.0/28}, {subnet: 127.0.1.16/28, as: 4200000001, password: secret}]")
	up := site.Start("up")
	var feeds []feed
	for i, start := range []func(feed, *testing.T){feed.frr, feed.bird, feed.goBGP} {
		for _, f := range []feed{{fmt.Sprint("127.0.1.", 1+i), "", 64496, ""}, {fmt.Sprint("127.0.1.", 17+i), "secret", 4200000001, ""}} {
			f.port = port(t, listen)
			start(f, t)
			feeds = append(feeds, f)
		}
	}
	const path = "64500 4200000009" // over eBGP too, where the router has put its own AS first
	for _, f := range feeds {
		site.Await(fmt.Sprintf(`SELECT DISTINCT prefix, rd, arrayStringConcat(as_path, ' ') FROM routes
			WHERE router = toIPv6('%s') AND action = 'announce' ORDER BY prefix`, f.addr),
			"10.9.0.0/16\t65000:1\t"+path+"\n2001:db8:1::/48\t\t"+path+"\n2001:db8:9::/48\t65000:1\t"+path+"\n203.0.113.0/24\t\t"+path)
		flows := []schemas.Flow{{SrcAddr: netip.MustParseAddr("198.51.100.9"), DstAddr: netip.MustParseAddr("203.0.113.9"), Bytes: 100, Packets: 1}}
		weirtest.Send(t, weirtest.Dial(t, "udp", f.addr, site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), flows)...)
	}
	site.Await("SELECT count(), arrayStringConcat(dst_as_path, ' '), dst_as, route_source FROM flows GROUP BY ALL", "6\t"+path+"\t4200000009\trouter")
	site.Await("SELECT uniqExact(path_id) FROM routes WHERE router = toIPv6('127.0.1.3') AND prefix = '203.0.113.0/24'", "2")
	site.Await("SELECT uniqExact(router), uniqExact(router, opened) FROM bmp_sessions WHERE event = 'end_of_rib' AND router IN (toIPv6('127.0.1.1'), toIPv6('127.0.1.2'))", "2\t2")
	for _, metric := range []string{"weir_rib_skipped_messages_total", "weir_rib_add_path_retries_total"} {
		if n := up.Metric(metric); n != 0 {
			t.Errorf("%s is %v", metric, n)
		}
	}
}
