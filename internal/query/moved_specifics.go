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
// lengths, and lists the longer ones. Its source has an address and a length.
var specificsSQL = `SELECT ` + filter.PrefixText("Network", "Length") + ` FROM (
  SELECT *, min(Length) OVER (PARTITION BY Block) AS Shortest FROM (
    SELECT tupleElement(IPv6CIDRToRange(Key1, if(` + filter.IsIPv4("Key1") + `, 120, 48)), 1) AS Block,
      ` + network("Key1", "Key2") + ` AS Network, Key2 AS Length, sum(Amount) AS Bytes
    FROM %s
    WHERE Key2 >= 0 GROUP BY ALL
  )
)
WHERE Length > Shortest GROUP BY Network, Length ORDER BY sum(Bytes) DESC, Network, Length LIMIT 2000`

// network is the SQL for the first address of the prefix that has a length, or -1, and holds an address.
func network(address, length string) string {
	return fmt.Sprintf("tupleElement(IPv6CIDRToRange(%s, toUInt8(greatest(%s, 0) + 96 * (%s))), 1)", address, length, filter.IsIPv4(address))
}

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

// standIn returns SQL for an address for which mostSpecific gives the same as for a flow's.
// That is the first of its prefix, own, unless either lies in one of the prefixes.
func (j *job) standIn(prefixes []netip.Prefix, address, own string) string {
	var within []string
	for _, set := range filter.ByLength(prefixes) {
		within = append(within, set.Holds(&j.params, address), set.Holds(&j.params, own))
	}
	if len(within) == 0 {
		return own
	}
	return fmt.Sprintf("if(%s, %s, %s)", strings.Join(within, " OR "), address, own)
}
