// Package spelling reads text, prefixes and AS numbers as people save and type them.
package spelling

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Prefix reads a prefix. Host bits are cleared, a bare address stands for
// itself, and an IPv4-mapped prefix is the IPv4 one.
func Prefix(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	var prefix netip.Prefix
	if strings.Contains(text, "/") {
		prefix, _ = netip.ParsePrefix(text)
	} else if addr, err := netip.ParseAddr(text); err == nil {
		prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	if !prefix.IsValid() {
		return prefix, fmt.Errorf("%q is not an address or a prefix, such as 192.0.2.0/24", text)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// ASN reads an AS number: 65000, AS65000 or, in the dotted form of RFC 5396,
// 1.10. Empty text is 0.
func ASN(text string) (uint32, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, nil
	}
	digits := strings.TrimLeft(text, "ASNasn ")
	high, low, dotted := strings.Cut(digits, ".")
	n, err := strconv.ParseUint(high, 10, 32)
	switch {
	case err != nil:
	case !dotted:
		return uint32(n), nil
	case strings.Trim(low, "0") == "" && n > 255:
		// A spreadsheet's 65000.0. As a dotted number it would be far past any AS assigned.
		return uint32(n), nil
	case len(low) == 3 && n < 1000:
		return 0, fmt.Errorf("%q could be %s%s or a dotted AS number; write it as a plain number", text, high, low)
	default:
		if m, err := strconv.ParseUint(low, 10, 16); err == nil && n < 1<<16 {
			return uint32(n<<16 | m), nil
		}
	}
	return 0, fmt.Errorf("%q is not an AS number, such as 65000 or AS65000", text)
}
