package flowfile

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

// member is a key of nfdump's JSON, and the IPFIX element that it came from.
type member struct {
	key             string
	element, length uint16
	parse           func(into, text []byte) error
}

// The members that code refers to. The counters come first.
const (
	inBytes = iota
	inPackets
	outBytes
	outPackets
	inInterface
	direction
	srcAddr6
)

// members has at most 64 entries.
var members = [...]member{
	inBytes: {"in_bytes", 1, 8, number}, inPackets: {"in_packets", 2, 8, number},
	outBytes: {"out_bytes", 23, 8, number}, outPackets: {"out_packets", 24, 8, number},
	inInterface: {"input_snmp", 10, 4, number}, direction: {"direction", 61, 1, number},
	srcAddr6: {"src6_addr", 27, 16, address}, {"dst6_addr", 28, 16, address},
	{"src4_addr", 8, 4, address}, {"dst4_addr", 12, 4, address},
	{"output_snmp", 14, 4, number}, {"fwd_status", 89, 1, number},
	{"proto", 4, 1, number}, {"src_port", 7, 2, number}, {"dst_port", 11, 2, number},
	{"tcp_flags", 6, 2, tcpFlags}, {"icmp_type", 176, 1, number}, {"icmp_code", 177, 1, number},
	{"src_tos", 5, 1, number}, {"ip_ttl", 192, 1, number},
	{"src_mask", 9, 1, number}, {"dst_mask", 13, 1, number},
	{"src_as", 16, 4, number}, {"dst_as", 17, 4, number}, {"next_as", 128, 4, number},
	{"bgp4_next_hop", 18, 4, address}, {"bgp6_next_hop", 63, 16, address},
	{"ip4_next_hop", 15, 4, address}, {"ip6_next_hop", 62, 16, address},
	{"src_vlan", 58, 2, number}, {"dst_vlan", 59, 2, number},
	{"in_src_mac", 56, 6, mac}, {"in_dst_mac", 80, 6, mac}, {"out_src_mac", 81, 6, mac}, {"out_dst_mac", 57, 6, mac},
	{"ingress_vrf", 234, 4, number}, {"egress_vrf", 235, 4, number},
	{"src4_xlt_ip", 225, 4, address}, {"dst4_xlt_ip", 226, 4, address},
	{"src6_xlt_ip", 281, 16, address}, {"dst6_xlt_ip", 282, 16, address},
	{"src_xlt_port", 227, 2, number}, {"dst_xlt_port", 228, 2, number},
	{"event_id", 233, 1, number}, {"nat_event_id", 230, 1, number},
	{"pblock_start", 361, 2, number}, {"pblock_end", 362, 2, number}, {"pblock_step", 363, 2, number}, {"pblock_size", 364, 2, number},
	{"mpls_1", 70, 3, label}, {"mpls_2", 71, 3, label}, {"mpls_3", 72, 3, label}, {"mpls_4", 73, 3, label}, {"mpls_5", 74, 3, label},
	{"mpls_6", 75, 3, label}, {"mpls_7", 76, 3, label}, {"mpls_8", 77, 3, label}, {"mpls_9", 78, 3, label}, {"mpls_10", 79, 3, label},
}

var memberIndex = func() map[string]int {
	index := map[string]int{}
	for i, m := range members {
		index[m.key] = i
	}
	return index
}()

func put(into []byte, v uint64) {
	for i := len(into) - 1; i >= 0; i, v = i-1, v>>8 {
		into[i] = byte(v)
	}
}

func number(into, text []byte) error {
	v, err := strconv.ParseUint(string(text), 10, 8*len(into))
	if err != nil {
		return fmt.Errorf("is not a whole number of up to %d bits", 8*len(into))
	}
	put(into, v)
	return nil
}

func parseAddr(text []byte) (netip.Addr, error) {
	addr, err := netip.ParseAddr(string(text))
	if err != nil || addr.Zone() != "" {
		return netip.Addr{}, errors.New("is not an IP address")
	}
	return addr, nil
}

func address(into, text []byte) error {
	addr, err := parseAddr(text)
	if err == nil && len(into) == 4 && !addr.Is4() {
		err = errors.New("is not an IPv4 address")
	}
	all := addr.As16()
	copy(into, all[16-len(into):])
	return err
}

func mac(into, text []byte) error {
	parsed, err := net.ParseMAC(string(text))
	if err != nil || len(parsed) != len(into) {
		return errors.New("is not a MAC address")
	}
	copy(into, parsed)
	return nil
}

// tcpFlags reads "...A..S.". Old versions print a number if a high bit is set.
func tcpFlags(into, text []byte) error {
	const letters = "FSRPAUEC"
	text = bytes.TrimSpace(text)
	var v uint64
	for _, c := range text {
		if bit := bytes.IndexByte([]byte(letters), c); bit >= 0 {
			v |= 1 << bit
		} else if c != '.' {
			var err error
			if v, err = strconv.ParseUint(string(text), 0, 16); err != nil {
				return errors.New(`is not TCP flags, such as "...A..S."`)
			}
			break
		}
	}
	put(into, v)
	return nil
}

// label reads an MPLS label, its traffic class and the bottom-of-stack bit, as in "16-0-1".
func label(into, text []byte) error {
	var entry uint64
	for _, size := range [...]int{20, 3, 1} {
		var part []byte
		part, text, _ = bytes.Cut(text, []byte{'-'})
		v, err := strconv.ParseUint(string(part), 10, size)
		if err != nil {
			return errors.New(`is not an MPLS label, such as "16-0-1"`)
		}
		entry = entry<<size | v
	}
	put(into, entry)
	return nil
}
