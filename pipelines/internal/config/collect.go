package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// Collect sets the listeners that routers send to.
type Collect struct {
	FlowListen   []string `koanf:"flow_listen" doc:"UDP addresses for NetFlow, IPFIX and sFlow. Each address accepts all of these protocols."`
	BMPListen    string   `koanf:"bmp_listen" doc:"The TCP address for BMP. Empty turns it off."`
	Allow        []Subnet `koanf:"allow" doc:"Addresses and prefixes that may send. Empty allows all."`
	Sockets      int      `koanf:"sockets" doc:"How many sockets to open on each flow address. Each has its own reader."`
	SocketBuffer Size     `koanf:"socket_buffer" doc:"The kernel's receive buffer for each socket. Without CAP_NET_ADMIN, Linux caps it at net.core.rmem_max."`
	Buffer       Size     `koanf:"buffer" doc:"How much flow data waits in memory while Kafka is down. BMP has a separate buffer of the same size."`
	MaxSessions  int      `koanf:"max_sessions" doc:"The most BMP sessions at once, and the most BGP sessions."`

	Forward       []string `koanf:"forward" doc:"Other collectors, as host:port, that get a copy of each flow datagram."`
	ForwardSource string   `koanf:"forward_source" doc:"The source address of those copies. router uses each router's address, and needs CAP_NET_RAW. own uses this host's, for a network that drops packets with another source."`

	BGPListen string    `koanf:"bgp_listen" doc:"The TCP address for plain BGP, for routers that have no BMP. Empty turns it off."`
	BGPAS     ASN       `koanf:"bgp_as" doc:"The collector's AS number in BGP sessions."`
	BGPPeers  []BGPPeer `koanf:"bgp_peers" doc:"The routers that may open a BGP session. The longest matching subnet applies."`
}

// maxMD5Password is the kernel's limit on a TCP MD5 key.
const maxMD5Password = 80

// BGPPeer describes routers that send their routes over BGP.
type BGPPeer struct {
	Subnet   Subnet `koanf:"subnet" doc:"The address or prefix that their sessions come from."`
	AS       ASN    `koanf:"as" doc:"Their AS number. By default it is collect.bgp_as, which makes the sessions iBGP."`
	Password Secret `koanf:"password" doc:"The TCP MD5 password. It needs Linux."`
}

// BGPPeer returns the entry of BGPPeers that applies to an address.
func (c *Collect) BGPPeer(addr netip.Addr) (best BGPPeer, found bool) {
	for _, peer := range c.BGPPeers {
		if peer.Subnet.Contains(addr) && peer.Subnet.Bits() > best.Subnet.Bits() {
			best, found = peer, true
		}
	}
	return best, found
}

func defaultCollect() Collect {
	return Collect{
		FlowListen:    []string{":2055", ":4739", ":6343"},
		BMPListen:     ":10179",
		Sockets:       1,
		SocketBuffer:  32 << 20,
		Buffer:        256 << 20,
		MaxSessions:   4096,
		BGPAS:         64496,
		ForwardSource: "router",
	}
}

func (c *Collect) validate() error {
	return errors.Join(
		addresses("collect.flow_listen", c.FlowListen...),
		optionalAddress("collect.bmp_listen", c.BMPListen),
		require(c.Sockets >= 1 && c.Sockets <= 256, "collect.sockets", "%d must be from 1 to 256", c.Sockets),
		require(c.SocketBuffer > 0 && c.SocketBuffer <= 1<<30, "collect.socket_buffer", "must be from 1 byte to 1 GiB"),
		require(c.Buffer >= 1<<20, "collect.buffer", "%v must be at least 1 MiB", c.Buffer),
		positive("collect.max_sessions", c.MaxSessions),
		c.validateBGP(),
		c.validateForward(),
	)
}

func (c *Collect) validateForward() error {
	const key = "collect.forward"
	faults := []error{oneOf(key+"_source", &c.ForwardSource, "router", "own")}
	for i, target := range c.Forward {
		host, port, _ := net.SplitHostPort(target)
		number, err := strconv.ParseUint(port, 10, 16)
		faults = append(faults,
			require(host != "" && err == nil && number != 0, key, "%q must be host:port, such as 192.0.2.9:2055 or [2001:db8::9]:2055", target),
			require(!slices.Contains(c.Forward[:i], target), key, "%s is listed twice, and would count each flow twice", target))
	}
	return errors.Join(faults...)
}

func (c *Collect) validateBGP() error {
	faults := []error{
		optionalAddress("collect.bgp_listen", c.BGPListen),
		require(c.BGPAS != 0, "collect.bgp_as", "must not be 0"),
		require(c.BGPListen == "" || len(c.BGPPeers) > 0, "collect.bgp_peers", "is empty, so collect.bgp_listen would refuse every router; list your routers' subnets here"),
	}
	for i, peer := range c.BGPPeers {
		key := fmt.Sprintf("collect.bgp_peers[%d]", i)
		faults = append(faults,
			require(peer.Subnet.IsValid(), key+".subnet", "must be an address or a prefix"),
			require(len(peer.Password) <= maxMD5Password, key+".password", "must have at most %d bytes", maxMD5Password))
		for j, other := range c.BGPPeers {
			inside := peer.Subnet.Overlaps(other.Subnet.Prefix) && peer.Subnet.Bits() > other.Subnet.Bits()
			faults = append(faults,
				require(j >= i || peer.Subnet != other.Subnet, key+".subnet", "%v is listed twice", peer.Subnet),
				require(!inside || peer.Password != "" || other.Password == "", key+".password",
					"is needed, since %v has one and the kernel asks it of the whole subnet", other.Subnet))
		}
	}
	return errors.Join(faults...)
}
