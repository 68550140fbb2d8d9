package mitigation

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/weirflow/weir/internal/attack"
)

type part struct {
	share float64
	shape func(*attack.Sample)
}

// flood draws 200 samples. What a part does not set is random.
func flood(target string, parts ...part) (samples []attack.Sample) {
	rng, dst := rand.New(rand.NewPCG(1, 2)), netip.MustParseAddr(target)
	for _, p := range parts {
		for range int(200 * p.share) {
			raw := make([]byte, dst.BitLen()/8)
			for i := range raw {
				raw[i] = byte(rng.Uint32())
			}
			src, _ := netip.AddrFromSlice(raw)
			s := attack.Sample{Src: src, Dst: dst, Proto: uint8(60 + rng.IntN(100)), SrcPort: uint16(rng.Uint32()), DstPort: uint16(rng.Uint32()), Size: 60, Share: 0.005}
			p.shape(&s)
			samples = append(samples, s)
		}
	}
	return samples
}

func TestChooseFindsTheNarrowestRule(t *testing.T) {
	udp := func(port, size uint16) func(*attack.Sample) {
		return func(s *attack.Sample) { s.Proto, s.SrcPort, s.Size = UDP, port, size }
	}
	tcp := func(flags uint8) func(*attack.Sample) {
		return func(s *attack.Sample) { s.Proto, s.DstPort, s.TCPFlags = TCP, 443, flags }
	}
	from := func(addr string) func(*attack.Sample) {
		return func(s *attack.Sample) { s.Proto, s.Src = UDP, netip.MustParseAddr(addr) }
	}
	fragments := func(s *attack.Sample) { s.Proto, s.SrcPort, s.DstPort, s.Size = UDP, 0, 0, 1200 }
	const v4, v6 = "192.0.2.7", "2001:db8::7"
	for _, tc := range []struct {
		name, target string
		knownBits    int
		parts        []part
		want         string
	}{
		{"NTP beside the target's own traffic", v4, 32, []part{{0.95, udp(123, 468)}, {0.05, tcp(ACK)}}, "udp from port 123 to 192.0.2.7, 234 bytes or more"},
		{"two reflectors", v6, 128, []part{{0.6, udp(123, 468)}, {0.4, udp(1900, 320)}}, "udp from port 123,1900 to 2001:db8::7, 160 bytes or more"},
		{"DNS and its fragments", v4, 32, []part{{0.4, udp(53, 1500)}, {0.6, fragments}}, "udp fragments to 192.0.2.7; udp from port 53 to 192.0.2.7, 750 bytes or more"},
		{"SYN", v4, 32, []part{{1, tcp(SYN)}}, "tcp !fin syn !rst !ack to 192.0.2.7 port 443"},
		{"whole connections have no one packet's flags", v4, 32, []part{{1, tcp(SYN | ACK | FIN)}}, "tcp to 192.0.2.7 port 443"},
		{"random ports", v4, 32, []part{{1, func(s *attack.Sample) { s.Proto = UDP }}}, "udp to 192.0.2.7"},
		{"one source", v4, 32, []part{{1, from("198.51.100.9")}}, "udp from 198.51.100.9 to 192.0.2.7"},
		{"one source, truncated", v4, 24, []part{{1, from("198.51.100.0")}}, "udp from 198.51.100.0/24 to 192.0.2.7"},
		{"no pattern", v4, 32, []part{{1, func(*attack.Sample) {}}}, "all to 192.0.2.7"},
	} {
		samples := flood(tc.target, tc.parts...)
		r := Rule{Target: attack.Target{Prefix: netip.PrefixFrom(samples[0].Dst, samples[0].Dst.BitLen())}}
		if r.SetMatches(Choose(*r.Base(), samples, tc.knownBits)); r.Text != tc.want {
			t.Errorf("%s: chose %q, want %q", tc.name, r.Text, tc.want)
		}
		if share, _ := Cover(r.Matches, samples); share < 0.94 {
			t.Errorf("%s: it covers only %v", tc.name, share)
		}
	}
}

func FuzzParseMatch(f *testing.F) {
	f.Add("tcp", "80, 443", "syn,!ack")
	f.Fuzz(func(t *testing.T, proto, ports, flags string) {
		m := Match{Destination: netip.MustParsePrefix("192.0.2.0/24")}
		m.Proto, _ = ParseProto(proto)
		m.DstPorts, _ = ParsePorts(ports)
		m.FlagsSet, m.FlagsClear, _ = ParseFlags(flags)
		s := attack.Sample{Dst: m.Destination.Addr(), Proto: m.Proto, TCPFlags: m.FlagsSet, DstPort: append(m.DstPorts, 1)[0]}
		if m.Check() == nil && !m.Has(&s) {
			t.Errorf("%v passes its check, but does not match %+v", &m, s)
		}
	})
}
