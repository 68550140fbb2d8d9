package schemas

import (
	"cmp"
	"slices"
)

// What a column reads where a flow has no pointer.
var (
	noAttributes  Attributes
	noExporter    ExporterInfo
	noInterface   Interface
	noPlace       Place
	noNetwork     Network
	noCustomValue CustomValue
)

func (f *Flow) dstAttributes() *Attributes { return cmp.Or(f.DstAttributes, &noAttributes) }
func (f *Flow) srcAttributes() *Attributes { return cmp.Or(f.SrcAttributes, &noAttributes) }
func (f *Flow) exporter() *ExporterInfo    { return cmp.Or(f.ExporterInfo, &noExporter) }

// builtIn declares each column of the flows table. The tables, the insert
// block, JSON, the filter language and docs/reference/columns.md all derive from it.
var builtIn = slices.Concat(
	group("origin",
		declare("time", required, func(f *Flow) any { return &f.Time }, "When the collector received the flow."),
		declare("flow_start", 0, func(f *Flow) any { return &f.FlowStart }, "When the flow began, as its exporter says."),
		declare("flow_end", 0, func(f *Flow) any { return &f.FlowEnd }, "When the flow ended, as its exporter says."),
		declare("site", rolledUp, func(f *Flow) any { return &f.Site }, "The site that collected it."),
		declare("exporter", rolledUp|required|fewValues, func(f *Flow) any { return &f.Exporter }, "The exporter's address."),
		declare("sender", fewValues, func(f *Flow) any { return &f.Sender }, "The datagram's source address, which differs from the exporter's behind NAT or a replicator."),
		declare("flow_type", rolledUp, func(f *Flow) any { return &f.Type }, "The protocol that carried it."),
		declare("direction", rolledUp, func(f *Flow) any { return &f.Direction }, "Whether it was seen entering or leaving the exporter."),
		declare("reverse", 0, func(f *Flow) any { return &f.Reverse }, "True on the second row of a biflow."),
		declare("in_vrf", rolledUp, func(f *Flow) any { return &f.InVRF }, "The ingress VRF's number."),
		declare("out_vrf", rolledUp, func(f *Flow) any { return &f.OutVRF }, "The egress VRF's number."),
	),
	group("volume",
		declare("bytes", required, func(f *Flow) any { return &f.Bytes }, "Bytes as exported, not scaled. For sFlow, the sampled frame's length."),
		declare("ip_bytes", required, func(f *Flow) any { return &f.IPBytes }, "Bytes at the IP layer, not scaled. For a frame that holds no IP packet, its payload."),
		declare("frame_bytes", required, func(f *Flow) any { return &f.FrameBytes }, "Bytes as Ethernet frames, with padding and FCS, not scaled. On the wire, each packet takes 20 more."),
		declare("packets", required, func(f *Flow) any { return &f.Packets }, "Packets as exported, not scaled. For sFlow, 1."),
		declare("packet_size", replaceable, func(f *Flow) any { return &f.PacketSize }, "The mean IP length of the flow's packets."),
		declare("sampling_rate", required, func(f *Flow) any { return &f.SamplingRate }, "One packet in this many was sampled. 1 if unknown."),
		declare("sampling_source", 0, func(f *Flow) any { return &f.SamplingSource }, "Where the sampling rate came from."),
	),
	group("packet",
		declare("etype", rolledUp, func(f *Flow) any { return &f.EType }, "The EtherType: 2048 for IPv4, 34525 for IPv6."),
		declare("proto", rolledUp, func(f *Flow) any { return &f.Proto }, "The IP protocol: 6 for TCP, 17 for UDP."),
		declare("src_addr", 0, func(f *Flow) any { return &f.SrcAddr }, "The source address."),
		declare("dst_addr", 0, func(f *Flow) any { return &f.DstAddr }, "The destination address."),
		declare("src_port", 0, func(f *Flow) any { return &f.SrcPort }, "The source port."),
		declare("dst_port", 0, func(f *Flow) any { return &f.DstPort }, "The destination port."),
		declare("tcp_flags", 0, func(f *Flow) any { return &f.TCPFlags }, "The TCP flags seen, as bits: FIN 1, SYN 2, RST 4, PSH 8, ACK 16, URG 32."),
		declare("tos", 0, func(f *Flow) any { return &f.TOS }, "The type-of-service or traffic-class byte."),
		declare("ttl", 0, func(f *Flow) any { return &f.TTL }, "The time to live or hop limit."),
		declare("fragment", replaceable, func(f *Flow) any { return &f.Fragment }, "Which part of a fragmented IP packet it is, where the exporter says."),
		declare("icmp_type", 0, func(f *Flow) any { return &f.ICMPType }, "The ICMP or ICMPv6 type."),
		declare("icmp_code", 0, func(f *Flow) any { return &f.ICMPCode }, "The ICMP or ICMPv6 code."),
		declare("src_mac", 0, func(f *Flow) any { return &f.SrcMAC }, "The source Ethernet address, in lower case with colons."),
		declare("dst_mac", 0, func(f *Flow) any { return &f.DstMAC }, "The destination Ethernet address, in lower case with colons."),
		declare("src_vlan", 0, func(f *Flow) any { return &f.SrcVLAN }, "The ingress VLAN."),
		declare("dst_vlan", 0, func(f *Flow) any { return &f.DstVLAN }, "The egress VLAN."),
		declare("mpls_labels", 0, func(f *Flow) any { return &f.MPLSLabels }, "The MPLS labels, outermost first."),
		declare("forwarding_status", rolledUp, func(f *Flow) any { return &f.ForwardingStatus }, "As in RFC 7270: 64 to 127 forwarded, 128 to 191 dropped, 192 to 255 consumed."),
		declare("src_addr_nat", 0, func(f *Flow) any { return &f.SrcAddrNAT }, "The source address after NAT."),
		declare("dst_addr_nat", 0, func(f *Flow) any { return &f.DstAddrNAT }, "The destination address after NAT."),
		declare("src_port_nat", 0, func(f *Flow) any { return &f.SrcPortNAT }, "The source port after NAT."),
		declare("dst_port_nat", 0, func(f *Flow) any { return &f.DstPortNAT }, "The destination port after NAT."),
	),
	group("routing",
		declare("in_vrf_name", replaceable, func(f *Flow) any { return &f.InVRFName }, "The ingress VRF's name, from the exporter, its router or rib.vrfs."),
		declare("out_vrf_name", replaceable, func(f *Flow) any { return &f.OutVRFName }, "The egress VRF's name."),
		declare("src_prefix", 0, func(f *Flow) any { return &f.SrcPrefix }, "The prefix of the route to the source."),
		declare("dst_prefix", 0, func(f *Flow) any { return &f.DstPrefix }, "The prefix of the route to the destination."),
		declare("src_as", rolledUp, func(f *Flow) any { return &f.SrcAS }, "The source's AS number."),
		declare("dst_as", rolledUp, func(f *Flow) any { return &f.DstAS }, "The destination's AS number."),
		declare("dst_peer_as", rolledUp|replaceable, func(f *Flow) any { return &f.DstPeerAS }, "The first AS of the path to the destination."),
		declare("next_hop", fewValues, func(f *Flow) any { return &f.NextHop }, "The next hop towards the destination."),
		declare("dst_as_path", rolledUp, func(f *Flow) any { return &f.dstAttributes().ASPath }, "The AS path to the destination, nearest first."),
		declare("dst_communities", 0, func(f *Flow) any { return &f.dstAttributes().Communities }, "That route's communities, such as 65000:1."),
		declare("dst_large_communities", 0, func(f *Flow) any { return &f.dstAttributes().LargeCommunities }, "That route's large communities, such as 65000:1:2."),
		declare("src_communities", replaceable, func(f *Flow) any { return &f.srcAttributes().Communities }, "The communities of the route to the source."),
		declare("src_large_communities", replaceable, func(f *Flow) any { return &f.srcAttributes().LargeCommunities }, "That route's large communities."),
		declare("route_source", rolledUp, func(f *Flow) any { return &f.RouteSource }, "Where the destination's route or AS came from."),
		declare("src_rpki", rolledUp|replaceable, func(f *Flow) any { return &f.SrcRPKI }, "The RPKI state of the route to the source. Empty with no route or no RPKI data."),
		declare("dst_rpki", rolledUp|replaceable, func(f *Flow) any { return &f.DstRPKI }, "The RPKI state of the route to the destination."),
	),
	group("exporter",
		declare("exporter_name", rolledUp, func(f *Flow) any { return &f.exporter().Name }, "The exporter's name."),
		declare("exporter_group", rolledUp, func(f *Flow) any { return &f.exporter().Group }, "The exporter's group."),
		declare("exporter_role", rolledUp, func(f *Flow) any { return &f.exporter().Role }, "The exporter's role."),
		declare("exporter_region", rolledUp, func(f *Flow) any { return &f.exporter().Region }, "The exporter's region."),
		declare("exporter_tenant", rolledUp, func(f *Flow) any { return &f.exporter().Tenant }, "The exporter's tenant."),
	),
	interfaceColumns("in_if", "ingress",
		func(f *Flow) any { return &f.InIf },
		func(f *Flow) *Interface { return cmp.Or(f.InInterface, &noInterface) }),
	interfaceColumns("out_if", "egress",
		func(f *Flow) any { return &f.OutIf },
		func(f *Flow) *Interface { return cmp.Or(f.OutInterface, &noInterface) }),
	placeColumns("src", "source",
		func(f *Flow) *Place { return cmp.Or(f.SrcPlace, &noPlace) },
		func(f *Flow) *Network { return cmp.Or(f.SrcNetwork, &noNetwork) }),
	placeColumns("dst", "destination",
		func(f *Flow) *Place { return cmp.Or(f.DstPlace, &noPlace) },
		func(f *Flow) *Network { return cmp.Or(f.DstNetwork, &noNetwork) }),
	group("kafka",
		declare("kafka_partition", required, func(f *Flow) any { return &f.KafkaPartition }, "The partition of weir.flows that the flow came from."),
		declare("kafka_offset", required, func(f *Flow) any { return &f.KafkaOffset }, "Its record there. For data that waited for a template, the template's record."),
	),
)

func interfaceColumns(name, side string, index func(*Flow) any, of func(*Flow) *Interface) Columns {
	the := "The " + side + " interface's "
	return group("interface",
		declare(name, rolledUp, index, the+"index."),
		declare(name+"_name", rolledUp, func(f *Flow) any { return &of(f).Name }, the+"name."),
		declare(name+"_description", rolledUp, func(f *Flow) any { return &of(f).Description }, the+"description."),
		declare(name+"_speed", rolledUp, func(f *Flow) any { return &of(f).Speed }, the+"speed, in Mbit/s."),
		declare(name+"_boundary", rolledUp, func(f *Flow) any { return &of(f).Boundary }, the+"boundary: external, internal or empty."),
		declare(name+"_connectivity", rolledUp, func(f *Flow) any { return &of(f).Connectivity }, the+"kind of link, such as transit."),
		declare(name+"_provider", rolledUp, func(f *Flow) any { return &of(f).Provider }, the+"provider."),
	)
}

func placeColumns(name, end string, place func(*Flow) *Place, network func(*Flow) *Network) Columns {
	the := "The " + end + "'s "
	return group("place",
		declare(name+"_country", rolledUp, func(f *Flow) any { return &place(f).Country }, the+"country, as two letters."),
		declare(name+"_city", 0, func(f *Flow) any { return &place(f).City }, the+"city."),
		declare(name+"_net_name", rolledUp, func(f *Flow) any { return &network(f).Name }, the+"network, by your own name for it."),
		declare(name+"_net_role", rolledUp, func(f *Flow) any { return &network(f).Role }, "That network's role."),
		declare(name+"_net_site", rolledUp, func(f *Flow) any { return &network(f).Site }, "That network's site."),
		declare(name+"_net_tenant", rolledUp, func(f *Flow) any { return &network(f).Tenant }, "That network's tenant."),
	)
}
