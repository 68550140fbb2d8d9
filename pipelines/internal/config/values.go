package config

import (
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"strings"

	"github.com/dustin/go-humanize"
)

// Secret is a password or token. Every way of printing it hides it; convert it
// to a string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[hidden]"
}

// LogValue hides the secret from slog.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalText hides the secret from encoders.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Size is a number of bytes, written like 65536, 64KiB or 1.5GB.
type Size int64

func (s Size) String() string {
	if text := humanize.IBytes(uint64(s)); s > 0 {
		if n, err := humanize.ParseBytes(text); err == nil && Size(n) == s {
			return text
		}
	}
	return fmt.Sprint(int64(s))
}

// MarshalText writes the size so that it reads back unchanged.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size, such as 64MiB", text)
	}
	*s = Size(n)
	return nil
}

// Subnet is a prefix as people type it: host bits are cleared, and a bare
// address stands for itself.
type Subnet struct{ netip.Prefix }

// UnmarshalText reads a prefix or an address.
func (s *Subnet) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	if addr, err := netip.ParseAddr(value); err == nil {
		addr = addr.Unmap()
		s.Prefix = netip.PrefixFrom(addr, addr.BitLen())
		return nil
	}
	prefix, err := netip.ParsePrefix(value)
	if err != nil {
		return fmt.Errorf("%q is not an address or a prefix, such as 192.0.2.0/24", value)
	}
	s.Prefix = prefix.Masked()
	return nil
}
