package filter

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// A derived column is worked out from a stored one, and its name says how:
// src_addr/24/56 is an address cut to a length for each family, and
// dst_as_path[2] is the second AS of the path.

const pathColumn = "dst_as_path"

// The length for the family that a name leaves out.
const usualIPv4Length, usualIPv6Length = 24, 48

// maxPathPlaces is how far along a path a name can reach.
const maxPathPlaces = 32

// ordinalNames are other spellings of places in the path, without underscores.
var ordinalNames = map[string]string{"dst1stas": pathColumn + "[1]", "dst2ndas": pathColumn + "[2]", "dst3rdas": pathColumn + "[3]"}

// splitName parts a name into the stored column's and the rest, which is empty unless it is derived.
func splitName(name string) (stored, suffix string) {
	if i := strings.IndexAny(name, "/["); i > 0 {
		return name[:i], name[i:]
	}
	return name, ""
}

// StoredName returns the name of the stored column that a column is, or is derived from.
func StoredName(name string) string {
	stored, _ := splitName(name)
	return stored
}

// stored returns a column under the name of the one that it is read from.
func stored(c *schemas.Column) *schemas.Column {
	source := *c
	source.Name = StoredName(c.Name)
	return &source
}

func derive(c *schemas.Column, suffix string) (*schemas.Column, error) {
	derived := &schemas.Column{Group: c.Group, Rollup: c.Rollup}
	if suffix[0] == '[' {
		n, err := strconv.ParseUint(strings.TrimSuffix(suffix[1:], "]"), 10, 8)
		if c.Name != pathColumn || err != nil || n < 1 || n > maxPathPlaces || !strings.HasSuffix(suffix, "]") {
			return nil, fmt.Errorf("only %s takes a place in brackets, from 1 to %d, as in %[1]s[2]", pathColumn, maxPathPlaces)
		}
		derived.Name, derived.Kind, derived.Type = fmt.Sprintf("%s[%d]", c.Name, n), schemas.KindNumber, "UInt32"
		derived.Doc = fmt.Sprintf("AS number %d along the path, or 0 if it is shorter. A prepended AS counts once.", n)
		return derived, nil
	}
	if c.Kind != schemas.KindAddress {
		return nil, fmt.Errorf("%s is not an address, so it takes no prefix length; try src_addr/24", c.Name)
	}
	v4, v6, ok := readLengths(suffix)
	if !ok {
		return nil, fmt.Errorf("%.40q is not a prefix length; write %s/24, or %[2]s/24/48 for IPv4 (up to 32) and IPv6 (up to 128)", suffix, c.Name)
	}
	derived.Name, derived.Kind, derived.Type = c.Name+suffix, schemas.KindAddress, "IPv6"
	derived.Doc = fmt.Sprintf("The /%d that holds an IPv4 address, or the /%d that holds an IPv6 one.", v4, v6)
	return derived, nil
}

// readLengths reads /24/56. A single length is IPv4's, unless it is too long for that.
func readLengths(suffix string) (v4, v6 int, ok bool) {
	first, second, both := strings.Cut(strings.TrimPrefix(suffix, "/"), "/")
	a, errA := strconv.ParseUint(first, 10, 8)
	b, errB := strconv.ParseUint(second, 10, 8)
	switch v4, v6 = int(a), int(b); {
	case both:
	case a > 32:
		v4, v6, errB = usualIPv4Length, v4, nil
	default:
		v6, errB = usualIPv6Length, nil
	}
	return v4, v6, errA == nil && errB == nil && v4 <= 32 && v6 <= 128
}

// cutLengths returns the lengths to which a column cuts addresses, if it does.
func cutLengths(c *schemas.Column) (v4, v6 int, cuts bool) {
	_, suffix := splitName(c.Name)
	return readLengths(suffix)
}

// Cuts reports whether a column is an address cut to a length.
func Cuts(c *schemas.Column) bool {
	_, _, cuts := cutLengths(c)
	return cuts
}

// Network returns the prefix that holds an address, for a column that Cuts.
func Network(c *schemas.Column, addr netip.Addr) netip.Prefix {
	v4, length, _ := cutLengths(c)
	if addr.Is4() {
		length = v4
	}
	return netip.PrefixFrom(addr, length).Masked()
}

// Expression returns the SQL for a column's value, given that for its stored column's. A network
// is given by its last address, since the first of ::/48 is the one that stands for "unknown".
func Expression(c *schemas.Column, stored string) string {
	if v4, v6, cuts := cutLengths(c); cuts {
		return fmt.Sprintf("tupleElement(IPv6CIDRToRange(%s, multiIf(%s, %d, %[1]s = toIPv6('::'), 128, %[4]d)), 2)",
			stored, IsIPv4(stored), 96+v4, v6)
	}
	if _, place := splitName(c.Name); place != "" {
		return "arrayCompact(" + stored + ")" + place
	}
	return stored
}

// Derived lists the derived columns that are worth offering for a stored one.
func Derived(c *schemas.Column) (columns []*schemas.Column) {
	var suffixes []string
	switch c.Name {
	case pathColumn:
		suffixes = []string{"[1]", "[2]", "[3]"}
	case "src_addr", "dst_addr":
		suffixes = []string{"/24", "/16/32", "/32/64"}
	}
	for _, suffix := range suffixes {
		if derived, err := derive(c, suffix); err == nil {
			columns = append(columns, derived)
		}
	}
	return columns
}

// uncut turns a comparison of networks with values into one of the addresses themselves, which indexes can serve.
func (c comparison) uncut(columns schemas.Columns) comparison {
	if !Cuts(c.column) || c.other != nil {
		return c
	}
	for i, v := range c.values {
		if network := Network(c.column, v.prefix.Addr()); v.prefix.IsValid() && network.Bits() < v.prefix.Bits() {
			c.values[i].prefix = network
		}
	}
	c.column = columns.Find(StoredName(c.column.Name))
	return c
}
