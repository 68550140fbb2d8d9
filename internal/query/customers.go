package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/listset"
)

// No setting says which BGP neighbour belongs to which customer, so this file infers it from the flows.

const (
	// customerMemory is how far back the rollups are read for that.
	customerMemory = 7 * day
	// strayShare is how much of a neighbour's traffic may leave by other edge ports,
	// as around a change of route, for it still to be a customer's own.
	strayShare = 0.01
)

// portSQL holds SQL about the port on one side of a flow: "in" or "out".
type portSQL struct{ isCustomer, isOutside, key, name string }

// sqlOfPort writes each column as {column}. A customer is all the ports of one
// provider, or a port that has none. All other ports have the key 0.
func sqlOfPort(side string) portSQL {
	of := strings.NewReplacer("{_", "{"+side+"_if_", "{index}", "{"+side+"_if}").Replace
	isCustomer := of("lower({_connectivity}) = 'customer'")
	return portSQL{
		isCustomer: isCustomer,
		isOutside:  of("(NOT " + isCustomer + " AND ({_boundary} = 'external' OR {_boundary} = '' AND lower({_connectivity}) IN " + internetLinks + "))"),
		key: of("toUInt64(if(" + isCustomer + ", cityHash64(if({_provider} != '', lower(toString({_provider})), " +
			"concat(toString({site}), ' ', toString({exporter}), ' ', toString({index})))), 0))"),
		name: of("CAST(if({_provider} != '', {_provider}, concat(if({exporter_name} != '', toString({exporter_name}), replaceOne(toString({exporter}), '::ffff:', '')), ' ', " +
			"if({_name} != '', toString({_name}), toString({index})))) AS String)"),
	}
}

// internetLinks is the connectivities that operators give to links to other networks.
const internetLinks = "('transit', 'upstream', 'pni', 'ppni', 'ix', 'ixp', 'peer', 'peering')"

var braced = regexp.MustCompile(`\{([a-z_]+)\}`)

// onTable writes each {column} as itself.
func onTable(sql string) string { return braced.ReplaceAllString(sql, "$1") }

// onSource writes each {column} as a key of a source, and returns the columns of the keys.
func onSource(sql string) (string, []string) {
	var names []string
	sql = braced.ReplaceAllStringFunc(sql, func(found string) string {
		name := found[1 : len(found)-1]
		names = listset.Add(names, name)
		return fmt.Sprint("Key", slices.Index(names, name)+1)
	})
	return sql, names
}

// inOwnNetwork is SQL for whether an end of a flow is in a network that is named after a port's provider.
func inOwnNetwork(end, side string) string {
	return fmt.Sprintf("({%[2]s_if_provider} != '' AND (lower({%[1]s_net_name}) = lower({%[2]s_if_provider}) OR lower({%[1]s_net_tenant}) = lower({%[2]s_if_provider})))", end, side)
}

type customer struct {
	key         uint64
	name        string
	ases        []uint32 // with which it speaks BGP to us
	hops        []string // its ends of the links
	hasNetworks bool
}

// neighbours is what is known of the networks at the edge.
type neighbours struct {
	customers   map[uint64]*customer
	ownASes     []uint32
	outsideASes []uint32 // of providers and peers
	addresses   []string // of all BGP neighbours and next hops
	hasOutside  bool     // some flow has entered from outside
}

func (n *neighbours) customer(key uint64, name string) *customer {
	if n.customers[key] == nil {
		n.customers[key] = &customer{key: key, name: name}
	}
	return n.customers[key]
}

func (n *neighbours) sorted() []*customer {
	return slices.SortedFunc(maps.Values(n.customers), func(a, b *customer) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.key, b.key)) })
}

func (n *neighbours) customerASes() (all []uint32) {
	for _, c := range n.sorted() {
		all = append(all, c.ases...)
	}
	return all
}

// exits sums the bytes that left for each neighbour, by customer.
type exits[T comparable] map[T]map[uint64]float64

func (e exits[T]) add(neighbour T, key uint64, bytes float64) {
	if e[neighbour] == nil {
		e[neighbour] = map[uint64]float64{}
	}
	e[neighbour][key] += bytes
}

// customersOf returns the customers that a neighbour's traffic goes to, unless more than a stray share goes outside.
func (e exits[T]) customersOf(neighbour T) (keys []uint64) {
	for key, bytes := range e[neighbour] {
		if key != 0 && e[neighbour][0] <= strayShare*bytes {
			keys = append(keys, key)
		}
	}
	return keys
}

// readNeighbours works out who the customers of a period are.
func (j *job) readNeighbours(ctx context.Context, p Period) (*neighbours, error) {
	n := &neighbours{customers: map[uint64]*customer{}}
	peerASes, routers, err := j.readPeers(ctx, n)
	if err != nil {
		return nil, err
	}
	out, week := sqlOfPort("out"), j.during(Period{max(floor(p.From, hour)-customerMemory, 0), p.To})
	edge := fmt.Sprintf("(%s OR %s)", out.isCustomer, out.isOutside)
	byAS, byHop := exits[uint32]{}, exits[string]{}
	var key uint64
	var name, hop string
	var as uint32
	var bytes float64
	var named bool
	err = j.lookUp(ctx, onTable(fmt.Sprintf("SELECT %s AS Port, dst_peer_as, min(%s), toBool(max(%s)), toFloat64(sum(bytes)) FROM flows_1h WHERE %s AND %s GROUP BY Port, dst_peer_as",
		out.key, out.name, inOwnNetwork("dst", "out"), week, edge)), func() {
		if byAS.add(as, key, bytes); key != 0 {
			c := n.customer(key, name)
			c.hasNetworks = c.hasNetworks || named
		}
	}, &key, &as, &name, &named, &bytes)
	if err == nil {
		err = j.lookUp(ctx, onTable(fmt.Sprintf("SELECT %s AS Port, CAST(next_hop AS String) AS Hop, toFloat64(sum(bytes)) FROM flows WHERE %s AND %s GROUP BY Port, Hop",
			out.key, j.during(withHourBefore(p)), edge)), func() { byHop.add(address(hop), key, bytes) }, &key, &hop, &bytes)
	}
	if err != nil {
		return nil, err
	}
	delete(byAS, 0)
	delete(byHop, "")
	for _, as := range slices.Sorted(maps.Keys(byAS)) {
		keys := byAS.customersOf(as)
		for _, key := range keys {
			n.customers[key].ases = append(n.customers[key].ases, as)
		}
		if len(keys) == 0 {
			n.outsideASes = append(n.outsideASes, as)
		}
	}
	for _, hop := range slices.Sorted(maps.Keys(byHop)) {
		if routers[hop] { // as in a route that came over iBGP
			continue
		}
		n.addresses = append(n.addresses, hop)
		for _, key := range byHop.customersOf(hop) {
			c := n.customer(key, "")
			// A private or link-local address may be several neighbours'.
			if c.hops = append(c.hops, hop); len(peerASes[hop]) == 1 {
				c.ases = listset.Add(c.ases, peerASes[hop][0])
			}
		}
	}
	return n, j.identifySenders(ctx, n, week)
}

func withHourBefore(p Period) Period { return Period{max(p.From-hour, 0), p.To} }

// readPeers notes our own ASes. It returns the ASes at each eBGP neighbour's address, and our routers' addresses.
func (j *job) readPeers(ctx context.Context, n *neighbours) (peerASes map[string][]uint32, routers map[string]bool, err error) {
	peerASes, routers = map[string][]uint32{}, map[string]bool{}
	var addresses []string
	var peerAS, localAS uint32
	var isLocRIB bool
	err = j.lookUp(ctx, "SELECT DISTINCT [toString(peer_addr), toString(router), toString(local_addr), toString(local_bgp_id)], peer_as, local_as, toBool(peer_type = 3) FROM "+
		fromAllRoutes("peer_addr, router, local_addr, local_bgp_id, peer_as, local_as, peer_type", "prefix = '' AND action = 'peer_up'"), func() {
		if isLocRIB {
			localAS = peerAS
		}
		if localAS != 0 {
			n.ownASes = listset.Add(n.ownASes, localAS)
		}
		if peer := address(addresses[0]); peerAS != localAS && peer != "" {
			peerASes[peer], n.addresses, addresses = listset.Add(peerASes[peer], peerAS), append(n.addresses, peer), addresses[1:]
		}
		for _, own := range addresses {
			routers[address(own)] = true
		}
	}, &addresses, &peerAS, &localAS, &isLocRIB)
	return peerASes, routers, err
}

// maxSourceASes is how many of a customer's busiest source ASes may be its own.
const maxSourceASes = 50

var writtenAS = regexp.MustCompile(`(?i)\bAS ?(\d{1,10})\b`)

// identifySenders adds the customers that only send, as on a backup link. One is
// the AS in its ports' descriptions, or else the free neighbour that most of its packets come from.
func (j *job) identifySenders(ctx context.Context, n *neighbours, during string) error {
	type claim struct {
		*customer
		as    uint32
		share float64
	}
	var claims []claim
	var key uint64
	var name, labels string
	var as uint32
	var share float64
	var named bool
	in, taken := sqlOfPort("in"), slices.Concat([]uint32{0}, n.ownASes, n.outsideASes)
	err := j.lookUp(ctx, onTable(fmt.Sprintf(`SELECT Port, AnyName, Labels, toBool(max(Named) OVER OnePort), src_as, Packets / greatest(sum(Packets) OVER OnePort, 1) AS Share FROM (
  SELECT %s AS Port, src_as, min(%s) AS AnyName, CAST(max(concat(in_if_provider, ' ', in_if_description)) AS String) AS Labels, max(%s) AS Named, sum(packets) AS Packets
  FROM flows_1h WHERE %s AND (%s OR %s) GROUP BY Port, src_as
) WINDOW OnePort AS (PARTITION BY Port) ORDER BY Share DESC, Port, src_as LIMIT %d BY Port`, in.key, in.name, inOwnNetwork("src", "in"), during, in.isCustomer, in.isOutside, maxSourceASes)), func() {
		if n.hasOutside = n.hasOutside || key == 0; key == 0 {
			return
		}
		c := n.customer(key, name)
		c.hasNetworks = c.hasNetworks || named
		if found := writtenAS.FindStringSubmatch(labels); found != nil && len(c.ases) == 0 {
			if written, err := strconv.ParseUint(found[1], 10, 32); err == nil && !slices.Contains(taken, uint32(written)) {
				c.ases = []uint32{uint32(written)}
			}
		}
		if len(c.ases)+len(c.hops) == 0 {
			claims = append(claims, claim{c, as, share})
		}
	}, &key, &name, &labels, &named, &as, &share)
	if err != nil || len(claims) == 0 {
		return err
	}
	var wanted []uint32
	for _, c := range claims {
		wanted = append(wanted, c.as)
	}
	free := map[uint32]bool{}
	taken = append(taken, n.customerASes()...)
	err = j.lookUp(ctx, "SELECT DISTINCT First FROM "+fromAllRoutes("as_path[1] AS First", "as_path[1] IN "+j.asList(wanted)+" AND NOT startsWith(toString(rib), 'adj-out')"),
		func() { free[as] = !slices.Contains(taken, as) }, &as)
	for _, c := range claims {
		if free[c.as] && len(c.ases) == 0 {
			c.ases, free[c.as] = []uint32{c.as}, false
			j.note("No traffic has left for %s, so it is taken to be AS%d, the neighbour that most of its packets come from.", c.name, c.as)
		}
	}
	return err
}

// ofCustomers is the condition that an announcement may be a customer's.
func (j *job) ofCustomers(n *neighbours) string {
	var hops []string
	for _, c := range n.sorted() {
		hops = append(hops, c.hops...)
	}
	return fmt.Sprintf("(as_path[1] IN %[1]s OR peer_as IN %[1]s OR next_hop IN %[2]s OR peer_addr IN %[2]s)", j.asList(n.customerASes()), j.addressList(hops))
}

// owners returns a function that says whose route an announcement is. An address
// decides before an AS does, since many customers may use one private AS.
func (n *neighbours) owners() func(*Change) []*customer {
	byHop, byAS := map[string][]*customer{}, map[uint32][]*customer{}
	for _, c := range n.sorted() {
		for _, hop := range c.hops {
			byHop[hop] = append(byHop[hop], c)
		}
		for _, as := range c.ases {
			byAS[as] = append(byAS[as], c)
		}
	}
	return func(route *Change) (owners []*customer) {
		first := route.PeerAS
		if len(route.ASPath) > 0 {
			first = route.ASPath[0]
		}
		for _, c := range slices.Concat(byHop[route.NextHop], byHop[route.Peer]) {
			if slices.Contains(c.ases, first) || !slices.Contains(n.outsideASes, first) {
				owners = listset.Add(owners, c)
			}
		}
		if len(owners) > 0 {
			return owners
		} else if owners = byAS[first]; len(owners) > 0 {
			return owners
		}
		return byAS[route.PeerAS]
	}
}
