package reconcile

import (
	"fmt"
	"strings"
	"testing"
)

// side carries 100 million packets of 800 bytes in an hour, of which its flows have a share.
func side(share float64, sampled bool) Side {
	const packets = 1e8
	return Side{
		Seconds: 3600, Octets: packets * 818, Packets: packets, Sampled: sampled,
		Flows: Flows{IPBytes: share * packets * 800, FrameBytes: share * packets * 818, Packets: share * packets, Records: share * 1000},
	}
}

// port is sampled at ingress.
func port(in, out float64) *Port {
	return &Port{Type: 6, Sides: [2]Side{side(in, in > 0), side(out, false)}}
}

func TestJudgeNamesTheCause(t *testing.T) {
	with := func(p *Port, change func(*Port)) *Port {
		change(p)
		return p
	}
	all := func(share float64) []*Port { return []*Port{port(share, share), port(share, share)} }
	small := func(p *Port) { // 46 bytes of IP, counted without Ethernet
		for d := range p.Sides {
			s := &p.Sides[d]
			s.Octets, s.Flows.IPBytes, s.Flows.FrameBytes = 46*s.Packets, 46*s.Packets, 64*s.Packets
		}
	}
	for _, tc := range []struct {
		name     string
		exporter Exporter
		want     string
	}{
		{"within the error", Exporter{Rate: 1000, Ports: all(1.03)}, "agrees agrees agrees agrees"},
		{"coarse sampling", Exporter{Rate: 1 << 20, Ports: []*Port{with(port(1.3, 0.7), func(p *Port) { p.Sides[0].Flows.Records, p.Sides[1].Flows.Records = 9, 9 })}}, "agrees agrees"},
		{"counters at the IP layer", Exporter{Rate: 1000, Ports: []*Port{with(port(1, 1), small)}}, "agrees agrees"},
		{"a rate too low", Exporter{Rate: 1000, Ports: all(1000.0 / 4096)}, strings.Repeat("wrong_rate:4096 ", 4)},
		{"half the rate", Exporter{Rate: 1000, Ports: all(0.503)}, strings.Repeat("wrong_rate:2000 ", 4)},
		{"a rate too high", Exporter{Rate: 1000, Ports: all(10)}, strings.Repeat("wrong_rate:100 ", 4)},
		{"an odd rate", Exporter{Rate: 100, Ports: all(100.0 / 1500)}, strings.Repeat("wrong_rate:1500 ", 4)},
		{"twice the rate, configured", Exporter{Rate: 1000, RateSource: "override", Ports: all(2)}, strings.Repeat("wrong_rate:500 ", 4)},
		{"one port's rate", Exporter{Rate: 1000, Ports: []*Port{port(0.1, 1), port(1, 1)}}, "wrong_rate:10000 agrees agrees agrees"},
		{"no rate", Exporter{Rate: 1, RateSource: "unknown", Ports: all(1.0 / 512)}, strings.Repeat("missing_rate:512 ", 4)},
		{"sampled twice", Exporter{Rate: 1000, RateSource: "options", Ports: all(2)}, strings.Repeat("double_sampling ", 4)},
		{"partly sampled twice", Exporter{Rate: 1000, Ports: []*Port{port(1.6, 1), port(1, 1.6)}}, "double_sampling agrees agrees double_sampling"},
		{"half is lost", Exporter{Rate: 1000, Loss: 0.5, Ports: all(0.5)}, strings.Repeat("export_loss ", 4)},
		{"a little loss and a wrong rate", Exporter{Rate: 1000, Loss: 0.02, Ports: all(0.098)}, strings.Repeat("wrong_rate:10000 ", 4)},
		{"not IP", Exporter{Rate: 1000, Ports: []*Port{port(0.5, 1), port(1, 1)}}, "not_ip agrees agrees agrees"},
		{"not IP on the only port", Exporter{Rate: 1, Ports: []*Port{port(0.7, 0.7)}}, "not_ip not_ip"},
		{"a port without a sampler", Exporter{Rate: 1000, Ports: []*Port{port(1, 0), port(0, 1)}}, "agrees direction_not_sampled port_not_sampled agrees"},
		{"a port that no flow names", Exporter{Rate: 1000, Ports: []*Port{port(1, 1), port(0, 0)}}, "agrees agrees port_not_sampled port_not_sampled"},
		{"a bundle's member, and one port more", Exporter{Rate: 1000, Ports: []*Port{with(port(1, 1), func(p *Port) { p.Type = 161 }), port(0, 0), port(0, 0)}},
			"agrees agrees counted_elsewhere counted_elsewhere port_not_sampled port_not_sampled"},
		{"a bundle of sampled members", Exporter{Rate: 1000, Ports: []*Port{port(1, 1), with(port(0, 0), func(p *Port) { p.Name = "bond0" })}},
			"agrees agrees counted_elsewhere counted_elsewhere"},
		{"a rejected port, and the way to it", Exporter{Rate: 1000, RejectedBytes: 2e8 * 818, Ports: []*Port{port(0.5, 0.5), port(0, 0)}}, strings.Repeat("rejected ", 4)},
		{"a little is rejected, and the rate is wrong", Exporter{Rate: 1000, RejectedBytes: 1e6, Ports: all(0.1)}, strings.Repeat("wrong_rate:10000 ", 4)},
		{"a rejected exporter", Exporter{Heard: true, RejectedBytes: 1, Ports: []*Port{{Sides: [2]Side{{Uncovered: true}, {}}}}}, "rejected unknown"},
		{"a rate limit's error", Exporter{Rate: 1, Threshold: 1e8, Ports: all(0.9)}, "agrees agrees agrees agrees"},
		{"only keepalives", Exporter{Rate: 1, Ports: []*Port{{Sides: [2]Side{{Seconds: 3600, Octets: 5e6, Packets: 5e4}, {}}}}}, "too_little unknown"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.exporter.Judge()
			var got []string
			differs := false
			for _, s := range tc.exporter.sides {
				got, differs = append(got, strings.TrimSuffix(fmt.Sprint(s.Verdict, ":", s.FittingRate), ":0")), differs || s.Verdict.Differs()
			}
			if got := strings.Join(got, " "); got != strings.TrimSpace(tc.want) {
				t.Errorf("got %s\nwant %s", got, tc.want)
			}
			if findings := tc.exporter.Findings(); differs != (len(findings) > 0) {
				t.Errorf("the findings are %v", findings)
			}
		})
	}
}
