package query

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
)

const pairsType = "Array(Tuple(UInt64, UInt32))"

// permitted is what the customers may send from, as items of ClickHouse's arrays.
type permitted struct {
	ranges  []string
	known   []string // the customers of whom a route or network is known
	ases    []string // a customer, and an AS of its own
	origins []string // a customer whose routes show only when they are best, and an AS that it originates
}

func (j *job) readPermitted(ctx context.Context, n *neighbours, p Period) (all permitted, err error) {
	all.ranges, all.origins, all.ases = []string{"(0,0,[])"}, []string{"(0,0)"}, []string{"(0,0)"} // these bear on no customer
	if len(n.customers) == 0 {
		return all, nil
	}
	earlier := withHourBefore(p) // a flow may have begun then
	routes, err := j.readHeldRoutes(ctx, j.ofCustomers(n), earlier)
	if err != nil {
		return all, err
	}
	permits, kept, err := j.readStaticPermits(ctx, n, earlier)
	if err != nil {
		return all, err
	}
	origins, seenWhole, owners := map[*customer][]uint32{}, map[*customer]bool{}, n.owners()
	for _, r := range routes {
		during := Period{max(r.from.UnixMilli(), 1000*earlier.From), math.MaxInt64}
		if !r.until.IsZero() {
			during.To = r.until.UnixMilli()
		}
		for _, c := range owners(r.Change) {
			// An iBGP neighbour passes on only its best routes, like a Loc-RIB.
			if seenWhole[c] = seenWhole[c] || r.RIB != "loc" && !slices.Contains(n.ownASes, r.PeerAS); r.rejected || r.prefix.Bits() == 0 {
				continue
			}
			if origins[c] = listset.Add(origins[c], r.origin); during.From < during.To && (r.prefix.Addr().Is4() || !r.prefix.Overlaps(allIPv4)) {
				permits[c.key] = append(permits[c.key], permit{kept.cut(r.prefix), during})
			}
		}
	}
	for _, c := range n.sorted() {
		if len(permits[c.key]) > 0 || c.hasNetworks || len(c.ases) > 0 {
			all.known = append(all.known, fmt.Sprint(c.key))
		}
		for _, hop := range c.hops {
			addr := netip.MustParseAddr(hop)
			permits[c.key] = append(permits[c.key], permit{kept.cut(netip.PrefixFrom(addr, addr.BitLen())), always})
		}
		all.ranges = appendRanges(all.ranges, c.key, sourceRanges(permits[c.key]))
		for _, as := range slices.Concat(c.ases, origins[c]) {
			if as == 0 || slices.Contains(n.ownASes, as) { // of a static route that we announce for it
				continue
			}
			pair := fmt.Sprintf("(%d,%d)", c.key, as)
			if all.ases = append(all.ases, pair); !seenWhole[c] {
				all.origins = append(all.origins, pair)
			}
		}
	}
	return all, nil
}

var (
	always  = Period{0, math.MaxInt64}
	allIPv4 = netip.MustParsePrefix("::ffff:0.0.0.0/96")
)

// keptBits is how much of an IPv4 and of an IPv6 address the flows have, as mapped lengths.
type keptBits map[bool]int

// cut returns a mapped prefix that holds what enrich.truncate leaves of a prefix's addresses.
func (k keptBits) cut(p netip.Prefix) netip.Prefix {
	m := mapped(p)
	if kept, known := k[p.Addr().Is4()]; known && kept < m.Bits() {
		return netip.PrefixFrom(m.Addr(), kept).Masked()
	}
	return m
}

// staticSQL lists what the routers forward to each customer without a BGP route of
// that customer's. The route may be an aggregate, so it counts by /24 or /48 at most.
const staticSQL = `SELECT DISTINCT %s AS Port, toString(IPv6CIDRToRange(dst_addr, Length).1),
  toUInt8(if(%s, 96 + greatest(dst_prefix_len, 24), greatest(dst_prefix_len, 48))) AS Length
FROM flows WHERE %s AND %s AND dst_peer_as NOT IN %s AND forwarding_status < 128 AND dst_addr != toIPv6('::')`

// readStaticPermits finds the customers' static routes, and how far addresses are truncated.
func (j *job) readStaticPermits(ctx context.Context, n *neighbours, p Period) (map[uint64][]permit, keptBits, error) {
	permits, kept, out := map[uint64][]permit{}, keptBits{}, sqlOfPort("out")
	var key uint64
	var text string
	var length uint8
	err := j.lookUp(ctx, onTable(fmt.Sprintf(staticSQL, out.key, filter.IsIPv4("dst_addr"), j.during(p), out.isCustomer, j.asList(n.customerASes()))), func() {
		if addr, err := netip.ParseAddr(text); err == nil {
			permits[key] = append(permits[key], permit{netip.PrefixFrom(addr, int(length)), always})
		}
	}, &key, &text, &length)
	if err != nil {
		return permits, kept, err
	}
	var is4 bool
	var high, low uint64
	err = j.lookUp(ctx, onTable(fmt.Sprintf("SELECT toBool(%s) AS Is4, groupBitOr(toUInt64(bitShiftRight(bitOr(toUInt128(src_addr), toUInt128(dst_addr)) AS Both, 64))), groupBitOr(toUInt64(Both)) "+
		"FROM flows WHERE %s AND %s AND src_addr != toIPv6('::') GROUP BY Is4", filter.IsIPv4("src_addr"), j.during(p), sqlOfPort("in").isCustomer)), func() {
		if kept[is4] = 128 - bits.TrailingZeros64(low); low == 0 {
			kept[is4] -= bits.TrailingZeros64(high)
		}
	}, &is4, &high, &low)
	return permits, kept, err
}
