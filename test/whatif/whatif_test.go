//go:build suite && linux

// Package whatif holds `weir whatif` against a real router. FRR chooses among three
// upstreams, the kernel forwards real packets by its choice, and the upstreams count
// what arrives. It needs root.
package whatif

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const (
	prefixes    = 240
	packets     = 30_000
	trafficPort = 9000
	bmpPort     = 10179
	unreachable = 0 // in place of a link
)

// The second and third upstream are one provider, so that the MED counts between them.
var upstreamAS = [...]int{1: 64501, 2: 64502, 3: 64502}

func address(link, host int) string { return fmt.Sprintf("192.0.2.%d", link*4+host) }

// upstreamConfig announces most prefixes, each with a random length, origin and MED, and some covering ones.
func upstreamConfig(link int, rng *rand.Rand) string {
	var maps, networks strings.Builder
	for kind := range 12 {
		fmt.Fprintf(&maps, "route-map m%d permit 1\n set as-path prepend%s\n set metric %d\n set origin %s\n",
			kind, strings.Repeat(" 64510", 1+kind%3), kind/3%2, []string{"igp", "incomplete"}[kind/6])
	}
	for i := range prefixes {
		if rng.IntN(10) < 7 {
			fmt.Fprintf(&networks, "  network 198.18.%d.0/24 route-map m%d\n", i, rng.IntN(12))
		}
	}
	return fmt.Sprintf(`%srouter bgp %d
 bgp router-id %s
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor %s remote-as 64496
 neighbor %[4]s timers connect 1
 address-family ipv4 unicast
  network 198.18.%d.0/18
%s`, &maps, upstreamAS[link], address(link, 2), address(link, 1), 64*(link-1), &networks)
}

// routerConfig rejects some of the second upstream's routes, and shares traffic among equal paths.
func routerConfig() string {
	config := "ip prefix-list some deny 198.18.0.0/19 le 24\nip prefix-list some permit any\nip prefix-list none deny any\n" +
		"router bgp 64496\n bgp router-id 10.255.0.1\n no bgp ebgp-requires-policy\n bgp bestpath as-path multipath-relax\n bgp deterministic-med\n"
	for link := 1; link <= 3; link++ {
		config += fmt.Sprintf(" neighbor %s remote-as %d\n neighbor %[1]s timers connect 1\n neighbor %[1]s prefix-list none out\n", address(link, 2), upstreamAS[link])
	}
	return config + fmt.Sprintf(` address-family ipv4 unicast
  neighbor %s soft-reconfiguration inbound
  neighbor %[1]s prefix-list some in
 exit-address-family
 bmp targets weir
  bmp connect 127.0.0.1 port %d min-retry 500 max-retry 500
  bmp monitor ipv4 unicast pre-policy
  bmp monitor ipv4 unicast post-policy
`, address(2, 2), bmpPort)
}

type lab struct {
	router    *node
	sender    *net.UDPConn
	receivers map[int]*net.UDPConn // by link
	announced map[int]int          // prefixes, by link
	rejected  int
}

func newLab(t *testing.T) *lab {
	l := &lab{router: newNode(t), receivers: map[int]*net.UDPConn{}, announced: map[int]int{}}
	l.router.run("ip", "address", "add", "10.255.0.1/32", "dev", "lo")
	l.router.inside(func() (err error) {
		l.sender, err = net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(10, 255, 0, 1)})
		return err
	})
	t.Cleanup(func() { l.sender.Close() })
	rng := rand.New(rand.NewPCG(1, 0))
	for link := 1; link <= 3; link++ {
		up, name := newNode(t), fmt.Sprint("transit", link)
		l.router.run("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", fmt.Sprint(up.pid))
		l.router.run("sh", "-ec", fmt.Sprintf("ip address add %s/30 dev %s; ip link set %[2]s up", address(link, 1), name))
		up.run("sh", "-ec", fmt.Sprintf("ip address add %s/30 dev eth0; ip link set eth0 up; ip route add default via %s; ip route add local 198.18.0.0/16 dev lo",
			address(link, 2), address(link, 1)))
		up.inside(func() error {
			conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: trafficPort})
			if err != nil {
				return err
			}
			l.receivers[link] = conn
			t.Cleanup(func() { conn.Close() })
			raw, _ := conn.SyscallConn() // it is open
			return errors.Join(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 128<<20) }), err)
		})
		config := upstreamConfig(link, rng)
		l.announced[link] = strings.Count(config, "  network ")
		if link == 2 {
			l.rejected = len(regexp.MustCompile(`network 198\.18\.([12]?\d|3[01])\.0/24`).FindAllString(config, -1))
		}
		up.daemon("bgpd", config, "--no_zebra")
	}
	l.router.daemon("zebra", "")
	l.router.daemon("bgpd", routerConfig(), "-M", "bmp")
	return l
}

// settle waits until each upstream has sent all its routes, or none if it is shut, and the kernel's routes stand still.
func (l *lab) settle(shut int) {
	var last string
	weirtest.Eventually(l.router.T, func() error {
		for link, count := range l.announced {
			out, _ := l.router.command("vtysh", "--vty_socket", l.router.dir, "-d", "bgpd", "-c", "show bgp ipv4 unicast summary json").Output() // it shows below
			var summary struct {
				Peers map[string]struct{ PfxRcd int }
			}
			if err := json.Unmarshal(out, &summary); err != nil {
				return err
			}
			if got := summary.Peers[address(link, 2)].PfxRcd; link != shut && got < count*3/4 || link == shut && got > 0 {
				return fmt.Errorf("upstream %d has sent %d of %d routes", link, got, count)
			}
		}
		time.Sleep(time.Second)
		before := last
		if last = l.router.run("ip", "route"); last != before || shut != 0 && strings.Contains(last, "via "+address(shut, 2)+" ") {
			return errors.New("the kernel's routes are still changing")
		}
		return nil
	})
}

// send sends the same packets each time. It returns the destinations that arrived by each link, and those that had no route.
func (l *lab) send() map[int][]netip.Addr {
	rng, arrived := rand.New(rand.NewPCG(2, 0)), map[int][]netip.Addr{}
	for range packets {
		to := netip.AddrFrom4([4]byte{198, 18, byte(prefixes * math.Pow(rng.Float64(), 1.3)), byte(1 + rng.IntN(254))})
		if _, err := l.sender.WriteToUDPAddrPort(to.AsSlice(), netip.AddrPortFrom(to, trafficPort)); errors.Is(err, unix.ENETUNREACH) {
			arrived[unreachable] = append(arrived[unreachable], to)
		} else {
			must(l.router.T, err)
		}
	}
	count := len(arrived[unreachable])
	weirtest.Eventually(l.router.T, func() error {
		for link, conn := range l.receivers {
			for {
				var payload [4]byte
				must(l.router.T, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
				if _, err := conn.Read(payload[:]); errors.Is(err, os.ErrDeadlineExceeded) {
					break
				}
				arrived[link], count = append(arrived[link], netip.AddrFrom4(payload)), count+1
			}
		}
		if count != packets {
			return fmt.Errorf("%d of %d packets have arrived", count, packets)
		}
		return nil
	})
	return arrived
}

// export reports the packets that the upstreams received, each as a flow of 1,000 bytes.
func export(t *testing.T, site *weirtest.Site, arrived map[int][]netip.Addr) (forwarded int) {
	conn, encoder := weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX)
	for link := 1; link <= 3; link++ {
		counts := map[netip.Addr]uint64{}
		for _, to := range arrived[link] {
			counts[netip.PrefixFrom(to, 28).Masked().Addr()]++
		}
		var flows []schemas.Flow
		for to, n := range counts {
			flows = append(flows, schemas.Flow{
				SrcAddr: netip.MustParseAddr("10.255.0.1"), DstAddr: to, NextHop: netip.MustParseAddr(address(link, 2)),
				InIf: 9, OutIf: uint32(link), Proto: 17, Packets: n, Bytes: 1000 * n, FlowStart: schemas.At(time.Now()), FlowEnd: schemas.At(time.Now()),
			})
		}
		weirtest.Send(t, conn, encoder.Encode(time.Now(), flows)...)
		forwarded += len(arrived[link])
		site.Await("SELECT sum(packets) FROM flows", fmt.Sprint(forwarded))
	}
	site.AwaitRollups()
	return forwarded
}

// predict returns the packets that Weir expects on each link.
func predict(t *testing.T, site *weirtest.Site, down string, forwarded int) map[int]float64 {
	rates, total := map[int]float64{}, 0.0
	for line := range strings.Lines(site.Run("whatif", "--down", down, "--format", "json")) {
		var row struct {
			OutIf   int     `json:"out_if"`
			Before  float64 `json:"before_bps"`
			After   float64 `json:"after_bps"`
			Outcome string
		}
		must(t, json.Unmarshal([]byte(line), &row))
		if row.OutIf == 0 && row.Outcome != "unreachable" {
			t.Errorf("%s: %s", down, line)
		}
		rates[row.OutIf], total = row.After, total+row.Before
	}
	for link := range rates {
		rates[link] *= float64(forwarded) / total
	}
	return rates
}

func TestPredictionMatchesFRR(t *testing.T) {
	site, l := weirtest.NewSite(t), newLab(t)
	site.Start("up")
	l.settle(0)
	l.router.forward(bmpPort, site.BMP) // FRR 8.4 reports a rejected route only in a session's first table
	offered := l.announced[1] + l.announced[2] + l.announced[3]
	site.Await("SELECT uniqExact(peer_addr, prefix) FROM routes WHERE action = 'announce'", fmt.Sprint(offered))
	site.Await("SELECT uniqExact(peer_addr, prefix) FROM routes WHERE action = 'announce' AND rib = 'adj-in-post'", fmt.Sprint(offered-l.rejected))
	before := l.send()
	forwarded := export(t, site, before)

	// Each link is named in another way. All are predicted before any session is shut.
	predicted := map[int]map[int]float64{}
	for link, down := range map[int]string{1: "dst_peer_as = 64501", 2: "out_if = 2", 3: "next_hop = " + address(3, 2)} {
		predicted[link] = predict(t, site, down, forwarded)
	}
	for shut := 1; shut <= 3; shut++ {
		l.router.configure("router bgp 64496", "neighbor "+address(shut, 2)+" shutdown")
		l.settle(shut)
		after := l.send()
		for link := range 4 {
			got, want := predicted[shut][link], float64(len(after[link]))
			if link == unreachable {
				want -= float64(len(before[unreachable]))
			}
			t.Logf("upstream %d shut, link %d: %d packets before, %.0f predicted, %.0f forwarded", shut, link, len(before[link]), got, want)
			if math.Abs(got-want) > 0.02*want+0.5 {
				t.Errorf("upstream %d shut: link %d is predicted to carry %.0f packets, and carries %.0f", shut, link, got, want)
			}
		}
		l.router.configure("router bgp 64496", "no neighbor "+address(shut, 2)+" shutdown")
	}
}
