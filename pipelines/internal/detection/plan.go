package detection

import (
	"cmp"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"
)

// Threshold is a rate in packets and one in bits a second. Zero means unset.
type Threshold struct{ PPS, BPS float64 }

// Thresholds are the numbers given for hosts, or for prefixes.
type Thresholds struct {
	Overall Threshold
	Classes map[string]Threshold
}

// Rule overrides thresholds within a prefix.
type Rule struct {
	Within       netip.Prefix
	Ignore       bool
	Host, Prefix Thresholds
}

// Label names a prefix and its customer. It replaces any label of a shorter prefix, also with empty values.
type Label struct {
	Prefix         netip.Prefix
	Name, Customer string
}

// Policy says what to protect, and from what.
type Policy struct {
	Networks     []netip.Prefix
	Labels       []Label // among those for one prefix, the last wins
	Host, Prefix Thresholds
	Rules        []Rule // likewise
}

// Plan is a Policy indexed for lookups. It never changes.
type Plan struct {
	roots  []netip.Prefix // the protected space, in as few prefixes as can be
	zones  bart.Table[*zone]
	groups map[string]*group
}

// zone is a prefix in which all addresses are treated alike, but for the zones within it.
type zone struct {
	root           int
	blockBits      int // of the block that an address is in
	ignore         bool
	name, customer string
	host, prefix   *configured
	groups         []*group
}

// group is a sum over more than a block: a protected network, a customer, or the
// network of a rule that has thresholds for prefixes.
type group struct {
	name       string
	hash       uint64
	prefixes   []netip.Prefix
	configured *configured
}

// customerPrefix starts the name of a customer's group.
const customerPrefix = "customer "

// configured has the thresholds that the operator set, by class. Zero means unset.
type configured [total + 1]rates

func (g *configured) with(t Thresholds) *configured {
	if t.Overall == (Threshold{}) && len(t.Classes) == 0 {
		return g
	}
	next := *g
	set := func(c class, t Threshold) { next[c] = rates{cmp.Or(t.PPS, g[c].pps), cmp.Or(t.BPS, g[c].bps)} }
	set(total, t.Overall)
	for name, threshold := range t.Classes {
		if c, ok := classNamed(name); ok {
			set(c, threshold)
		}
	}
	return &next
}

// of returns what holds for a class: its own numbers, or else the overall ones.
func (g *configured) of(c class) rates {
	return rates{cmp.Or(g[c].pps, g[total].pps), cmp.Or(g[c].bps, g[total].bps)}
}

// blockBits is the length of the prefixes that are watched within a network.
func blockBits(a netip.Addr) int {
	if a.Is4() {
		return 24
	}
	return 48
}

// NewPlan indexes a policy.
func NewPlan(policy Policy) *Plan {
	p := &Plan{roots: aggregate(policy.Networks), groups: map[string]*group{}}
	top := zone{host: new(configured).with(policy.Host), prefix: new(configured).with(policy.Prefix)}
	rules, labels, owned := map[netip.Prefix][]Rule{}, map[netip.Prefix]Label{}, map[string][]netip.Prefix{}
	all := slices.Clone(p.roots)
	for _, r := range policy.Rules {
		rules[r.Within], all = append(rules[r.Within], r), append(all, r.Within)
	}
	for _, l := range policy.Labels {
		labels[l.Prefix], all = l, append(all, l.Prefix)
	}
	slices.SortFunc(all, netip.Prefix.Compare)

	var described bart.Table[*zone] // also outside of what is protected, to inherit from
	for _, prefix := range slices.Compact(all) {
		z := top
		if around, ok := described.LookupPrefix(prefix); ok {
			z = *around
		}
		customer, hasLimits := z.customer, false
		if l, ok := labels[prefix]; ok {
			z.name, z.customer = l.Name, l.Customer
		}
		for _, r := range rules[prefix] {
			before := z.prefix
			z.ignore, z.host, z.prefix = z.ignore || r.Ignore, z.host.with(r.Host), z.prefix.with(r.Prefix)
			hasLimits = hasLimits || z.prefix != before
		}
		described.Insert(prefix, &z)
		if z.root = p.rootOf(prefix); z.root < 0 {
			continue
		}
		isRoot := p.roots[z.root] == prefix
		z.blockBits = max(blockBits(prefix.Addr()), p.roots[z.root].Bits())
		if (isRoot || hasLimits) && prefix.Bits() != z.blockBits && !prefix.IsSingleIP() {
			z.groups = append(slices.Clip(z.groups), p.addGroup(prefix.String(), []netip.Prefix{prefix}, z.prefix))
		}
		if z.customer != "" && (isRoot || z.customer != customer) {
			owned[z.customer] = append(owned[z.customer], prefix)
		}
		p.zones.Insert(prefix, &z)
	}
	p.addCustomers(owned)
	return p
}

// addCustomers sums each customer that is not within one block, or a group already.
func (p *Plan) addCustomers(owned map[string][]netip.Prefix) {
	customers := map[string]*group{}
	for name, prefixes := range owned {
		prefixes = aggregate(prefixes)
		if first := prefixes[0]; len(prefixes) > 1 || first.Bits() < blockBits(first.Addr()) && p.groups[first.String()] == nil {
			customers[name] = p.addGroup(customerPrefix+name, prefixes, p.zoneOf(first).prefix)
		}
	}
	for _, z := range p.zones.All() {
		if g := customers[z.customer]; g != nil {
			z.groups = append(slices.Clip(z.groups), g)
		}
	}
}

func (p *Plan) addGroup(name string, prefixes []netip.Prefix, limits *configured) *group {
	h := fnv.New64a()
	h.Write([]byte(name))
	p.groups[name] = &group{name, h.Sum64(), prefixes, limits}
	return p.groups[name]
}

// Networks returns the protected space.
func (p *Plan) Networks() []netip.Prefix { return p.roots }

// Protects reports whether all of a prefix is protected.
func (p *Plan) Protects(prefix netip.Prefix) bool { return p.rootOf(prefix.Masked()) >= 0 }

// coverage is the targets that a Plan has. Both lists are sorted.
type coverage struct {
	Networks []netip.Prefix `json:"networks"`
	Groups   []string       `json:"groups"`
}

func (p *Plan) coverage() coverage { return coverage{p.roots, slices.Sorted(maps.Keys(p.groups))} }

func (c *coverage) has(t *target) bool {
	if t.group == nil {
		return indexAround(c.Networks, t.prefix) >= 0
	}
	_, found := slices.BinarySearch(c.Groups, t.group.name)
	return found
}

// labelsOf returns the network's name and the customer that all addresses of some prefixes have.
// Tenants see attacks by these, so what only a part has is left empty.
func (p *Plan) labelsOf(prefixes ...netip.Prefix) (name, customer string) {
	first := p.zoneOf(prefixes[0])
	if first == nil {
		return "", ""
	}
	name, customer = first.name, first.customer
	compare := func(z *zone) {
		if z == nil || z.name != name {
			name = ""
		}
		if z == nil || z.customer != customer {
			customer = ""
		}
	}
	for _, prefix := range prefixes {
		compare(p.zoneOf(prefix))
		for _, z := range p.zones.Subnets(prefix) {
			if compare(z); name == "" && customer == "" {
				return "", ""
			}
		}
	}
	return name, customer
}

func (p *Plan) rootOf(prefix netip.Prefix) int { return indexAround(p.roots, prefix) }

// zoneOf returns nil for a prefix that is not protected.
func (p *Plan) zoneOf(prefix netip.Prefix) *zone {
	z, _ := p.zones.LookupPrefix(prefix)
	return z
}
