package filter

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/schemas"
)

// value is what a column is compared with, checked and in its canonical form.
type value struct {
	text   string
	items  []string     // a whole list
	prefix netip.Prefix // for addresses and prefixes; not valid for "unknown"
}

// numberNames are the words that stand for numbers, by column.
var numberNames = map[string]map[string]uint64{
	"proto": {"icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51, "icmpv6": 58, "ospf": 89, "sctp": 132},
	"etype": {"ipv4": 0x0800, "ipv6": 0x86dd},
}

// HoldsASNumbers reports whether a column's values are AS numbers, or lists of them.
func HoldsASNumbers(c *schemas.Column) bool {
	return c.Name == "src_as" || c.Name == "dst_as" || c.Name == "dst_peer_as" || StoredName(c.Name) == pathColumn
}

// choices lists a column's values, where they are few and fixed.
func choices(c *schemas.Column) []string {
	switch {
	case c.Kind == schemas.KindBool:
		return []string{"true", "false"}
	case c.Name == "in_if_boundary" || c.Name == "out_if_boundary":
		return []string{"external", "internal", ""}
	}
	return c.Values
}

func readValue(c *schemas.Column, operator, text string, zone *time.Location) (v value, err error) {
	switch c.Kind {
	case schemas.KindNumber:
		v.text, err = readNumber(c, text)
	case schemas.KindAddress, schemas.KindPrefix:
		if text != "" {
			v.prefix, err = textparse.Prefix(text)
		}
	case schemas.KindTime:
		var t time.Time
		t, err = timeparse.TimeIn(text, time.Now(), zone)
		v.text = t.Format("2006-01-02 15:04:05.000")
	case schemas.KindMAC:
		v.text, err = readMAC(text)
	case schemas.KindNumberList, schemas.KindTextList:
		v.items, err = readList(c, text)
		if err == nil && operator == "has" && len(v.items) != 1 {
			err = fmt.Errorf("has takes single values, such as %s has (a, b)", c.Name)
		}
	default:
		v.text, err = readText(c, operator, text)
	}
	return v, err
}

func readNumber(c *schemas.Column, text string) (string, error) {
	if HoldsASNumbers(c) {
		n, err := textparse.ASN(text)
		return fmt.Sprint(n), err
	}
	lower, names := strings.ToLower(text), numberNames[c.Name]
	if n, ok := names[lower]; ok {
		return fmt.Sprint(n), nil
	}
	if flags, ok := readFlags(lower); ok && c.Name == flagsColumn {
		return fmt.Sprint(flags), nil
	}
	base := 10 // not 0, which would read 080 as octal
	if digits, ok := strings.CutPrefix(lower, "0x"); ok {
		lower, base = digits, 16
	}
	bits, _ := strconv.Atoi(strings.TrimFunc(c.Type, func(r rune) bool { return !unicode.IsDigit(r) })) // as in UInt16 or Array(UInt32)
	n, err := strconv.ParseUint(lower, base, bits)
	if err != nil {
		hint := ""
		if names != nil {
			hint = ", or one of " + strings.Join(slices.Sorted(maps.Keys(names)), ", ")
		} else if c.Name == flagsColumn {
			hint = ", or some of " + strings.Join(flagNames, ", ") + " joined by +"
		}
		return "", fmt.Errorf("%s takes a number from 0 to %d%s, not %.40q", c.Name, ^uint64(0)>>(64-bits), hint, text)
	}
	return fmt.Sprint(n), nil
}

func readMAC(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != 6 {
		return "", fmt.Errorf("%.40q is not an Ethernet address, such as 00:00:5e:00:53:01", text)
	}
	return mac.String(), nil
}

func readList(c *schemas.Column, text string) (items []string, err error) {
	items = strings.Fields(strings.ReplaceAll(text, ",", " "))
	for i := 0; i < len(items) && err == nil; i++ {
		if c.Kind == schemas.KindNumberList {
			items[i], err = readNumber(c, items[i])
		} else {
			items[i], err = readCommunity(c, items[i])
		}
	}
	return items, err
}

func readCommunity(c *schemas.Column, text string) (string, error) {
	example, bits := "65000:1", 16
	if strings.HasSuffix(c.Name, "_large_communities") {
		example, bits = "65000:1:2", 32
	}
	parts := strings.Split(text, ":")
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, bits)
		if err != nil || len(parts) != strings.Count(example, ":")+1 {
			return "", fmt.Errorf("%s takes values such as %s, not %.40q", c.Name, example, text)
		}
		parts[i] = fmt.Sprint(n)
	}
	return strings.Join(parts, ":"), nil
}

// likeSyntax turns a pattern whose wildcards are * and % into one for ILIKE.
var likeSyntax = strings.NewReplacer(`\`, `\\`, `_`, `\_`, `*`, `%`)

func readText(c *schemas.Column, operator, text string) (string, error) {
	fixed := choices(c)
	switch {
	case operator == "like":
		return likeSyntax.Replace(text), nil
	case c.Name == "src_country" || c.Name == "dst_country":
		return strings.ToUpper(text), nil
	case fixed == nil:
		return text, nil
	case slices.Contains(fixed, strings.ToLower(text)):
		return strings.ToLower(text), nil
	}
	return "", fmt.Errorf("%s is one of %q, not %.40q", c.Name, fixed, text)
}
