// Package detect measures the detector: beside Debian's fastnetmon on the same
// datagrams, on a day of the demo's traffic, and its cost. It needs Linux.
package detect

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

const (
	threshold = 20_000 // packets a second: fastnetmon's default
	tick      = 100 * time.Millisecond
	rounds    = 5 // of each strength, spread over a second, since fastnetmon judges once in each
	length    = 20 * time.Second
)

// startFastNetMon runs it with Debian's settings, but on loopback, with no report to
// its vendor, and with a ban that only writes a line. It returns that file.
func startFastNetMon(b *testing.B, address string, networks []string) (bans string) {
	settings, err := os.ReadFile("/etc/fastnetmon.conf")
	isp.Must(b, err)
	dir := b.TempDir()
	file := func(name, text string) string {
		isp.Must(b, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700)) //nolint:gosec // one is a script
		return filepath.Join(dir, name)
	}
	host, port, _ := net.SplitHostPort(address)
	bans = file("bans", "")
	for key, value := range map[string]string{
		"disable_usage_report": "on", "enable_api": "off", "prometheus": "off", "monitor_local_ip_addresses": "off",
		"netflow": "on", "netflow_host": host, "netflow_port": port,
		"networks_list_path": file("networks", strings.Join(networks, "\n")+"\n"), "white_list_path": file("whitelist", ""),
		"notify_script_path": file("notify", "#!/bin/sh\necho \"target=$1 \" >>"+bans+"\ncat >/dev/null\n"),
		"pid_path":           file("pid", ""), "cli_stats_file_path": file("stats", ""), "cli_stats_ipv6_file_path": file("stats6", ""),
	} {
		line := regexp.MustCompile(`(?m)^` + key + ` *=.*$`)
		if !line.Match(settings) {
			b.Fatalf("/etc/fastnetmon.conf lacks %s", key)
		}
		settings = line.ReplaceAllLiteral(settings, []byte(key+" = "+value))
	}
	weirtest.Launch(b, exec.CommandContext(b.Context(), "/usr/sbin/fastnetmon",
		"--configuration_file", file("conf", string(settings)), "--log_file", file("log", ""), "--disable_pid_logic"))
	return bans
}

// trial is some traffic, and how long each detector took to see it.
type trial struct {
	target  string // as Weir names it; fastnetmon names hosts
	from    time.Duration
	flows   func(router int, now time.Time) []schemas.Flow
	began   time.Time
	weir    time.Duration // 0 until it is seen
	another time.Duration
}

func udp(dst netip.Addr, router int, pps float64, now time.Time, lasted time.Duration) schemas.Flow {
	packets := uint64(pps * lasted.Seconds())
	return schemas.Flow{
		SrcAddr: netip.AddrFrom4([4]byte{64, byte(router), byte(now.Second()), byte(now.Nanosecond() / 1e7)}), DstAddr: dst,
		Proto: 17, SrcPort: 40000, DstPort: 9000, InIf: 1, OutIf: 2, SamplingRate: 1, Packets: packets, Bytes: 200 * packets,
		FlowStart: schemas.At(now.Add(-lasted)), FlowEnd: schemas.At(now),
	}
}

// flowsAt returns what a router exports of the trials that have begun.
func flowsAt(trials []*trial, router int, elapsed time.Duration, now time.Time) (flows []schemas.Flow) {
	for _, t := range trials {
		if elapsed == t.from {
			t.began = now
		}
		if elapsed >= t.from {
			flows = append(flows, t.flows(router, now)...)
		}
	}
	return flows
}

// noteAlarms times the trials that first appear in Weir's log, or in fastnetmon's bans.
func noteAlarms(trials []*trial, log, banned string) {
	for _, t := range trials {
		if t.weir == 0 && strings.Contains(log, "target="+t.target+" ") {
			t.weir = time.Since(t.began)
		}
		if block := t.target[:strings.LastIndex(t.target, ".")+1]; t.another == 0 && strings.Contains(banned, "target="+block) {
			t.another = time.Since(t.began)
		}
	}
}

func BenchmarkBesideFastNetMon(b *testing.B) {
	var networks []string
	var trials []*trial
	// Each trial has a /24 of its own, and floods so many of its hosts through so many routers.
	add := func(from time.Duration, hosts, routers int, pps float64) *trial {
		block := [4]byte{10, byte(2 * len(trials)), 0, 0}
		networks = append(networks, netip.PrefixFrom(netip.AddrFrom4(block), 24).String())
		t := &trial{target: fmt.Sprintf("10.%d.0.1", block[1]), from: from, flows: func(router int, now time.Time) (flows []schemas.Flow) {
			for host := 1; host <= hosts && router < routers; host++ {
				block[3] = byte(host)
				flows = append(flows, udp(netip.AddrFrom4(block), router, pps/float64(hosts*routers), now, tick))
			}
			return flows
		}}
		if hosts > 1 {
			t.target = networks[len(networks)-1]
		}
		trials = append(trials, t)
		return t
	}
	warmUp := add(0, 1, 1, 10*threshold)
	strengths := map[float64][]*trial{}
	for _, times := range []float64{10, 2, 1.25} {
		for round := range time.Duration(rounds) {
			strengths[times] = append(strengths[times], add(round*time.Second/rounds, 1, 1, times*threshold))
		}
	}
	carpet, split, download := add(0, 254, 1, 1.27e6), add(0, 1, 3, 2*threshold), add(0, 1, 1, 0)
	download.flows = func(router int, now time.Time) []schemas.Flow {
		if router > 0 || now != download.began {
			return nil
		}
		f := udp(netip.MustParseAddr(download.target), 0, 100e6/8/1500, now, time.Minute)
		f.Proto, f.SrcPort, f.TCPFlags, f.Bytes = 6, 443, 0x1b, 1500*f.Packets
		return []schemas.Flow{f}
	}

	site := weirtest.NewSite(b, "detect.networks="+strings.Join(networks, ","), fmt.Sprint("detect.host.pps=", threshold),
		"kafka.partitions=4", "worker.output_only=true", "worker.output_topic=enriched")
	weir := site.Start("up", "--stages", "collect,registry,enrich,detect")
	site.Start("enrich")
	address := weirtest.FreeAddress(b)
	bans := startFastNetMon(b, address, networks)
	var conns [3][]net.Conn
	var encoders [3]*flowgen.Encoder
	for r := range conns {
		from := fmt.Sprint("127.0.0.", 2+r)
		conns[r], encoders[r] = []net.Conn{weirtest.Dial(b, "udp", from, address), weirtest.Dial(b, "udp", from, site.Flows)}, flowgen.NewEncoder(schemas.NetFlow9)
	}
	play := func(trials []*trial, length time.Duration) {
		start := time.Now()
		for elapsed := time.Duration(0); elapsed < length; elapsed += tick / 5 {
			time.Sleep(time.Until(start.Add(elapsed)))
			for r := 0; r < len(conns) && elapsed%tick == 0; r++ {
				now := start.Add(elapsed)
				flows := flowsAt(trials, r, elapsed, now)
				for _, d := range append(encoders[r].Templates(now), encoders[r].Encode(now, flows)...) {
					for _, conn := range conns[r] {
						_, _ = conn.Write(d) // refused only until it listens, which the warm-up waits for
					}
				}
			}
			banned, err := os.ReadFile(bans)
			isp.Must(b, err)
			noteAlarms(trials, weir.Log(), string(banned))
		}
	}
	weirtest.Eventually(b, func() error {
		if play(trials[:1], time.Second); warmUp.weir == 0 || warmUp.another == 0 {
			return errors.New("they have not both seen a first flood")
		}
		return nil
	})
	play(trials[1:], length)

	for _, times := range []float64{10, 2, 1.25} {
		ours, theirs := median(b, strengths[times], func(t *trial) time.Duration { return t.weir }), median(b, strengths[times], func(t *trial) time.Duration { return t.another })
		goal := map[float64]float64{10: 1, 2: 0.5, 1.25: 0.5}[times]
		result.AtMost(b, fmt.Sprintf("time to see %v times the threshold, to fastnetmon", times), ours/theirs, goal, "%.2f and %.2f s", ours, theirs)
	}
	for name, t := range map[string]*trial{"carpet bombing": carpet, "a flood over three routers and two workers": split} {
		ours := median(b, []*trial{t}, func(t *trial) time.Duration { return t.weir })
		result.AtMost(b, "seconds to see "+name, ours, 5, "fastnetmon: %s", outcome(t.another))
	}
	// One alarm for each trial but the download is right.
	wrong := float64(strings.Count(weir.Log(), "an attack has started") - (len(trials) - 1))
	result.AtMost(b, "false alarms, as for a long download", wrong, 0, "on the download, Weir: %s; fastnetmon: %s", outcome(download.weir), outcome(download.another))
}

func outcome(took time.Duration) string {
	if took == 0 {
		return "no alarm"
	}
	return fmt.Sprintf("an alarm after %.2f s", took.Seconds())
}

func median(b *testing.B, trials []*trial, took func(*trial) time.Duration) float64 {
	var all []float64
	for _, t := range trials {
		if all = append(all, took(t).Seconds()); took(t) == 0 {
			b.Fatalf("the flood on %s went unseen: Weir had %s, and fastnetmon %s", t.target, outcome(t.weir), outcome(t.another))
		}
	}
	return result.Median(all)
}
