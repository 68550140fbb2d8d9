package shard

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
)

// A checkpoint is a header and a body. docs/internals/rib.md gives the layout.
const (
	checkpointMagic   = "WRIB"
	checkpointVersion = 2
	headerLen         = 17 // magic(4) version(1) body length(8) CRC-32C of the body(4)

	prefixIsV6 = 4 // beside the shape flags, in a prefix's flag byte
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checkpoint writes the router as it is now, without history.
func (s *Shard) Checkpoint(w io.Writer) error {
	s.derive(s.now)
	c := checkpointer{
		Shard:    s,
		tableIDs: make([]int, len(s.v.tables)),
		viaIDs:   make([]int, len(s.v.vias)),
		attrIDs:  make([]uint32, len(s.pool.words)/attrHeader+1),
	}
	head := c.session()
	routes, prefixes := c.routes()
	for _, n := range []int{c.viaCount, c.attrCount, len(c.attrs) / 4, prefixes, s.liveWords} {
		head.number(uint64(n))
	}
	parts := [][]byte{nil, head, c.vias, c.attrs, routes}
	size, sum := 0, uint32(0)
	for _, part := range parts {
		size, sum = size+len(part), crc32.Update(sum, castagnoli, part)
	}
	parts[0] = binary.LittleEndian.AppendUint64(append([]byte(checkpointMagic), checkpointVersion), uint64(size))
	parts[0] = binary.LittleEndian.AppendUint32(parts[0], sum)
	for _, part := range parts {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// checkpointer numbers vias and attribute sets as routes first use them.
type checkpointer struct {
	*Shard
	tableIDs            []int
	viaIDs              []int    // the number plus 1
	attrIDs             []uint32 // by offset/attrHeader: the number plus 1
	vias, attrs         encoder
	viaCount, attrCount int
}

func (c *checkpointer) session() encoder {
	history := c.v.History
	if n := len(c.v.timeline); n > 0 {
		history = max(history, c.v.timeline[n-1].time)
	}
	for i := range c.v.tables {
		if t := &c.v.tables[i]; t.ended {
			history = max(history, t.until)
		}
	}
	var e encoder
	e.text(c.v.Name)
	e.flag(c.v.Closed)
	e.number(uint64(c.now), uint64(c.end), uint64(c.staleUntil), uint64(history), uint64(c.localAS), c.v.Updates, c.v.Refused)
	e.number(uint64(len(c.v.Peers)))
	tables := 0
	for _, p := range c.v.Peers {
		info := p.Info.Load()
		e.peer(info.ID)
		e.text(info.TableName)
		e.flag(info.Up)
		e.addr(info.localAddr)
		e.addr(info.localID)
		e.number(uint64(info.localAS), uint64(p.downAt), p.Updates.Load(), uint64(len(p.tables)))
		for _, i := range p.tables {
			t := &c.v.tables[i]
			e.peer(t.id)
			e.number(uint64(t.until), uint64(t.ownAS), uint64(t.rib), uint64(t.family))
			e.flag(t.external)
			e.flag(t.stale)
			e.flag(t.outdated)
			writeDated(&e, t.superseded, (*encoder).flag)
			c.tableIDs[i] = tables
			tables++
		}
	}
	c.writeVRFs(&e)
	return e
}

// routes lists the prefixes in address order, in which an index is built fastest.
func (c *checkpointer) routes() (e encoder, prefixes int) {
	const idBits = 24
	trie, order := c.v.Index.Load(), make([]uint64, 0, c.v.Prefixes)
	for id := range c.v.each {
		// The order is only for speed, so the first bits of IPv6 will do.
		key, bits := trie.Prefix(id)
		rank := key.Hi>>(idBits+1) | uint64(bits)
		if key.V6 {
			rank = key.Hi>>(idBits+1) | 1<<(63-idBits)
		}
		order = append(order, rank<<idBits|uint64(id))
	}
	slices.Sort(order)
	e = make(encoder, 0, 3*c.liveWords)
	for _, entry := range order {
		id := uint32(entry % (1 << idBits))
		v := c.v.version(c.v.Head(id))
		if c.without(v, routeKey{}); len(c.list) == 0 {
			continue
		}
		prefixes++
		key, bits := trie.Prefix(id)
		flags := byte(v[versionShape] & (shapeWide | shapeMED))
		if key.V6 {
			flags |= prefixIsV6
		}
		e = append(e, flags, byte(bits))
		e.key(key, bits)
		e.number(uint64(len(c.list)))
		for _, r := range c.list {
			e.number(c.viaNumber(r.via), c.attrNumber(r.attrs))
			if v[versionShape]&shapeWide != 0 {
				e.number(uint64(r.PathID), uint64(r.Label))
			}
		}
	}
	return e, prefixes
}

func (c *checkpointer) viaNumber(id uint32) uint64 {
	if c.viaIDs[id] == 0 {
		way := c.v.vias[id]
		c.vias.number(uint64(c.tableIDs[way.table]), uint64(way.rd))
		c.vias.addr(way.hop)
		c.vias.text(string(way.targets))
		c.viaCount++
		c.viaIDs[id] = c.viaCount
	}
	return uint64(c.viaIDs[id] - 1)
}

func (c *checkpointer) attrNumber(offset uint32) uint64 {
	id := &c.attrIDs[offset/attrHeader]
	if *id == 0 {
		for _, word := range c.pool.at(offset) {
			c.attrs = binary.LittleEndian.AppendUint32(c.attrs, word)
		}
		c.attrCount++
		*id = uint32(c.attrCount)
	}
	return uint64(*id - 1)
}
