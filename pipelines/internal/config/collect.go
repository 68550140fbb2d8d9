package config

import "errors"

// Collect sets the listeners that routers send to.
type Collect struct {
	FlowListen   []string `koanf:"flow_listen" doc:"UDP addresses for NetFlow, IPFIX and sFlow. Each takes any of them."`
	BMPListen    string   `koanf:"bmp_listen" doc:"The TCP address for BMP. Empty turns it off."`
	Allow        []Subnet `koanf:"allow" doc:"Addresses and prefixes that may send. Empty allows all."`
	Sockets      int      `koanf:"sockets" doc:"Sockets, each with its own reader, for each flow address."`
	SocketBuffer Size     `koanf:"socket_buffer" doc:"The kernel's receive buffer for each socket. Without CAP_NET_ADMIN, Linux caps it at net.core.rmem_max."`
	Buffer       Size     `koanf:"buffer" doc:"How much flow data waits in memory while Kafka is away. BMP has as much again."`
	MaxSessions  int      `koanf:"max_sessions" doc:"The most BMP sessions at once."`
}

func defaultCollect() Collect {
	return Collect{
		FlowListen:   []string{":2055", ":4739", ":6343"},
		BMPListen:    ":10179",
		Sockets:      1,
		SocketBuffer: 32 << 20,
		Buffer:       256 << 20,
		MaxSessions:  4096,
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
	)
}
