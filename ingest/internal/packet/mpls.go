package packet

// maxLength is the longest IP packet on a labelled link.
const maxLength = 9216

// mplsPayload tells what a label stack carries, which MPLS does not say. The first
// four bits give a hint (RFC 4928), but a pseudowire with no control word starts
// with a MAC address, which can have any (RFC 8469). So both readings are tried.
func mplsPayload(b []byte) (etype uint16, payload []byte) {
	switch b[0] >> 4 {
	case 4:
		if b[0]&0xf >= 5 && (isValidIPv4(b) || !isValidFrame(b)) {
			return IPv4, b
		}
	case 6:
		if !isValidFrame(b) || isValidIPv6(b) {
			return IPv6, b
		}
	case 0:
		if frame := skip(b, 4); isValidFrame(frame) || !isValidFrame(b) {
			return Ethernet, frame // after a control word
		}
	case 1:
		if !isValidFrame(b) {
			return 0, nil // the associated channel of RFC 4385
		}
	}
	return Ethernet, b
}

// isValidFrame reports whether b reads as an Ethernet frame whose payload fits its EtherType.
func isValidFrame(b []byte) bool {
	for b = skip(b, 12); len(b) > 2; b = skip(b, 4) {
		switch etype, payload := be.Uint16(b), b[2:]; etype {
		case dot1Q, dot1AD, oldQinQ:
		case IPv4:
			return IPType(payload) == IPv4 && payload[0]&0xf >= 5
		case IPv6:
			return IPType(payload) == IPv6
		case arp:
			return len(payload) >= 4 && be.Uint32(payload) == 1<<16|IPv4
		case pppoe:
			return payload[0] == 0x11
		default:
			return false
		}
	}
	return false
}

// isValidIPv4 goes by the header's checksum or, where that is left out, by its length.
func isValidIPv4(b []byte) bool {
	n := int(b[0]&0xf) * 4
	if len(b) < n || int(be.Uint16(b[2:])) < n {
		return false
	}
	if be.Uint16(b[10:]) == 0 && be.Uint16(b[2:]) <= maxLength {
		return true
	}
	var sum uint32
	for i := 0; i < n; i += 2 {
		sum += uint32(be.Uint16(b[i:]))
	}
	return sum%0xffff == 0
}

// isValidIPv6 goes by the length, and by whether the addresses are in ranges in use.
func isValidIPv6(b []byte) bool {
	inUse := func(addr []byte) bool {
		return addr[0]>>5 == 1 || addr[0] >= 0xfc || be.Uint32(addr) == 0x0064ff9b // global; local or multicast; NAT64
	}
	return len(b) >= 40 && be.Uint16(b[4:]) <= maxLength && inUse(b[8:]) && inUse(b[24:])
}
