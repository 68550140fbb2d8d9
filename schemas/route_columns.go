package schemas

// RouteColumns returns the columns of the routes table, in order. They have no Field.
func RouteColumns() Columns {
	const text, address, texts = "LowCardinality(String)", "LowCardinality(IPv6)", "Array(LowCardinality(String))"
	return Columns{
		{Name: "time", Kind: KindTime, Type: "DateTime64(6, 'UTC')", Doc: "When the collector received the change."},
		{Name: "site", Kind: KindText, Type: text, Doc: "The site that collected it."},
		{Name: "router", Kind: KindAddress, Type: address, Doc: "The source address of the BMP session. Unknown for routes from an MRT file."},
		{Name: "action", Kind: KindText, Type: text, Doc: "announce, withdraw, peer_up or peer_down."},
		{Name: "peer_addr", Kind: KindAddress, Type: address, Doc: "The BGP neighbour's address."},
		{Name: "peer_as", Kind: KindNumber, Type: "UInt32", Doc: "The neighbour's AS number."},
		{Name: "peer_rd", Kind: KindText, Type: text, Doc: "The distinguisher of the neighbour's VRF. Empty for the global table."},
		{Name: "rib", Kind: KindText, Type: text, Doc: "adj-in-pre, adj-in-post, adj-out-pre, adj-out-post or loc."},
		{Name: "family", Kind: KindText, Type: text, Doc: "The address family, such as ipv4-unicast, ipv6-vpn, ipv4-labeled or evpn."},
		{Name: "rd", Kind: KindText, Type: text, Doc: "A VPN route's distinguisher."},
		{Name: "prefix", Kind: KindPrefix, Type: "String", Doc: "The route's prefix. Empty on a row about a peer."},
		{Name: "path_id", Kind: KindNumber, Type: "UInt32", Doc: "The ADD-PATH identifier."},
		{Name: "next_hop", Kind: KindAddress, Type: address, Doc: "The announced next hop."},
		{Name: "as_path", Kind: KindNumberList, Type: "Array(UInt32)", Doc: "The AS path, nearest first, without confederation segments."},
		{Name: "communities", Kind: KindTextList, Type: texts, Doc: "The communities, such as 65000:1."},
		{Name: "large_communities", Kind: KindTextList, Type: texts, Doc: "The large communities, such as 65000:1:2."},
		{Name: "origin", Kind: KindNumber, Type: "UInt8", Doc: "The ORIGIN attribute: 0 IGP, 1 EGP, 2 incomplete."},
		{Name: "local_pref", Kind: KindNumber, Type: "UInt32", Doc: "The local preference, or 100 if the route has none."},
		{Name: "med", Kind: KindNumber, Type: "UInt32", Doc: "The multi-exit discriminator."},
		{Name: "path_length", Kind: KindNumber, Type: "UInt16", Doc: "The AS path's length as route selection counts it."},
		{Name: "label", Kind: KindNumber, Type: "UInt32", Doc: "The innermost MPLS label."},
		{Name: "peer_type", Kind: KindNumber, Type: "UInt8", Doc: "The BMP peer type: 0 global, 1 in a VRF, 2 local instance, 3 Loc-RIB."},
		{Name: "peer_bgp_id", Kind: KindAddress, Type: address, Doc: "The neighbour's BGP identifier."},
		{Name: "local_addr", Kind: KindAddress, Type: address, Doc: "On a peer_up row, the router's own address on that BGP session."},
		{Name: "local_as", Kind: KindNumber, Type: "UInt32", Doc: "On a peer_up row, the router's own AS on that BGP session."},
		{Name: "local_bgp_id", Kind: KindAddress, Type: address, Doc: "On a peer_up row, the router's own BGP identifier."},
		{Name: "kafka_partition", Kind: KindNumber, Type: "UInt32", Doc: "The partition of weir.bmp that the change came from."},
		{Name: "kafka_offset", Kind: KindNumber, Type: "UInt64", Doc: "Its record there."},
		{Name: "position", Kind: KindNumber, Type: "UInt32", Doc: "Its place within that record. Order one router's changes by time, kafka_offset and this."},
		{Name: "origin_as", Kind: KindNumber, Type: "UInt32", Doc: "The AS that announced the route: the path's last, or the one before a final set. 0 if the path names none."},
		{Name: "ends_in_set", Kind: KindBool, Type: "Bool", Doc: "The AS path ends in an AS_SET."},
		{Name: "confederation_path", Kind: KindNumberList, Type: "Array(UInt32)", Doc: "The member ASes of our confederation that the route has crossed. They are not in as_path."},
		{Name: "route_targets", Kind: KindTextList, Type: texts, Doc: "A VPN route's targets, such as 65000:1."},
		{Name: "table_name", Kind: KindText, Type: text, Doc: "On a peer_up row, the name of the neighbour's VRF, if the router gives it."},
		{Name: "peer_link", Kind: KindText, Type: text, Doc: "The AS and BGP identifier of a neighbour whose address, such as a link-local one, others may share."},
	}
}
