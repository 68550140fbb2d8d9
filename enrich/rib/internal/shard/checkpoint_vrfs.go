package shard

import (
	"bytes"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// This part of a checkpoint, which format 1 lacks, holds what the router has shown
// of its views and VRFs. Its current routes are not enough to work that out again.

func (s *Shard) writeVRFs(e *encoder) {
	rd := func(e *encoder, rd schemas.RD) { e.number(uint64(rd)) }
	e.number(uint64(s.monitored[schemas.AdjInPost]), uint64(s.monitored[schemas.LocRIB]))
	writeMap(e, &s.v.byName,
		func(e *encoder, n vrfName) { e.text(n.name); e.flag(n.v6) },
		func(e *encoder, in Instance) { rd(e, in.RD); e.flag(in.Local) })
	writeMap(e, &s.v.names, rd, (*encoder).text)
	writeMap(e, &s.v.exports, rd, func(e *encoder, x Exports) { e.text(string(x.Any)); e.text(string(x.Common)) })
	writeMap(e, &s.v.locRIBs, rd, func(e *encoder, f families) { e.number(uint64(f)) })
}

func (s *Shard) readVRFs(d *decoder) {
	rd := func() schemas.RD { return schemas.RD(d.number()) }
	set := func() families { return families(d.below(1<<16, "families")) }
	s.monitored[schemas.AdjInPost], s.monitored[schemas.LocRIB] = set(), set()
	readMap(d, &s.v.byName, func() vrfName { return vrfName{d.text(), d.flag()} }, func() Instance { return Instance{rd(), d.flag()} })
	readMap(d, &s.v.names, rd, d.text)
	readMap(d, &s.v.exports, rd, func() Exports { return Exports{d.targets(), d.targets()} })
	readMap(d, &s.v.locRIBs, rd, set)
}

func writeMap[K, V comparable](e *encoder, m *datedMap[K, V], key func(*encoder, K), value func(*encoder, V)) {
	var entries [][]byte
	for k, d := range m.values {
		var entry encoder
		key(&entry, k)
		writeDated(&entry, d, value)
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, bytes.Compare)
	e.number(uint64(len(entries)))
	*e = append(*e, slices.Concat(entries...)...)
}

func readMap[K, V comparable](d *decoder, m *datedMap[K, V], key func() K, value func() V) {
	for n := d.count("VRFs"); n > 0 && d.err == nil; n-- {
		m.put(key(), readDated(d, value))
	}
}

func writeDated[V comparable](e *encoder, d dated[V], value func(*encoder, V)) {
	e.number(uint64(len(d)))
	for _, c := range d {
		e.number(uint64(c.from))
		value(e, c.value)
	}
}

func readDated[V comparable](d *decoder, value func() V) (changes dated[V]) {
	for n := d.count("changes"); n > 0 && d.err == nil; n-- {
		changes = append(changes, change[V]{d.time(), value()})
	}
	return changes
}

// upgrade derives, for a checkpoint of format 1, what can be. The targets of its
// VPN routes are lost, so their tables are outdated until they end.
func (s *Shard) upgrade() {
	for _, way := range s.v.vias {
		if way.rd != 0 {
			s.v.tables[way.table].outdated = true
		}
	}
	for _, t := range s.v.tables {
		if !t.stale {
			s.monitored[t.rib] |= familyOf(t.family)
		}
	}
	s.nameVRFs(0)
	s.derive(0)
}

// Outdated reports whether the present session has VPN routes that lack their
// targets. Only a new session brings those.
func (s *Shard) Outdated() bool {
	return slices.ContainsFunc(s.v.tables, func(t table) bool { return t.outdated && !t.ended && !t.stale })
}
