package routegen

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
)

// Network is a well-known AS with some of its address space.
type Network struct {
	Name     string
	AS       uint32
	Prefixes []netip.Prefix
}

// Popular lists networks that carry much of an ISP's traffic, roughly the
// busiest first. A Table gives their prefixes, and any within, their real origin.
var Popular = []Network{
	network("Google", 15169, "142.250.0.0/15", "172.217.0.0/16", "8.8.8.0/24", "2607:f8b0::/32"),
	network("Netflix", 2906, "45.57.0.0/17", "198.38.96.0/19", "2a00:86c0::/32"),
	network("Meta", 32934, "157.240.0.0/17", "31.13.64.0/18", "2a03:2880::/32"),
	network("Amazon", 16509, "13.32.0.0/15", "52.84.0.0/15", "2600:9000::/28"),
	network("Akamai", 20940, "23.32.0.0/11", "2.16.0.0/13", "2a02:26f0::/29"),
	network("Cloudflare", 13335, "104.16.0.0/13", "1.1.1.0/24", "2606:4700::/32"),
	network("Microsoft", 8075, "20.64.0.0/10", "40.64.0.0/10", "2603:1000::/25"),
	network("Apple", 714, "17.0.0.0/8", "2620:149::/32"),
	network("Fastly", 54113, "151.101.0.0/16", "2a04:4e42::/32"),
	network("Valve", 32590, "155.133.248.0/24", "162.254.192.0/21"),
	network("Hetzner", 24940, "88.198.0.0/16", "2a01:4f8::/32"),
	network("OVH", 16276, "51.68.0.0/16", "2001:41d0::/32"),
}

func network(name string, as uint32, prefixes ...string) Network {
	n := Network{Name: name, AS: as}
	for _, p := range prefixes {
		n.Prefixes = append(n.Prefixes, netip.MustParsePrefix(p))
	}
	return n
}

func popularAS(p netip.Prefix) uint32 {
	for _, n := range Popular {
		for _, own := range n.Prefixes {
			if own.Bits() <= p.Bits() && own.Contains(p.Addr()) {
				return n.AS
			}
		}
	}
	return 0
}

// lengths are the commonest prefix lengths of the Internet's table, in thousands.
var lengths = []struct {
	v6          bool
	bits, share int
}{
	{false, 24, 538}, {false, 23, 97}, {false, 22, 109}, {false, 21, 51}, {false, 20, 43}, {false, 19, 25},
	{false, 18, 14}, {false, 17, 8}, {false, 16, 13}, {false, 15, 2}, {false, 14, 1},
	{true, 48, 80}, {true, 44, 18}, {true, 40, 17}, {true, 36, 12}, {true, 32, 28}, {true, 29, 5},
}

// Prefixes makes up n distinct prefixes, sorted, with the Internet's mix of
// families and lengths. Those of Popular come first into the choice.
func Prefixes(seed uint64, n int) []netip.Prefix {
	rng := rand.New(rand.NewPCG(seed, 1))
	seen := make(map[netip.Prefix]bool, n)
	list := make([]netip.Prefix, 0, n)
	add := func(p netip.Prefix) {
		if len(list) < n && !seen[p] {
			seen[p], list = true, append(list, p)
		}
	}
	for _, network := range Popular {
		for _, p := range network.Prefixes {
			add(p)
		}
	}
	var shares []int // an index into lengths for each thousand
	for i, l := range lengths {
		shares = append(shares, slices.Repeat([]int{i}, l.share)...)
	}
	block4, block6 := randomBlock(rng, false), randomBlock(rng, true)
	for len(list) < n {
		if rng.IntN(12) == 0 { // real prefixes come in clusters
			block4, block6 = randomBlock(rng, false), randomBlock(rng, true)
		}
		l, block := lengths[shares[rng.IntN(len(shares))]], block4
		if l.v6 {
			block = block6
		}
		add(netip.PrefixFrom(RandomAddr(rng, block), l.bits).Masked())
	}
	slices.SortFunc(list, netip.Prefix.Compare)
	return list
}

// randomBlock returns a piece of public unicast space.
func randomBlock(rng *rand.Rand, v6 bool) netip.Prefix {
	if v6 {
		registry := []byte{0x24, 0x26, 0x28, 0x2a, 0x2c}[rng.IntN(5)]
		within := netip.PrefixFrom(netip.AddrFrom16([16]byte{registry}), 12)
		return netip.PrefixFrom(RandomAddr(rng, within), 36).Masked()
	}
	for {
		// These first bytes lead to private, loopback or documentation space.
		if first := byte(1 + rng.IntN(223)); !slices.Contains([]byte{10, 100, 127, 169, 172, 192, 198, 203}, first) {
			return netip.PrefixFrom(netip.AddrFrom4([4]byte{first, byte(rng.Uint32()), byte(rng.Uint32())}), 18).Masked()
		}
	}
}

// RandomAddr returns an address within a prefix.
func RandomAddr(rng *rand.Rand, p netip.Prefix) netip.Addr {
	b := p.Masked().Addr().As16()
	fixed := 128 - p.Addr().BitLen() + p.Bits()
	for i := fixed / 8; i < len(b); i++ {
		b[i] |= byte(rng.Uint32()) >> max(fixed-8*i, 0)
	}
	if p.Addr().Is4() {
		return netip.AddrFrom16(b).Unmap()
	}
	return netip.AddrFrom16(b)
}

// ReadPrefixes reads a gzipped file with one prefix on each line.
func ReadPrefixes(path string) ([]netip.Prefix, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var list []netip.Prefix
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		p, err := netip.ParsePrefix(lines.Text())
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, len(list)+1, err)
		}
		list = append(list, p.Masked())
	}
	return list, lines.Err()
}
