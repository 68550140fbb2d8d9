package query

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// prefixLength is how the flows table stores dst_prefix.
var prefixLength = &schemas.Column{Name: "dst_prefix_len"}

// specificsSQL finds the /24s and /48s whose traffic went by prefixes of several
// lengths, and lists the longer ones. Its source has a prefix, an address and a length.
const specificsSQL = `SELECT Prefix FROM (
  SELECT *, min(Length) OVER (PARTITION BY Block) AS Shortest FROM (
    SELECT tupleElement(IPv6CIDRToRange(Key2, if(tupleElement(IPv6CIDRToRange(Key2, 96), 1) = toIPv6('::ffff:0.0.0.0'), 120, 48)), 1) AS Block,
      Key1 AS Prefix, Key3 AS Length, sum(Amount) AS Bytes
    FROM %s
    WHERE Key3 >= 0 GROUP BY ALL
  )
)
WHERE Length > Shortest GROUP BY Prefix ORDER BY sum(Bytes) DESC, Prefix LIMIT 2000`

// specifics returns the busiest prefixes that took addresses over from a
// shorter prefix, or gave them back.
func (j *job) specifics(ctx context.Context, source string) ([]netip.Prefix, error) {
	if j.Columns.Find("dst_addr") == nil { // then a flow has only its prefix's first address
		return nil, nil
	}
	var prefixes []netip.Prefix
	var text string
	err := j.run(ctx, fmt.Sprintf(specificsSQL, source), func() {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}, &text)
	return prefixes, err
}

// mostSpecific returns SQL for the longest of the prefixes that holds a flow's
// address, unless its own is as long. So the same addresses are compared in both
// periods, whichever route carried them.
func (j *job) mostSpecific(prefixes []netip.Prefix, address, length, own string) string {
	if len(prefixes) == 0 {
		return own
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int { return b.Bits() - a.Bits() })
	var cases []string
	for _, set := range filter.ByLength(prefixes) {
		cases = append(cases, fmt.Sprintf("%s < %d AND %s, concat(replaceRegexpOne(toString(%s), '^::ffff:', ''), '/%[2]d')",
			length, set[0].Bits(), set.Holds(&j.params, address), set.Network(&j.params, address)))
	}
	return "multiIf(" + strings.Join(append(cases, own), ",\n    ") + ")"
}
