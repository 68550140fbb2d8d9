//go:build suite

package senders

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

const upstreamConfig = `
[global.config]
  as = 64500
  router-id = "192.0.2.2"
  port = %s
  local-address-list = ["127.0.0.1"]
[[neighbors]]
  [neighbors.config]
    neighbor-address = "127.0.0.2"
    peer-as = 64496
  [neighbors.transport.config]
    passive-mode = true
`

const monitoredConfig = `
[global.config]
  as = 64496
  router-id = "192.0.2.1"
  port = -1
[[neighbors]]
  [neighbors.config]
    neighbor-address = "127.0.0.1"
    peer-as = 64500
  [neighbors.transport.config]
    local-address = "127.0.0.2"
    remote-port = %s
  [neighbors.timers.config]
    connect-retry = 1
[[bmp-servers]]
  [bmp-servers.config]
    address = "127.0.0.1"
    port = %s
    route-monitoring-policy = "pre-policy"
`

const frrConfig = `
router bgp 64496
 bgp router-id 192.0.2.1
 no bgp ebgp-requires-policy
 neighbor 127.0.0.1 remote-as 64500
 neighbor 127.0.0.1 port %s
 neighbor 127.0.0.1 update-source 127.0.0.2
 neighbor 127.0.0.1 ebgp-multihop
 neighbor 127.0.0.1 timers connect 1
 bmp targets weir
  bmp connect 127.0.0.1 port %s min-retry 1000 max-retry 1000
  bmp monitor ipv4 unicast post-policy
`

// router starts a BGP speaker that peers at one port and sends BMP to another.
type router func(t *testing.T, bgp, station string)

func gobgpd(t *testing.T, api, config string) {
	launch(t, "gobgpd", "--pprof-disable", "--api-hosts", api, "-t", "toml", "-f", write(t, []byte(config)))
}

func goBGP(t *testing.T, bgp, station string) {
	gobgpd(t, weirtest.FreeAddress(t), fmt.Sprintf(monitoredConfig, bgp, station))
}

func frr(t *testing.T, bgp, station string) { bgpd(t, fmt.Sprintf(frrConfig, bgp, station)) }

// bgpd runs FRR's bgpd alone: it listens on no port, and leaves the kernel's routes be.
func bgpd(t *testing.T, config string) {
	dir := t.TempDir()
	launch(t, "bgpd", "-M", "bmp", "--no_zebra", "--skip_runas", "--bgp_port", "0", "--vty_port", "0", "--vty_socket", dir,
		"--pid_file", filepath.Join(dir, "pid"), "--log", "stdout", "-f", write(t, []byte(config)))
}

// startRouters runs two BGP speakers, of which one reports to Weir. It returns a
// function that changes the routes of the other.
func startRouters(t *testing.T, monitored router, station string) func(args ...string) {
	bgp, api := port(t, weirtest.FreeAddress(t)), weirtest.FreeAddress(t)
	gobgpd(t, api, fmt.Sprintf(upstreamConfig, bgp))
	monitored(t, bgp, port(t, station))
	return func(args ...string) { changeRIB(t, api, args...) }
}

func changeRIB(t *testing.T, api string, args ...string) {
	args = append([]string{"-u", "127.0.0.1", "-p", port(t, api), "global", "rib"}, args...)
	weirtest.Eventually(t, func() error {
		if out, err := exec.CommandContext(t.Context(), tool(t, "gobgp"), args...).CombinedOutput(); err != nil {
			return fmt.Errorf("gobgp: %w: %s", err, out)
		}
		return nil
	})
}
