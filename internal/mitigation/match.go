package mitigation

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/attack"
)

// The IP protocols that a rule treats specially.
const (
	ICMP   = 1
	TCP    = 6
	UDP    = 17
	ICMPv6 = 58
)

// The TCP flags.
const (
	FIN = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
)

// MaxPorts bounds a list of ports, since routers keep each in scarce memory.
const MaxPorts = 8

var (
	protocolNames = map[uint8]string{ICMP: "icmp", TCP: "tcp", UDP: "udp", 47: "gre", 50: "esp", ICMPv6: "icmpv6"}
	flagNames     = []string{"fin", "syn", "rst", "psh", "ack", "urg"}
)

// Match selects packets, as one FlowSpec route does. A zero field matches all.
type Match struct {
	Destination netip.Prefix `json:"destination,omitzero"`
	Source      netip.Prefix `json:"source,omitzero"`
	Proto       uint8        `json:"proto,omitzero"`
	SrcPorts    []uint16     `json:"src_ports,omitempty"`
	DstPorts    []uint16     `json:"dst_ports,omitempty"`
	FlagsSet    uint8        `json:"flags_set,omitzero" doc:"TCP flags that must all be set."`
	FlagsClear  uint8        `json:"flags_clear,omitzero" doc:"TCP flags of which none may be set."`
	Fragments   bool         `json:"fragments,omitzero" doc:"Only fragments after the first, which have no ports."`
	MinSize     uint16       `json:"min_size,omitzero" doc:"The least IP length."`
}

// laterFragment also takes port 0 on both sides, which is how most exporters show one.
func laterFragment(s *attack.Sample) bool {
	return s.Fragment == "later" || hasPorts(s.Proto) && s.SrcPort == 0 && s.DstPort == 0
}

func hasPorts(proto uint8) bool { return proto == TCP || proto == UDP }

// Has reports whether m selects a sample's packets.
func (m *Match) Has(s *attack.Sample) bool {
	among := func(ports []uint16, port uint16) bool { return len(ports) == 0 || slices.Contains(ports, port) }
	holds := func(p netip.Prefix, addr netip.Addr) bool { return !p.IsValid() || p.Contains(addr) }
	return holds(m.Destination, s.Dst) && holds(m.Source, s.Src) && (m.Proto == 0 || m.Proto == s.Proto) &&
		among(m.SrcPorts, s.SrcPort) && among(m.DstPorts, s.DstPort) && m.hasFlags(s.TCPFlags) &&
		(!m.Fragments || laterFragment(s)) && s.Size >= m.MinSize
}

// Select returns the samples that m selects.
func (m *Match) Select(samples []attack.Sample) []attack.Sample { return where(samples, m.Has) }

func (m *Match) hasFlags(flags uint8) bool {
	return flags&m.FlagsSet == m.FlagsSet && flags&m.FlagsClear == 0
}

// Is6 reports whether m is about IPv6.
func (m *Match) Is6() bool { return m.Destination.Addr().Is6() || m.Source.Addr().Is6() }

// Total reports whether m has nothing but one prefix.
func (m *Match) Total() bool {
	return m.Destination.IsValid() != m.Source.IsValid() && m.Proto == 0 && !m.Fragments && m.MinSize == 0
}

// Check refuses a match that no packet fits, or that routers would not take.
func (m *Match) Check() error {
	ports, flags := len(m.SrcPorts)+len(m.DstPorts) > 0, m.FlagsSet|m.FlagsClear != 0
	switch {
	case m.Source.IsValid() && m.Destination.IsValid() && m.Source.Addr().Is4() != m.Destination.Addr().Is4():
		return errors.New("the source and the destination must both be IPv4, or both IPv6")
	case ports && !hasPorts(m.Proto):
		return errors.New("ports need the protocol tcp or udp")
	case max(len(m.SrcPorts), len(m.DstPorts)) > MaxPorts:
		return fmt.Errorf("a rule takes at most %d source ports and %[1]d destination ports", MaxPorts)
	case flags && m.Proto != TCP:
		return errors.New("TCP flags need the protocol tcp")
	case m.FlagsSet&m.FlagsClear != 0:
		return errors.New("a TCP flag cannot be both set and clear")
	case m.Fragments && (ports || flags):
		return errors.New("fragments after the first have no ports or TCP flags")
	}
	return nil
}

// String describes m, as in "udp from port 123 to 192.0.2.1, 234 bytes or more".
func (m *Match) String() string {
	text := "all"
	if m.Proto != 0 {
		text = protocolNames[m.Proto]
	}
	if text == "" {
		text = fmt.Sprint("protocol ", m.Proto)
	}
	if m.Fragments {
		text += " fragments"
	}
	for i, name := range flagNames {
		if m.FlagsSet&(1<<i) != 0 {
			text += " " + name
		} else if m.FlagsClear&(1<<i) != 0 {
			text += " !" + name
		}
	}
	text += describeEnd("from", m.Source, m.SrcPorts) + describeEnd("to", m.Destination, m.DstPorts)
	if m.MinSize > 0 {
		text += fmt.Sprintf(", %d bytes or more", m.MinSize)
	}
	return text
}

func describeEnd(word string, p netip.Prefix, ports []uint16) (text string) {
	if p.IsValid() {
		text = " " + attack.Target{Prefix: p}.String()
	}
	if len(ports) > 0 {
		text += " port " + join(ports, ",")
	}
	if text == "" {
		return ""
	}
	return " " + word + text
}

func join(numbers []uint16, separator string) string {
	var words []string
	for _, n := range numbers {
		words = append(words, strconv.Itoa(int(n)))
	}
	return strings.Join(words, separator)
}

// Filter selects the same traffic in the console's filter language.
func (m *Match) Filter() string {
	var terms []string
	add := func(applies bool, format string, value any) {
		if applies {
			terms = append(terms, fmt.Sprintf(format, value))
		}
	}
	add(m.Destination.IsValid(), "dst_addr in %v", m.Destination)
	add(m.Source.IsValid(), "src_addr in %v", m.Source)
	add(m.Proto != 0, "proto = %d", m.Proto)
	add(len(m.SrcPorts) > 0, "src_port in (%s)", join(m.SrcPorts, ", "))
	add(len(m.DstPorts) > 0, "dst_port in (%s)", join(m.DstPorts, ", "))
	var flags []uint16
	for value := range uint16(256) {
		if m.hasFlags(uint8(value)) {
			flags = append(flags, value)
		}
	}
	add(len(flags) < 256, "tcp_flags in (%s)", join(flags, ", "))
	add(m.Fragments, "(fragment = later or %s)", "proto in (6, 17) and src_port = 0 and dst_port = 0")
	add(m.MinSize > 0, "packet_size >= %d", m.MinSize)
	return strings.Join(terms, " and ")
}

// ParseFlags reads TCP flags such as "syn,!ack".
func ParseFlags(text string) (set, unset uint8, err error) {
	for _, word := range strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " "))) {
		name, negated := strings.CutPrefix(word, "!")
		switch i := slices.Index(flagNames, name); {
		case i < 0:
			return 0, 0, fmt.Errorf("%.40q is not one of %s, with or without ! before it", word, strings.Join(flagNames, ", "))
		case negated:
			unset |= 1 << i
		default:
			set |= 1 << i
		}
	}
	return set, unset, nil
}

// ParseProto reads a protocol's name or number. Empty text is any.
func ParseProto(text string) (uint8, error) {
	for number, name := range protocolNames {
		if strings.EqualFold(text, name) {
			return number, nil
		}
	}
	n, err := strconv.ParseUint(text, 10, 8)
	if text != "" && (err != nil || n == 0) {
		return 0, fmt.Errorf("%.40q is not tcp, udp, icmp, icmpv6, gre, esp or a number from 1 to 255", text)
	}
	return uint8(n), nil
}

// ParsePorts reads ports that commas or spaces separate.
func ParsePorts(text string) (ports []uint16, err error) {
	for _, word := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		n, err := strconv.ParseUint(word, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a port from 0 to 65535", word)
		}
		ports = append(ports, uint16(n))
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}
