// Package textparse reads text, prefixes and AS numbers as people save and type them.
package textparse

import (
	"fmt"
	"net/netip"
	"regexp"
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

var dotted = regexp.MustCompile(`^([0-9]+)\.([0-9]+)$`)

// ASN reads an AS number: 65000, AS65000, the dotted 1.10 of RFC 5396, or what
// a spreadsheet makes of a number. Empty text is 0.
func ASN(text string) (uint32, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, nil
	}
	digits := strings.TrimLeft(text, "ASNasn ")
	n, err := strconv.ParseUint(digits, 10, 32)
	if err == nil {
		return uint32(n), nil
	}
	if grouped.MatchString(digits) || scientific.MatchString(digits) {
		if digits, err = Digits(digits); err != nil {
			return 0, err
		}
		n, err = strconv.ParseUint(digits, 10, 32)
	} else if parts := dotted.FindStringSubmatch(digits); parts != nil {
		return dottedASN(text, parts[1], parts[2])
	}
	if err != nil {
		return 0, notASN(text)
	}
	return uint32(n), nil
}

// dottedASN tells a dotted AS number from a decimal point and from a thousands separator.
func dottedASN(text, before, after string) (uint32, error) {
	const highestAssigned = 7 // the public AS numbers end below 7.0
	high, highErr := strconv.ParseUint(before, 10, 32)
	low, lowErr := strconv.ParseUint(after, 10, 16)
	switch {
	case highErr != nil || lowErr != nil || (low > 0 && high >= 1<<16):
		return 0, notASN(text)
	case high < 1000 && len(after) == 3, high <= highestAssigned && low == 0:
		return 0, fmt.Errorf("%q may or may not be a dotted AS number; write it as a plain number", text)
	case low == 0:
		return uint32(high), nil
	}
	return uint32(high<<16 | low), nil
}

func notASN(text string) error {
	return fmt.Errorf("%q is not an AS number, such as 65000 or AS65000", text)
}
