package config

import (
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/schemas"
)

const hidden = "[hidden]"

// Secret is a password or token. Every way of printing it hides it; convert it
// to a string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return hidden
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

// UnmarshalText reads a prefix or an address. Empty text is the zero Subnet.
func (s *Subnet) UnmarshalText(text []byte) (err error) {
	if *s = (Subnet{}); len(text) > 0 {
		s.Prefix, err = textparse.Prefix(string(text))
	}
	return err
}

// ASN is an AS number, written like 65000 or AS65000.
type ASN uint32

// UnmarshalText reads an AS number.
func (a *ASN) UnmarshalText(text []byte) error {
	n, err := textparse.ASN(string(text))
	*a = ASN(n)
	return err
}

// Speed is a link's speed in Mbit/s, written like 10000, 10G or 2.5 Gbit/s.
type Speed uint32

var speedPattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?(?:([mgt])(?:bps|b/s|bit/s|bit|be|b|e)?)?$`)

// UnmarshalText reads a speed.
func (s *Speed) UnmarshalText(text []byte) error {
	if parts := speedPattern.FindStringSubmatch(strings.ToLower(string(text))); parts != nil {
		n, _ := strconv.ParseFloat(parts[1], 64)
		if n *= map[string]float64{"": 1, "m": 1, "g": 1e3, "t": 1e6}[parts[2]]; n < 1e9 {
			*s = Speed(math.Round(n))
			return nil
		}
	}
	return fmt.Errorf("%q is not a speed in Mbit/s, or one with a unit, such as 100G", text)
}

// RD is a route distinguisher, written like 65000:1 or 192.0.2.1:1.
type RD struct{ schemas.RD }

// MarshalText writes the distinguisher.
func (rd RD) MarshalText() ([]byte, error) { return []byte(rd.String()), nil }

// UnmarshalText reads a distinguisher.
func (rd *RD) UnmarshalText(text []byte) (err error) {
	rd.RD, err = routeview.ParseRD(string(text))
	return err
}
