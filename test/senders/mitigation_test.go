//go:build suite

package senders

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

const birdMitigating = `
log stderr all;
router id 192.0.2.11;
flow4 table flows4;
flow6 table flows6;
protocol device {}
protocol bgp weir {
  local 127.0.3.1 port %s as 64496;
  neighbor 127.0.3.100 as 64496;
  strict bind; passive; password "secret"; error wait time 1,1;
  ipv4 { import all; export none; };
  ipv6 { import all; export none; };
  flow4 { import all; export none; };
  flow6 { import all; export none; };
}
`

const goBGPMitigating = `
[global.config]
  as = 4200000001
  router-id = "192.0.2.12"
  port = %s
  local-address-list = ["127.0.3.2"]
[[neighbors]]
  [neighbors.config]
    neighbor-address = "127.0.3.100"
    peer-as = 64496
  [neighbors.transport.config]
    passive-mode = true
`

const frrMitigating = `
router bgp 64496
 bgp router-id 192.0.2.13
 neighbor 127.0.3.100 remote-as 64496
 neighbor 127.0.3.100 passive
 address-family ipv6 unicast
  neighbor 127.0.3.100 activate
 address-family ipv4 flowspec
  neighbor 127.0.3.100 activate
 address-family ipv6 flowspec
  neighbor 127.0.3.100 activate
`

// mitigator is a router that takes Weir's rules.
type mitigator struct {
	peer  string
	show  [][]string          // the commands that print its tables
	shows map[string][]string // how it prints each rule, by the rule's target
}

func startMitigators(t *testing.T) (bird, goBGP, frr mitigator) {
	free := func() string { return port(t, weirtest.FreeAddress(t)) }
	dir, api, ports := t.TempDir(), weirtest.FreeAddress(t), []string{free(), free(), free()}
	control, config := filepath.Join(dir, "bird"), fmt.Sprintf(goBGPMitigating, ports[1])
	for _, family := range []string{"ipv4-unicast", "ipv6-unicast", "ipv4-flowspec", "ipv6-flowspec"} {
		config += fmt.Sprintf("[[neighbors.afi-safis]]\n[neighbors.afi-safis.config]\nafi-safi-name = %q\n", family)
		goBGP.show = append(goBGP.show, []string{"gobgp", "-u", "127.0.0.1", "-p", port(t, api), "global", "rib", "-a", strings.TrimSuffix(family, "-unicast")})
	}
	launch(t, "bird", "-f", "-s", control, "-c", write(t, fmt.Appendf(nil, birdMitigating, ports[0])))
	gobgpd(t, api, config)
	launch(t, "bgpd", "--no_zebra", "--skip_runas", "--listenon", "127.0.3.3", "--bgp_port", ports[2], "--vty_port", "0", "--vty_socket", dir,
		"--pid_file", filepath.Join(dir, "pid"), "--log", "stdout", "-f", write(t, []byte(frrMitigating)))

	bird.peer = "{address: '127.0.3.1:" + ports[0] + "', local_address: 127.0.3.100, password: secret}"
	bird.show = [][]string{{"birdc", "-s", control, "show route table all all"}}
	bird.shows = map[string][]string{
		"203.0.113.1": {"203.0.113.1/32", "BGP.next_hop: 192.0.2.1", "(65535,666) (65535,65281)"},
		"2001:db8::1": {"2001:db8::1/128", "BGP.next_hop: 100::1"},
		"203.0.113.2": {"flow4 { dst 203.0.113.2/32; proto 17; sport 123,1900; length >= 300; }", "(generic, 0x80060000, 0x0)"},
		"2001:db8::2": {"flow6 { dst 2001:db8::2/128; next header 6; dport 443; tcp flags 0x2/0x2 && 0x0/0x10; }"},
		"203.0.113.3": {"dst 203.0.113.3/32; proto 17; fragment is_fragment;"},
		"203.0.113.4": {"flow4 { dst 203.0.113.4/32; proto 17; sport 123; length >= 234; }"},
	}
	goBGP.peer = "{address: '127.0.3.2:" + ports[1] + "', local_address: 127.0.3.100, as: 4200000001, communities: ['64500:666', '4200000001:0:666']}"
	goBGP.shows = map[string][]string{
		"203.0.113.1": {"203.0.113.1/32", "192.0.2.1", "Communities: 64500:666", "4200000001:0:666"},
		"2001:db8::1": {"2001:db8::1/128", "100::1"},
		"203.0.113.2": {"[destination: 203.0.113.2/32][protocol: ==udp][source-port: ==123 ==1900][packet-length: >=300]", "discard"},
		"2001:db8::2": {"[destination: 2001:db8::2/128/0][protocol: ==tcp][destination-port: ==443][tcp-flags: =S&!A]"},
		"203.0.113.3": {"[destination: 203.0.113.3/32][protocol: ==udp][fragment: =is-fragment]"},
		"203.0.113.4": {"[destination: 203.0.113.4/32][protocol: ==udp][source-port: ==123][packet-length: >=234]"},
	}
	frr.peer = "{address: '127.0.3.3:" + ports[2] + "', local_address: 127.0.3.100}"
	for _, table := range []string{"ipv4 unicast", "ipv6 unicast", "ipv4 flowspec detail", "ipv6 flowspec detail"} {
		frr.show = append(frr.show, []string{"vtysh", "--vty_socket", dir, "-d", "bgpd", "-c", "show bgp " + table})
	}
	frr.shows = map[string][]string{
		"203.0.113.1": {"203.0.113.1/32"}, "2001:db8::1": {"2001:db8::1/128"}, "2001:db8::2": {"Destination Address 2001:db8::2/128"},
		"203.0.113.2": {"Destination Address 203.0.113.2/32", "FS:rate 0.000000"}, "203.0.113.3": {"Destination Address 203.0.113.3/32"},
		"203.0.113.4": {"Destination Address 203.0.113.4/32"},
	}
	return bird, goBGP, frr
}

// await waits until the router has the rules for exactly these targets.
func (m *mitigator) await(t *testing.T, targets ...string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		var tables string
		for _, command := range m.show {
			out, err := exec.CommandContext(t.Context(), tool(t, command[0]), command[1:]...).CombinedOutput()
			if err != nil {
				return fmt.Errorf("%q: %w: %s", command, err, out)
			}
			tables += string(out)
		}
		for target, texts := range m.shows {
			wanted := strings.Contains(fmt.Sprint(targets), target)
			for _, text := range texts {
				if wanted && !strings.Contains(tables, text) || !wanted && strings.Contains(tables, target+"/") {
					return fmt.Errorf("%s should have just %q, and is wrong about %q:\n%s", m.show[0][0], targets, text, tables)
				}
			}
		}
		return nil
	})
}

func TestMitigationReachesRoutersAndLeavesThem(t *testing.T) {
	t.Parallel()
	bird, goBGP, frr := startMitigators(t)
	all := func(targets ...string) {
		t.Helper()
		for _, m := range []mitigator{bird, goBGP, frr} {
			m.await(t, targets...)
		}
	}
	site := weirtest.NewSite(t, "kafka.brokers="+weirtest.Broker(t).Address, "worker.session_timeout=3s",
		"collect.allow=127.0.0.0/24", "detect.networks=[203.0.113.0/24, '2001:db8::/32']", "detect.mitigation.mode=approve",
		fmt.Sprintf("detect.mitigation.peers=[%s, %s, %s]", bird.peer, goBGP.peer, frr.peer))
	block := func(args string) { site.Run(strings.Fields("attacks block " + args)...) }
	detector := site.Start("detect")
	detector.AwaitMetric(3, "weir_mitigation_session_up")
	block("203.0.113.1 --method blackhole")
	block("2001:db8::1 --method blackhole")
	block("203.0.113.2 --proto udp --src-port 1900,123 --min-size 300")
	block("2001:db8::2 --dst-port 443 --tcp-flags syn,!ack")
	block("203.0.113.3 --proto udp --fragments")
	all("203.0.113.1", "2001:db8::1", "203.0.113.2", "2001:db8::2", "203.0.113.3")
	site.Run("attacks", "unblock", "2001:db8::/64")
	block("203.0.113.3 --proto udp --fragments --for 1s")
	all("203.0.113.1", "203.0.113.2")

	// Nothing is stranded by a kill, and nothing is forgotten after it.
	detector.Kill()
	all()
	detector = site.Start("detect", "--set", "detect.mitigation.graceful_restart=10m")
	all("203.0.113.1", "203.0.113.2")

	// A router that keeps the rules across a restart drops those that have ended meanwhile.
	detector.Kill()
	goBGP.await(t)
	bird.await(t, "203.0.113.1", "203.0.113.2")
	detector = site.Start("detect", "--set", "detect.mitigation.graceful_restart=10m", "--set", "detect.mitigation.never_block=203.0.113.1")
	all("203.0.113.2")
	site.Run("attacks", "unblock", "203.0.113.2")
	all()

	// The automatic mode blocks a flood that two routers report, until it has stopped and the rule's time is up.
	detector.Stop()
	site.Start("collect")
	site.Start("detect", "--set", "detect.mitigation.mode=automatic", "--set", "detect.mitigation.duration=10s", "--set", "detect.quiet_time=5s")
	stops := []func(){site.Export("127.0.0.2", weirtest.Reflected("203.0.113.4", 64)), site.Export("127.0.0.3", weirtest.Reflected("203.0.113.4", 130))}
	all("203.0.113.4")
	for _, stop := range stops {
		stop()
	}
	all()
}
