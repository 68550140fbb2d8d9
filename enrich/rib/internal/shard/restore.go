package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/internal/prefetch"
	"github.com/weirflow/weir/schemas"
)

// ErrCheckpoint marks a checkpoint that is damaged or of another version.
var ErrCheckpoint = errors.New("unreadable RIB checkpoint")

// Restore reads one checkpoint, and not a byte more, into a new shard.
func Restore(r io.Reader, id schemas.RouterID, x *index.Index, limits Limits) (*Shard, error) {
	version, body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	s, d := New(id, x, limits), &decoder{rest: body, version: version}
	s.readSession(d)
	vias, sets, attrWords, prefixes := d.count("vias"), d.count("attribute sets"), d.count("attributes"), d.count("prefixes")
	words := int(min(d.number(), uint64(4*len(d.rest)))) // only a hint
	s.readVias(d, vias)
	links := &attrLinks{offsets: s.readAttrs(d, sets, attrWords)}
	if d.err != nil {
		return nil, d.err
	}
	x.Expect(prefixes)
	s.v.store = newStore(prefixes, words+words/8)
	var entries [256]index.Entry
	for ; prefixes > 0 && d.err == nil; prefixes -= len(entries) {
		s.readPrefixes(d, entries[:min(prefixes, len(entries))], links)
	}
	if len(d.rest) > 0 {
		d.fail("length")
	}
	if d.err != nil {
		return nil, d.err
	}
	for _, p := range s.v.Peers {
		s.recount(p, 0)
	}
	if version == 1 {
		s.upgrade()
	}
	return s, nil
}

func readBody(r io.Reader) (version byte, body []byte, err error) {
	var header [headerLen]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, fmt.Errorf("%w: reading the header: %w", ErrCheckpoint, err)
	}
	if string(header[:4]) != checkpointMagic {
		return 0, nil, fmt.Errorf("%w: it does not start with %q", ErrCheckpoint, checkpointMagic)
	}
	if header[4] < 1 || header[4] > checkpointVersion {
		return 0, nil, fmt.Errorf("%w: format version %d, and this release reads up to %d", ErrCheckpoint, header[4], checkpointVersion)
	}
	// The length is not trusted: the buffer grows only as bytes arrive.
	size := binary.LittleEndian.Uint64(header[5:])
	if b, ok := r.(*bytes.Buffer); ok && size <= uint64(b.Len()) {
		body = b.Next(int(size))
	}
	for uint64(len(body)) < size {
		have := len(body)
		step := int(min(size-uint64(have), uint64(max(7*have, 1<<18))))
		body = slices.Grow(body, step)[:have+step]
		if n, err := io.ReadFull(r, body[have:]); err != nil {
			return 0, nil, fmt.Errorf("%w: it ends after %d of %d bytes: %w", ErrCheckpoint, have+n, size, err)
		}
	}
	if crc32.Checksum(body, castagnoli) != binary.LittleEndian.Uint32(header[13:]) {
		return 0, nil, fmt.Errorf("%w: the checksum is wrong", ErrCheckpoint)
	}
	return header[4], body, nil
}

func (s *Shard) readSession(d *decoder) {
	s.v.Name, s.v.Closed = d.text(), d.flag()
	s.now, s.end, s.staleUntil, s.v.History = d.time(), d.time(), d.time(), d.time()
	s.localAS, s.v.Updates, s.v.Refused = d.word(), d.number(), d.number()
	peers := d.count("peers")
	if peers > s.limits.Peers {
		d.refuse(fmt.Errorf("%w: the checkpoint has %d peers, and one router may have %d", ErrLimit, peers, s.limits.Peers))
	}
	for ; peers > 0 && d.err == nil; peers-- {
		info := PeerInfo{d.peer(), d.text(), d.flag(), d.addr(), d.addr(), d.word()}
		if s.peers[info.ID.Key()] != nil {
			d.fail("peer")
		}
		p := s.addPeer(info)
		p.downAt = d.time()
		p.Updates.Store(d.number())
		for n := d.count("tables"); n > 0 && d.err == nil; n-- {
			t := table{
				peer: p, id: d.peer(), until: d.time(), ownAS: d.word(),
				rib:    schemas.RIBKind(d.below(len(ribRank), "RIB kind")),
				family: schemas.Family(d.below(256, "family")), external: d.flag(), stale: d.flag(),
			}
			if d.version > 1 {
				t.outdated, t.superseded = d.flag(), readDated(d, d.flag)
			}
			s.addTable(t)
		}
	}
	if d.version > 1 {
		s.readVRFs(d)
	}
}

func (s *Shard) readVias(d *decoder, n int) {
	for i := range n {
		way := via{table: d.below(len(s.v.tables), "table"), rd: schemas.RD(d.number()), hop: d.addr()}
		if d.version > 1 {
			way.targets = d.targets()
		}
		if d.err != nil {
			return
		}
		way.vrf = vrfOf(s.v.tables[way.table].id, way.rd)
		if int(s.viaID(way)) != i {
			d.fail("via")
		}
	}
}

// readAttrs returns the offset of each set.
func (s *Shard) readAttrs(d *decoder, sets, words int) []uint32 {
	raw := d.take(4 * words)
	if d.err != nil || sets*attrHeader > words {
		d.fail("attribute count")
		return nil
	}
	s.pool = newAttrPool(words + words/8)
	s.pool.words, s.pool.count = s.pool.words[:1+words], sets
	for i := range words {
		s.pool.words[1+i] = binary.LittleEndian.Uint32(raw[4*i:])
	}
	offsets, rest := make([]uint32, sets), attrSet(s.pool.words[1:])
	for i := range offsets {
		if len(rest) < attrHeader || len(rest) < rest.size() {
			d.fail("attribute set")
			return nil
		}
		offsets[i], rest = uint32(len(s.pool.words)-len(rest)), rest[rest.size():]
	}
	if len(rest) > 0 {
		d.fail("attribute count")
	}
	s.v.attrs, s.keptAttrs = s.pool.words, len(s.pool.words)
	return offsets
}

// attrLinks turns the checkpoint's numbers for attribute sets into offsets. It
// does many at a time, since each misses the cache.
type attrLinks struct {
	offsets        []uint32 // by number
	numbers, words []uint32 // the numbers still to convert, and where in the versions each belongs
}

func (l *attrLinks) fill(versions []uint32) {
	prefetch.Each(l.offsets, l.numbers, 0)
	for i, word := range l.words {
		versions[word] = l.offsets[l.numbers[i]]
	}
	l.numbers, l.words = l.numbers[:0], l.words[:0]
}

// readPrefixes reads as many prefixes as there are entries. No reader has the
// store yet, so it is written directly.
func (s *Shard) readPrefixes(d *decoder, entries []index.Entry, links *attrLinks) {
	at := uint32(len(s.v.versions))
	for i := s.readSingles(d, entries, links); i < len(entries); i++ {
		before := s.v.Routes
		s.readVersion(d, d.prefix(&entries[i]), links)
		if s.v.Routes == before+1 { // a router with several peers has few such prefixes, and runs of them
			i += s.readSingles(d, entries[i+1:], links)
		}
	}
	if s.v.Routes > s.limits.Routes {
		d.refuse(fmt.Errorf("%w: the checkpoint has more than %d routes for one router", ErrLimit, s.limits.Routes))
	}
	if d.err != nil {
		return
	}
	links.fill(s.v.versions)
	s.v.Index.AddEach(entries)
	var page []uint32 // of heads; ids mostly run on
	for i := range entries {
		id := entries[i].Ref.ID()
		if i == 0 || id>>pageBits != entries[i-1].Ref.ID()>>pageBits {
			page = s.v.pageOf(id)
		}
		head := &page[id%pageSize]
		if entries[i].Ref == 0 {
			d.refuse(fmt.Errorf("%w: %d distinct prefixes", ErrLimit, s.v.Index.Len()))
		} else if *head != 0 {
			d.fail("repeated prefix")
		}
		*head = at
		at += uint32(s.v.version(at).size())
	}
	s.v.Prefixes += len(entries)
	s.v.Known, s.liveWords = s.v.Prefixes, len(s.v.versions)-firstVersion
}

// readSingles is a fast path for the commonest prefixes: those with one route,
// no path id or label, and small numbers. It returns how many it has read. It
// stops before any other, and before one that is wrong.
func (s *Shard) readSingles(d *decoder, entries []index.Entry, links *attrLinks) (n int) {
	const (
		longest = 2 + 16 + 1 + 1 + 4 // flags and length, key, route count, via, attribute set
		size    = versionHeader + 2
	)
	b, words, vias := d.rest, s.v.versions, min(len(s.v.vias), 0x80)
	numbers, places := links.numbers, links.words
	var routes [0x80]int32 // by via
	for ; n < len(entries) && len(b) >= longest && len(words)+size <= cap(words); n++ {
		v6, bits := b[0] == prefixIsV6, int(b[1])
		if b[0]&^prefixIsV6 != 0 || bits > 128 || !v6 && bits > 32 {
			break
		}
		route := b[2+(bits+7)/8:]
		via := route[1]
		attrs, length := shortVarint(binary.LittleEndian.Uint32(route[2:]))
		if route[0] != 1 || int(via) >= vias || length > 4 || int(attrs) >= len(links.offsets) {
			break
		}
		e := &entries[n]
		e.Key, e.Bits = index.Key{Hi: binary.BigEndian.Uint64(b[2:]), Lo: binary.BigEndian.Uint64(b[10:]), V6: v6}.Masked(bits), bits
		numbers, places = append(numbers, attrs), append(places, uint32(len(words)+size-1))
		words = append(words, 0, 1<<shapeBits, uint32(via), 0)
		routes[via]++
		b = route[2+length:]
	}
	d.rest, s.v.versions, links.numbers, links.words = b, words, numbers, places
	for via := 0; n > 0 && via < vias; via++ {
		if routes[via] > 0 {
			s.count(Route{via: uint32(via)}, int(routes[via]))
		}
	}
	return n
}

func (s *Shard) readVersion(d *decoder, flags uint32, links *attrLinks) {
	n := int(d.below(MaxRoutesPerPrefix+1, "route count"))
	if n == 0 {
		d.fail("route count")
	}
	width := 2 + 2*int(flags&shapeWide)
	if len(s.v.versions)+versionHeader+n*width > cap(s.v.versions) {
		s.v.versions = grown(s.v.versions, versionHeader+n*width)
	}
	words := append(s.v.versions, 0, uint32(n)<<shapeBits|flags&(shapeWide|shapeMED))
	for range n {
		via, attrs := d.below(len(s.v.vias), "via"), d.below(len(links.offsets), "attribute set")
		if d.err != nil {
			return
		}
		s.count(Route{via: via}, 1)
		links.numbers, links.words = append(links.numbers, attrs), append(links.words, uint32(len(words)+1))
		if words = append(words, via, 0); width == 4 {
			words = append(words, d.word(), d.word())
		}
	}
	s.v.versions = s.v.versions[:len(words)]
}
