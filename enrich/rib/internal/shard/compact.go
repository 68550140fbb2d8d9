package shard

import (
	"slices"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

// Release gives up the history before a time. The memory stays until Compact.
func (s *Shard) Release(before schemas.Timestamp) {
	before = min(before, Forever-1)
	s.derive(s.now)
	s.expire(before)
	// History moves only as far as the last change given up: a flow between
	// that and the time asked for still gets its exact routes.
	if n := firstAfter(s.v.timeline, before); n > 0 {
		s.v.History = max(s.v.History, s.v.timeline[n-1].time)
		if s.v.timeline = s.v.timeline[n:]; len(s.v.timeline) < n {
			s.v.timeline = append([]timePoint(nil), s.v.timeline...)
		}
	}
	for i := range s.v.tables {
		if until := s.v.tables[i].until; until <= before {
			s.v.History = max(s.v.History, until)
		}
		if kept, exact := s.v.tables[i].superseded.since(before); exact != 0 {
			s.editTable(uint32(i)).superseded, s.v.History = kept, max(s.v.History, exact)
		}
	}
	s.v.History = max(s.v.History, s.v.byName.release(before), s.v.names.release(before), s.v.exports.release(before), s.v.locRIBs.release(before))
	s.forgetPeers(before)
	s.dead = s.dead || s.end <= before
}

// Wasteful reports whether Compact would free a quarter of the routes' memory.
func (s *Shard) Wasteful() bool {
	const (
		worthwhile = 1 << 10 // words
		tableWords = 64      // a table, with a via or two
	)
	oldest := s.pointAt(s.now)
	if i := firstAfter(s.v.timeline, s.v.History); i < len(s.v.timeline) {
		oldest = s.v.timeline[i]
	}
	waste := int(oldest.offset - oldest.live)
	for i := range s.v.tables {
		if s.released(&s.v.tables[i]) {
			waste += tableWords + 2*s.tableRoutes[i]
		}
	}
	return waste > max(len(s.v.versions)/4, worthwhile) || s.attrsOutgrown()
}

func (s *Shard) released(t *table) bool { return t.ended && t.until <= s.v.History }

// attrsOutgrown catches churn that brings new attributes but few versions.
func (s *Shard) attrsOutgrown() bool {
	return 4*int64(len(s.pool.words)-2*s.keptAttrs) > s.limits.HistoryBytes
}

// capHistory gives up the oldest history once it outgrows its limit.
func (s *Shard) capHistory() {
	words := int(s.limits.HistoryBytes / 4)
	past := func() int { return len(s.v.versions) - s.liveWords }
	switch {
	case s.attrsOutgrown():
	case past() > words:
		keep := len(s.v.versions) - words/4
		if i := slices.IndexFunc(s.v.timeline, func(m timePoint) bool { return int(m.offset) >= keep }); i > 0 {
			s.Release(s.v.timeline[i-1].time)
		}
		if s.Compact(s.v.Index); past() <= words*3/4 {
			return
		}
	default:
		return
	}
	s.Release(s.now)
	s.Compact(s.v.Index)
}

// Compact builds the shard's next generation aside, on the given index, with
// nothing that only released history needs. Views keep the old one alive. It
// reports false, and changes nothing, if the prefixes do not fit the index.
func (s *Shard) Compact(x *index.Index) bool {
	base := s.v.At(0).limit
	c := newCopier(s, x, len(s.v.versions)-int(base))
	var later []uint64 // offset<<32 | id
	for id, offset := range s.v.each {
		for ; offset >= base; offset = s.v.version(offset)[versionPrev] {
			later = append(later, uint64(offset)<<32|uint64(id))
		}
		if !c.copy(id, s.v.version(offset)) {
			return false
		}
	}
	slices.Sort(later)
	next, timeline := c.to, s.v.timeline[firstAfter(s.v.timeline, s.v.History):]
	for _, entry := range later {
		offset := uint32(entry >> 32)
		for ; len(timeline) > 0 && timeline[0].offset <= offset; timeline = timeline[1:] {
			next.v.timeline = append(next.v.timeline, next.pointAt(timeline[0].time))
		}
		if !c.copy(uint32(entry), s.v.version(offset)) {
			return false
		}
	}
	c.finish()
	*s = *next
	return true
}

// copier moves versions to a new generation and renumbers what they refer to.
type copier struct {
	from, to *Shard
	trie     *index.Trie
	tables   []uint32 // the new number plus 1, or 0 for a released table
	vias     []uint32 // the new number plus 1, or 0 until first met
	attrs    []uint32 // by offset/attrHeader: the new offset, or 0 until first met
}

func newCopier(s *Shard, x *index.Index, history int) *copier {
	next := *s
	c := &copier{
		from: s, to: &next, trie: s.v.Index.Load(),
		tables: make([]uint32, len(s.v.tables)),
		vias:   make([]uint32, len(s.v.vias)),
		attrs:  make([]uint32, len(s.pool.words)/attrHeader+1),
	}
	next.v.Index, next.v.store = x, newStore(s.v.Prefixes, s.liveWords+s.liveWords/8+history)
	next.v.vias, next.v.tables, next.v.timeline, next.v.HasVRFs = nil, nil, nil, false
	next.pool, next.viaIDs, next.tableRoutes = newAttrPool(0), map[via]uint32{}, nil
	next.v.Prefixes, next.v.Known, next.liveWords, next.tablesShared = 0, 0, 0, false
	next.v.HasVPN, next.v.viaTags, next.viaRoutes, next.vrfVias = false, nil, nil, map[schemas.RD][]uint32{}
	next.v.Compactions++
	for i, t := range s.v.tables {
		if !s.released(&t) {
			next.v.tables, next.tableRoutes = append(next.v.tables, t), append(next.tableRoutes, s.tableRoutes[i])
			c.tables[i] = uint32(len(next.v.tables))
		}
	}
	return c
}

func (c *copier) copy(id uint32, v version) bool {
	to := c.to
	to.list = to.list[:0]
	for i := range v.len() {
		if r := v.route(i); c.tables[c.from.v.vias[r.via].table] != 0 {
			r.via, r.attrs = c.via(r.via), c.attrSet(r.attrs)
			to.list = append(to.list, r)
		}
	}
	if to.v.Index != c.from.v.Index {
		key, bits := c.trie.Prefix(id)
		if len(to.list) == 0 {
			id = to.v.Index.Load().Find(key, bits).ID()
		} else if id = to.v.Index.Add(key, bits).ID(); id == 0 {
			return false
		}
	}
	if old := to.v.version(to.v.Head(id)); old.len()+len(to.list) > 0 {
		to.push(id, old, v.hasMED())
	}
	return true
}

func (c *copier) via(old uint32) uint32 {
	if c.vias[old] == 0 {
		way := c.from.v.vias[old]
		way.table = c.tables[way.table] - 1
		c.vias[old] = c.to.viaID(way) + 1
		c.to.viaRoutes[c.vias[old]-1] = c.from.viaRoutes[old]
	}
	return c.vias[old] - 1
}

func (c *copier) attrSet(old uint32) uint32 {
	offset := &c.attrs[old/attrHeader]
	if *offset == 0 {
		*offset = c.to.pool.add(c.from.pool.at(old))
	}
	return *offset
}

// finish does what cannot be undone, since both generations share their peers.
func (c *copier) finish() {
	to := c.to
	for _, p := range to.v.Peers {
		for i, old := range p.tables {
			p.tables[i] = c.tables[old] - 1
		}
	}
	// The size was a guess, and far too high if a large peer went down.
	if used := len(to.v.versions); cap(to.v.versions) > 2*used {
		to.v.versions = moved(to.v.versions, used+used/8)
		to.v.heads = moved(to.v.heads, len(to.v.heads))
	}
	to.v.attrs, to.keptAttrs = to.pool.words, len(to.pool.words)
}
