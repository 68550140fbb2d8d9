package detection

import (
	"math"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

// class is a kind of traffic. Each flow is in one.
type class uint8

const (
	syn class = iota
	tcpFlags
	amplification
	fragments
	icmp
	gre
	udp
	tcp  // packets of connections
	quic // from port 443
	other
	total // all of the above together
)

var unlimited = rates{math.Inf(1), math.Inf(1)}

// classes has each class's defaults.
var classes = [total + 1]struct {
	name         string
	kind         attack.Kind
	host, prefix rates
	// A target's first traffic is taken as normal, unless it is more than
	// startFactor times the default and also more than startShare of the target's packets.
	startFactor, startShare float64
}{
	syn:           {"syn", attack.KindSYN, rates{20e3, 1e9}, rates{50e3, 2.5e9}, 0, 0.1},
	tcpFlags:      {"tcp_flags", attack.KindTCPFlags, rates{20e3, 1e9}, rates{50e3, 2.5e9}, 0, 0.2},
	amplification: {"amplification", attack.KindAmplification, rates{20e3, 200e6}, rates{50e3, 500e6}, 0, 0.1},
	fragments:     {"fragments", attack.KindFragments, rates{20e3, 200e6}, rates{50e3, 500e6}, 0, 0.1},
	icmp:          {"icmp", attack.KindICMP, rates{100e3, 200e6}, rates{250e3, 500e6}, 0, 0.1},
	gre:           {"gre", attack.KindGRE, rates{100e3, 1e9}, rates{250e3, 2.5e9}, 4, 0.5},
	udp:           {"udp", attack.KindUDP, rates{100e3, 1e9}, rates{250e3, 2.5e9}, 4, 0.5},
	tcp:           {"tcp", attack.KindTCP, unlimited, unlimited, 0, 1},
	quic:          {"quic", attack.KindUDP, unlimited, unlimited, 0, 1},
	other:         {"other", attack.KindOther, unlimited, unlimited, 0, 1},
	total:         {"total", attack.KindOther, rates{250e3, 3e9}, rates{1e6, 10e9}, 0, 1},
}

func classNamed(name string) (class, bool) {
	for c := range total + 1 {
		if classes[c].name == name {
			return c, true
		}
	}
	return 0, false
}

// classSet has a bit for each class below total.
type classSet uint16

func (s classSet) has(c class) bool { return s&(1<<c) != 0 }

const (
	protoICMP   = 1
	protoTCP    = 6
	protoUDP    = 17
	protoGRE    = 47
	protoICMPv6 = 58

	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10
	flagAll = 0x3f
)

// classify takes portless for an exporter whose records have no ports. From any
// other, UDP with no ports is a later fragment.
func classify(f *schemas.Flow, portless bool) class {
	switch {
	case f.Proto == protoUDP && reflector(f.SrcPort, f.PacketSize) != "":
		return amplification
	case f.Fragment != 0, f.Proto == protoUDP && f.SrcPort == 0 && f.DstPort == 0 && !portless:
		return fragments
	}
	switch f.Proto {
	case protoTCP:
		return classifyTCP(f)
	case protoUDP:
		if f.SrcPort == 443 {
			return quic
		}
		return udp
	case protoICMP, protoICMPv6:
		return icmp
	case protoGRE:
		return gre
	}
	return other
}

// classifyTCP allows for a record's flags being those of all its packets: the
// acknowledgements of a long download end with a FIN too.
func classifyTCP(f *schemas.Flow) class {
	switch flags, bare := f.TCPFlags&flagAll, f.PacketSize <= 80; {
	case flags == 0 && f.Type != schemas.SFlow5: // the exporter does not report flags
		return tcp
	case flags == flagSYN && f.Packets > 3 && f.PacketSize > 400: // data, from an exporter that gives the first packet's flags
		return tcp
	case flags&(flagSYN|flagACK|flagFIN) == flagSYN:
		return syn
	case flags&flagACK == 0, flags == flagAll,
		bare && flags == flagSYN|flagACK,
		bare && flags&(flagFIN|flagRST) != 0 && f.Packets <= 3:
		return tcpFlags
	}
	return tcp
}

// reflector names the service that amplifies from a UDP source port, or nothing.
// The ordinary answers of DNS and NTP are too small to count.
func reflector(port, size uint16) string {
	switch port {
	case 17:
		return "qotd"
	case 19:
		return "chargen"
	case 53:
		if size >= 400 {
			return "dns"
		}
	case 111:
		return "portmap"
	case 123:
		if size >= 200 {
			return "ntp"
		}
	case 137:
		return "netbios"
	case 161:
		return "snmp"
	case 389:
		return "cldap"
	case 427:
		return "slp"
	case 520:
		return "rip"
	case 1434:
		return "mssql"
	case 1900:
		return "ssdp"
	case 3283:
		return "ard"
	case 3702:
		return "ws-discovery"
	case 5353:
		return "mdns"
	case 5683:
		return "coap"
	case 11211:
		return "memcached"
	}
	return ""
}
