//go:build suite

package senders

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

const birdOrigin = `
log stderr all;
router id 192.0.2.2;
filter learned { bgp_path = +empty+; bgp_path.prepend(4200000009); bgp_community.add((64500, 7)); accept; }
protocol device {}
protocol static { ipv4 { import filter learned; }; route 203.0.113.0/24 blackhole; }
protocol static { ipv6 { import filter learned; }; route 2001:db8:1::/48 blackhole; }
protocol bgp {
  local 127.0.2.1 port %s as 64500;
  neighbor 127.0.2.2 port %s as 64496;
  strict bind; multihop; passive;
  ipv4 { import none; export all; next hop address 198.51.100.1; };
  ipv6 { import none; export all; next hop address 2001:db8::1; };
}
`

const birdDumper = `
log stderr all;
router id 192.0.2.1;
protocol device {}
protocol bgp {
  neighbor 127.0.2.1 port %s as 64500;
  local 127.0.2.2 port %s as 64496;
  strict bind; multihop;
  connect delay time 1; connect retry time 1;
  ipv4 { import all; export none; };
  ipv6 { import all; export none; };
}
`

// BIRD dumps the NEXT_HOP of a route from a multihop session with no flags.
func TestMRTDumpFromBIRD(t *testing.T) {
	t.Parallel()
	dir, first, second := t.TempDir(), port(t, weirtest.FreeAddress(t)), port(t, weirtest.FreeAddress(t))
	control := filepath.Join(dir, "dumper")
	launch(t, "bird", "-f", "-s", filepath.Join(dir, "origin"), "-c", write(t, fmt.Appendf(nil, birdOrigin, first, second)))
	launch(t, "bird", "-f", "-s", control, "-c", write(t, fmt.Appendf(nil, birdDumper, first, second)))
	birdc := func(command, want string) {
		weirtest.Eventually(t, func() error {
			if out, err := exec.CommandContext(t.Context(), tool(t, "birdc"), "-s", control, command).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
				return errors.Join(fmt.Errorf("birdc %s: %s", command, out), err)
			}
			return nil
		})
	}
	site := weirtest.NewSite(t)
	for table, want := range map[string]string{"master4": "203.0.113.0/24", "master6": "2001:db8:1::/48"} {
		dump := filepath.Join(dir, table)
		birdc("show route table "+table, want)
		birdc(fmt.Sprintf("mrt dump table %s to %q", table, dump), "")
		var route struct {
			Prefix      string   `json:"prefix"`
			NextHop     string   `json:"next_hop"`
			Path        []uint32 `json:"as_path"`
			Communities []string `json:"communities"`
		}
		out := site.Run("decode", "--routes", dump)
		if err := json.Unmarshal([]byte(out), &route); err != nil || route.Prefix != want || table == "master4" && route.NextHop != "198.51.100.1" ||
			!slices.Equal(route.Path, []uint32{64500, 4200000009}) || !slices.Equal(route.Communities, []string{"64500:7"}) {
			t.Errorf("%s gives %s%v", table, out, err)
		}
	}
}

func TestMRTWithoutRoutesFails(t *testing.T) {
	t.Parallel()
	entry := write(t, []byte{0, 0, 0, 100, 0, 16, 0, 2, 0, 0, 0, 4, 0, 0, 0, 0})
	if r := weirtest.NewSite(t).Try("decode", "--routes", entry); r.Status != 1 || !strings.Contains(r.Stderr, "BGP4MP_ENTRY") {
		t.Errorf("status %d: %s", r.Status, r.Stderr)
	}
}
