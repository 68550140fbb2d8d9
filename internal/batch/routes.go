package batch

import (
	"fmt"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Routes is a batch for the routes table. Its zero value is empty.
type Routes struct {
	times                               []int64
	site, action, rib, family           coded
	router, peerAddr, nextHop           coded
	peerRD, rd                          coded
	communities                         communityLists
	largeCommunities                    largeLists
	peerAS, pathID, partition, position []uint32
	peerID, localAddr, localID          coded
	localAS, localPref, med, label      []uint32
	pathLength                          []uint16
	origin, peerType                    []uint8
	offset                              []int64
	prefix                              []byte
	asPath, confederationPath           numberLists
	originAS                            []uint32
	endsInSet                           []uint8
	targets, tableName, peerLink        coded
}

// Append adds a row for each route of the update, or one row if it is about a
// peer. An End-of-RIB marker adds none. Partition and offset name its Kafka record.
func (b *Routes) Append(router schemas.RouterID, u *schemas.RouteUpdate, partition int32, offset int64) {
	routes := u.Routes
	switch u.Action {
	case schemas.EndOfRIB:
		return
	case schemas.PeerUp, schemas.PeerDown:
		routes = make([]schemas.NLRI, 1)
	}
	var attributes schemas.Attributes
	if u.Attributes != nil {
		attributes = *u.Attributes
	}
	repeat := func(c *coded, key uint32) {
		for range routes {
			c.keys = append(c.keys, key)
		}
	}
	repeat(&b.site, b.site.textKey(router.Site))
	repeat(&b.action, b.action.textKey(u.Action.String()))
	repeat(&b.rib, b.rib.textKey(u.RIB.String()))
	repeat(&b.family, b.family.textKey(u.Family.String()))
	repeat(&b.router, b.router.addrKey(router.Addr))
	repeat(&b.peerAddr, b.peerAddr.addrKey(u.Peer.Addr))
	repeat(&b.nextHop, b.nextHop.addrKey(u.NextHop))
	repeat(&b.peerRD, b.peerRD.rdKey(u.Peer.RD))
	repeat(&b.peerID, b.peerID.addrKey(u.Peer.BGPID))
	repeat(&b.localAddr, b.localAddr.addrKey(u.LocalAddr))
	repeat(&b.localID, b.localID.addrKey(u.LocalBGPID))
	repeat(&b.tableName, b.tableName.textKey(u.TableName))
	var link string
	if u.Peer.MayShareAddr() {
		link = fmt.Sprint(u.Peer.AS, " ", u.Peer.BGPID)
	}
	repeat(&b.peerLink, b.peerLink.textKey(link))
	var endsInSet uint8
	if attributes.EndsInSet {
		endsInSet = 1
	}
	for _, r := range routes {
		var position uint32
		if last := b.Len() - 1; last >= 0 && b.offset[last] == offset {
			position = b.position[last] + 1
		}
		text := make([]byte, 0, 64)
		if r.Prefix.IsValid() {
			text = r.Prefix.AppendTo(text)
		}
		b.times = append(b.times, int64(u.Time)/int64(time.Microsecond))
		b.prefix = appendString(b.prefix, text)
		b.rd.keys = append(b.rd.keys, b.rd.rdKey(r.RD))
		b.peerAS = append(b.peerAS, u.Peer.AS)
		b.localAS = append(b.localAS, u.LocalAS)
		b.pathID = append(b.pathID, r.PathID)
		b.asPath.add(attributes.ASPath)
		b.confederationPath.add(u.ConfederationPath)
		b.originAS, b.endsInSet = append(b.originAS, attributes.OriginAS()), append(b.endsInSet, endsInSet)
		for _, target := range u.RouteTargets {
			b.targets.keys = append(b.targets.keys, b.targets.rdKey(schemas.RD(target)))
		}
		b.targets.ends = append(b.targets.ends, uint64(len(b.targets.keys)))
		b.communities.add(attributes.Communities)
		b.communities.resolve()
		b.largeCommunities.add(attributes.LargeCommunities)
		b.largeCommunities.resolve()
		b.origin = append(b.origin, attributes.Origin)
		b.localPref = append(b.localPref, attributes.LocalPref)
		b.med = append(b.med, attributes.MED)
		b.pathLength = append(b.pathLength, attributes.PathLength)
		b.label = append(b.label, r.Label)
		b.peerType = append(b.peerType, uint8(u.Peer.Type))
		b.partition = append(b.partition, uint32(partition))
		b.offset = append(b.offset, offset)
		b.position = append(b.position, position)
	}
}

func (c *coded) rdKey(rd schemas.RD) uint32 {
	key, isNew := c.key(id{lo: uint64(rd)})
	if isNew {
		text := ""
		if rd != 0 {
			text = rd.String()
		}
		c.values = appendString(c.values, text)
	}
	return key
}

// Len returns the number of rows.
func (b *Routes) Len() int { return len(b.times) }

// Reset empties the batch and keeps its memory.
func (b *Routes) Reset() {
	for _, c := range []*coded{
		&b.site, &b.action, &b.rib, &b.family, &b.router, &b.peerAddr, &b.nextHop,
		&b.peerRD, &b.rd, &b.communities.coded, &b.largeCommunities.coded, &b.peerID, &b.localAddr, &b.localID,
		&b.targets, &b.tableName, &b.peerLink,
	} {
		c.reset()
	}
	b.asPath.reset()
	b.confederationPath.reset()
	b.originAS, b.endsInSet = b.originAS[:0], b.endsInSet[:0]
	b.times, b.offset, b.prefix = b.times[:0], b.offset[:0], b.prefix[:0]
	b.peerAS, b.pathID, b.partition, b.position = b.peerAS[:0], b.pathID[:0], b.partition[:0], b.position[:0]
	b.localAS, b.localPref, b.med, b.label = b.localAS[:0], b.localPref[:0], b.med[:0], b.label[:0]
	b.pathLength, b.origin, b.peerType = b.pathLength[:0], b.origin[:0], b.peerType[:0]
}

// Table returns the name of the table that the rows are for.
func (*Routes) Table() string { return schemas.TableRoutes }

// Block returns the columns. One that holds only its default may be left out.
func (b *Routes) Block() []Column {
	var block []Column
	for _, c := range schemas.RouteColumns() {
		switch data := b.column(c.Name).(type) {
		case listColumn:
			block = data.appendTo(block, c.Name, c.Type)
		case []byte:
			block = appendFixed(block, c.Name, c.Type, data)
		}
	}
	return block
}

func (b *Routes) column(name string) any {
	return map[string]any{
		"time": raw(b.times), "site": &b.site, "router": &b.router, "action": &b.action,
		"peer_addr": &b.peerAddr, "peer_as": raw(b.peerAS), "peer_rd": &b.peerRD, "rib": &b.rib,
		"family": &b.family, "rd": &b.rd, "prefix": b.prefix, "path_id": raw(b.pathID), "next_hop": &b.nextHop,
		"as_path": &b.asPath, "communities": &b.communities, "large_communities": &b.largeCommunities,
		"origin": b.origin, "local_pref": raw(b.localPref), "med": raw(b.med), "path_length": raw(b.pathLength), "label": raw(b.label),
		"peer_type": b.peerType, "peer_bgp_id": &b.peerID, "local_addr": &b.localAddr, "local_as": raw(b.localAS), "local_bgp_id": &b.localID,
		"kafka_partition": raw(b.partition), "kafka_offset": raw(b.offset), "position": raw(b.position),
		"origin_as": raw(b.originAS), "ends_in_set": b.endsInSet, "confederation_path": &b.confederationPath,
		"route_targets": &b.targets, "table_name": &b.tableName, "peer_link": &b.peerLink,
	}[name]
}

// Count returns the number of rows in each period that has any, by its start.
func (b *Routes) Count(period time.Duration) map[time.Time]int {
	return countPeriods(b.times, time.Microsecond, period)
}
