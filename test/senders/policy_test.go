//go:build suite

package senders

import (
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// frrFilter follows frrConfig. FRR keeps pre-policy routes only for soft reconfiguration.
const frrFilter = `  bmp monitor ipv4 unicast pre-policy
 exit
 address-family ipv4 unicast
  neighbor 127.0.0.1 soft-reconfiguration inbound
  neighbor 127.0.0.1 prefix-list customer in
 exit-address-family
exit
ip prefix-list customer permit 198.18.0.0/16
`

func TestRouteThatFRRRejectsLabelsNoFlow(t *testing.T) {
	t.Parallel()
	site := weirtest.NewSite(t)
	bgp, api := port(t, weirtest.FreeAddress(t)), weirtest.FreeAddress(t)
	gobgpd(t, api, fmt.Sprintf(upstreamConfig, bgp))
	changeRIB(t, api, "add", "198.18.0.0/16", "aspath", "64510", "nexthop", "198.51.100.1")
	changeRIB(t, api, "add", "198.18.5.0/24", "aspath", "64511", "nexthop", "198.51.100.1")
	bgpd(t, fmt.Sprintf(frrConfig+frrFilter, bgp, port(t, site.BMP)))
	// FRR 8.4 reports a rejected route only in a session's first table, so Weir starts last.
	weirtest.Eventually(t, func() error {
		out, err := exec.CommandContext(t.Context(), tool(t, "gobgp"), "-u", "127.0.0.1", "-p", port(t, api), "neighbor", "127.0.0.2", "adj-out").CombinedOutput()
		if !strings.Contains(string(out), "198.18.5.0/24") {
			return errors.Join(fmt.Errorf("FRR has been sent %s", out), err)
		}
		return nil
	})
	site.Start("up")
	site.Await("SELECT DISTINCT prefix, rib FROM routes WHERE action = 'announce' ORDER BY ALL",
		"198.18.0.0/16\tadj-in-post\n198.18.0.0/16\tadj-in-pre\n198.18.5.0/24\tadj-in-pre")

	flows := []schemas.Flow{{SrcAddr: netip.MustParseAddr("198.51.100.9"), DstAddr: netip.MustParseAddr("198.18.5.5"), Bytes: 100, Packets: 1}}
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), flows)...)
	site.Await("SELECT dst_prefix, dst_as FROM flows", "198.18.0.0/16\t64510")

	routes := site.Run("route", "198.18.5.5", "--format", "json")
	for line := range strings.Lines(routes) {
		if strings.Contains(line, `"rejected":true`) != strings.Contains(line, "198.18.5.0/24") || strings.Count(routes, "\n") != 3 {
			t.Fatalf("weir route prints\n%s", routes)
		}
	}
}
