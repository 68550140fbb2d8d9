package reconcile

import (
	"cmp"
	"regexp"
	"slices"
)

// logicalName matches subinterfaces, bundles and VLAN interfaces, for ports whose type is unknown or, as on Linux, misleading.
var logicalName = regexp.MustCompile(`(?i)\.\d+$|^(ae|be|bundle-\w+?|po|port-?channel|bond|team|lag|eth-trunk|vlan|vlanif|irb|bvi|br|lo|loopback)[-_ ]?\d*$`)

func (p *Port) logical() bool {
	const ethernet, gigabitEthernet = 6, 117
	return p.Type != 0 && p.Type != ethernet && p.Type != gigabitEthernet || logicalName.MatchString(p.Name)
}

func (p *Port) named() bool { return p.Sides[0].Flows.Packets+p.Sides[1].Flows.Packets > 0 }

// findCountedElsewhere excuses ports that no flow names, because a packet is counted by every
// interface of a stack and its flow names one. A physical port's traffic must fit within
// that of the named logical ones, and uses it up. A logical one's must fit within all that is named.
func (e *Exporter) findCountedElsewhere() {
	for d := range Directions {
		var all, logical float64
		var unnamed []*Port
		for _, p := range e.Ports {
			s := &p.Sides[d]
			if !p.named() {
				unnamed = append(unnamed, p)
				continue
			}
			carried := s.Octets
			if s.Seconds == 0 { // it has no counters
				carried = s.Flows.FrameBytes
			}
			// The margin is for tags, and for the headers that a logical interface does not count.
			if all += 1.15 * carried; p.logical() {
				logical += 1.15 * carried
			}
		}
		slices.SortStableFunc(unnamed, func(a, b *Port) int { return cmp.Compare(b.Sides[d].Octets, a.Sides[d].Octets) })
		for _, p := range unnamed {
			const loopback = 24
			switch s := &p.Sides[d]; {
			case s.Verdict != "":
			case p.Type == loopback || p.logical() && s.Octets <= all:
				s.Verdict = Elsewhere
			case !p.logical() && s.Octets <= logical:
				s.Verdict, logical = Elsewhere, logical-s.Octets
			}
		}
	}
}
