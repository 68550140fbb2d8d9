package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The modes of mitigation.
const (
	ModeSuggest   = "suggest"
	ModeApprove   = "approve"
	ModeAutomatic = "automatic"
)

// MinRuleDuration is the shortest life of a rule.
const MinRuleDuration = time.Second

// Mitigation sets what Weir announces against attacks, and to whom.
type Mitigation struct {
	Mode   string           `koanf:"mode" doc:"suggest announces nothing. approve announces what an admin approves or blocks. automatic also announces its own rules. The last two need collect.allow."`
	Method string           `koanf:"method" doc:"flowspec or blackhole: how an attack is stopped, unless a person chooses."`
	AS     ASN              `koanf:"as" doc:"Weir's AS number in these sessions."`
	Peers  []MitigationPeer `koanf:"peers" doc:"The routers that Weir connects to, and sends its rules."`

	RouterID        netip.Addr    `koanf:"router_id" doc:"Weir's BGP identifier. By default it is the session's local IPv4 address."`
	GracefulRestart time.Duration `koanf:"graceful_restart" doc:"How long routers are asked to keep the rules while Weir is down. With 0 they drop them when the session ends."`

	NeverBlock   []Subnet      `koanf:"never_block" doc:"Addresses and prefixes that no rule may name or cover. The peers' addresses count too."`
	MaxRules     int           `koanf:"max_rules" doc:"The most BGP routes in force at once."`
	ShortestIPv4 int           `koanf:"shortest_ipv4" doc:"The shortest IPv4 prefix that a rule may have as its target."`
	ShortestIPv6 int           `koanf:"shortest_ipv6" doc:"The shortest IPv6 prefix that a rule may have as its target."`
	Duration     time.Duration `koanf:"duration" doc:"How long a rule lasts after the last sign that it is needed."`
	MaxDuration  time.Duration `koanf:"max_duration" doc:"The longest that a rule lasts, even if it still drops traffic."`
	KeepPPS      Rate          `koanf:"keep_pps" doc:"With no attack under way, a rule is kept while routers report that they drop this many of its packets a second."`

	FlowSpec  FlowSpec  `koanf:"flowspec"`
	Blackhole Blackhole `koanf:"blackhole"`
}

// FlowSpec sets the attributes of FlowSpec routes.
type FlowSpec struct {
	Communities []Community `koanf:"communities" doc:"The communities of FlowSpec routes."`
}

// Blackhole sets the attributes of blackhole routes.
type Blackhole struct {
	Communities []Community `koanf:"communities" doc:"The communities of blackhole routes: blackhole, no-export, no-advertise, or numbers such as 65000:666 or 65000:0:666."`
	NextHop     netip.Addr  `koanf:"next_hop" doc:"The next hop of IPv4 blackhole routes, which your routers discard."`
	NextHop6    netip.Addr  `koanf:"next_hop6" doc:"The next hop of IPv6 blackhole routes."`
}

// MitigationPeer is a router that takes Weir's rules.
type MitigationPeer struct {
	Address      BGPAddress  `koanf:"address" doc:"Its address, with a port if that is not 179."`
	AS           ASN         `koanf:"as" doc:"Its AS number. By default it is Weir's, which makes the session iBGP."`
	LocalAddress netip.Addr  `koanf:"local_address" doc:"The address to connect from."`
	Password     Secret      `koanf:"password" doc:"The TCP MD5 password. It needs Linux."`
	Only         string      `koanf:"only" doc:"flowspec or blackhole, to send it only those. By default it gets each family that it offers."`
	Communities  []Community `koanf:"communities" doc:"The communities of its blackhole routes, in place of the general ones."`
	NextHop      netip.Addr  `koanf:"next_hop" doc:"The next hop of its IPv4 blackhole routes, in place of the general one."`
	NextHop6     netip.Addr  `koanf:"next_hop6" doc:"The next hop of its IPv6 blackhole routes, in place of the general one."`
}

// BGPAddress is an address, and a port that is 179 unless it is given.
type BGPAddress struct{ netip.AddrPort }

// UnmarshalText reads an address, with or without a port.
func (a *BGPAddress) UnmarshalText(text []byte) error {
	full, err := netip.ParseAddrPort(string(text))
	if addr, bare := netip.ParseAddr(strings.Trim(string(text), "[]")); bare == nil {
		full = netip.AddrPortFrom(addr, 179)
	} else if err != nil && len(text) > 0 {
		return fmt.Errorf("%q is not an address, such as 192.0.2.1, 192.0.2.1:1179 or [2001:db8::1]:1179", text)
	}
	a.AddrPort = netip.AddrPortFrom(full.Addr().Unmap(), full.Port())
	return nil
}

// Community is a well-known name, or the numbers of a standard or a large community.
type Community string

var wellKnown = map[Community]string{"blackhole": "65535:666", "no-export": "65535:65281", "no-advertise": "65535:65282"}

// UnmarshalText reads a community.
func (c *Community) UnmarshalText(text []byte) error {
	if *c = Community(strings.ReplaceAll(strings.ToLower(string(text)), "_", "-")); c.Parts() == nil {
		return fmt.Errorf("%q is not blackhole, no-export, no-advertise or a community such as 65000:666; an AS above 65535 needs a large one, such as 4200000000:0:666", text)
	}
	return nil
}

// Parts returns two numbers for a standard community, and three for a large one.
func (c Community) Parts() (parts []uint32) {
	words := strings.Split(cmp.Or(wellKnown[c], string(c)), ":")
	for _, word := range words {
		n, err := strconv.ParseUint(word, 10, 16*min(max(len(words)-1, 1), 2))
		if err != nil || len(words) < 2 || len(words) > 3 {
			return nil
		}
		parts = append(parts, uint32(n))
	}
	return parts
}

func defaultMitigation() Mitigation {
	return Mitigation{
		Mode: ModeSuggest, Method: "flowspec", AS: 64496,
		MaxRules: 50, ShortestIPv4: 24, ShortestIPv6: 48, Duration: 10 * time.Minute, MaxDuration: day, KeepPPS: 1000,
		FlowSpec: FlowSpec{Communities: []Community{"no-export"}},
		Blackhole: Blackhole{
			Communities: []Community{"blackhole", "no-export"},
			NextHop:     netip.MustParseAddr("192.0.2.1"), NextHop6: netip.MustParseAddr("100::1"),
		},
	}
}

func (m *Mitigation) validate(allow []Subnet) error {
	const key = "detect.mitigation."
	mode := oneOf(key+"mode", &m.Mode, ModeSuggest, ModeApprove, ModeAutomatic)
	anyone := len(allow) == 0 || slices.ContainsFunc(allow, func(s Subnet) bool { return s.Bits() <= 0 })
	var seen []BGPAddress
	return errors.Join(
		cmp.Or(mode, require(m.Mode == ModeSuggest || !anyone, key+"mode",
			"%s needs collect.allow to name your routers, since anyone else could forge flows and have an address blocked", m.Mode)),
		oneOf(key+"method", &m.Method, "flowspec", "blackhole"),
		require(m.AS != 0, key+"as", "must not be 0"),
		require(!m.RouterID.IsValid() || m.RouterID.Is4() && !m.RouterID.IsUnspecified(), key+"router_id", "must be an IPv4 address"),
		require(m.GracefulRestart == 0 || m.GracefulRestart >= time.Second && m.GracefulRestart <= time.Hour, key+"graceful_restart", "must be 0, or from 1s to 1h"),
		subnetsGiven(key+"never_block", m.NeverBlock),
		require(m.MaxRules >= 1 && m.MaxRules <= 5000, key+"max_rules", "%d must be from 1 to 5000", m.MaxRules),
		require(m.ShortestIPv4 >= 8 && m.ShortestIPv4 <= 32, key+"shortest_ipv4", "%d must be from 8 to 32", m.ShortestIPv4),
		require(m.ShortestIPv6 >= 16 && m.ShortestIPv6 <= 128, key+"shortest_ipv6", "%d must be from 16 to 128", m.ShortestIPv6),
		require(m.Duration >= MinRuleDuration, key+"duration", "%v must be at least %v, since every rule expires", m.Duration, MinRuleDuration),
		require(m.MaxDuration >= m.Duration, key+"max_duration", "%v must be at least the duration, %v", m.MaxDuration, m.Duration),
		require(m.KeepPPS > 0, key+"keep_pps", "must be more than 0"),
		fewCommunities(key+"flowspec.communities", m.FlowSpec.Communities),
		fewCommunities(key+"blackhole.communities", m.Blackhole.Communities),
		nextHops(key+"blackhole", m.Blackhole.NextHop, m.Blackhole.NextHop6),
		each(key+"peers", m.Peers, func(p *MitigationPeer, key string) error {
			twice := slices.Contains(seen, p.Address)
			seen = append(seen, p.Address)
			return errors.Join(
				require(p.Address.IsValid(), key+".address", "give the router's address"),
				require(!twice, key+".address", "%v is listed twice", p.Address),
				require(!p.LocalAddress.IsValid() || p.LocalAddress.Is4() == p.Address.Addr().Is4(), key+".local_address", "must be of the same family as the address"),
				require(len(p.Password) <= maxMD5Password, key+".password", "must have at most %d bytes", maxMD5Password),
				optionalOneOf(key+".only", &p.Only, "flowspec", "blackhole"),
				fewCommunities(key+".communities", p.Communities),
				nextHops(key, cmp.Or(p.NextHop, m.Blackhole.NextHop), cmp.Or(p.NextHop6, m.Blackhole.NextHop6)))
		}),
	)
}

// fewCommunities keeps an UPDATE far below BGP's limit on a message.
func fewCommunities(key string, list []Community) error {
	return errors.Join(require(len(list) <= 100, key, "must have at most 100 communities"),
		require(!slices.Contains(list, ""), key, "must not have an empty community"))
}

func nextHops(key string, v4, v6 netip.Addr) error {
	return errors.Join(require(v4.Is4(), key+".next_hop", "must be an IPv4 address"), require(v6.Is6(), key+".next_hop6", "must be an IPv6 address"))
}
