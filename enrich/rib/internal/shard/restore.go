package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

// ErrCheckpoint marks a checkpoint that is damaged or of another version.
var ErrCheckpoint = errors.New("unreadable RIB checkpoint")

// Restore reads one checkpoint, and not a byte more, into a new shard.
func Restore(r io.Reader, id schemas.RouterID, x *index.Index, limits Limits) (*Shard, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	s, d := New(id, x, limits), &decoder{rest: body}
	s.readSession(d)
	vias, sets, attrWords, prefixes := d.count("vias"), d.count("attribute sets"), d.count("attributes"), d.count("prefixes")
	words := int(min(d.number(), uint64(4*len(d.rest)))) // only a hint
	s.readVias(d, vias)
	offsets := s.readAttrs(d, sets, attrWords)
	if d.err != nil {
		return nil, d.err
	}
	x.Expect(prefixes)
	s.v.store = newStore(prefixes, words+words/8)
	for i := 0; i < prefixes && d.err == nil; i++ {
		s.readPrefix(d, offsets)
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
	return s, nil
}

func readBody(r io.Reader) ([]byte, error) {
	var header [headerLen]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, fmt.Errorf("%w: reading the header: %w", ErrCheckpoint, err)
	}
	if string(header[:4]) != checkpointMagic {
		return nil, fmt.Errorf("%w: it does not start with %q", ErrCheckpoint, checkpointMagic)
	}
	if header[4] != checkpointVersion {
		return nil, fmt.Errorf("%w: format version %d, and this release reads %d", ErrCheckpoint, header[4], checkpointVersion)
	}
	// The length is not trusted: the buffer grows only as bytes arrive.
	size := binary.LittleEndian.Uint64(header[5:])
	var body []byte
	for uint64(len(body)) < size {
		have := len(body)
		step := int(min(size-uint64(have), uint64(max(7*have, 1<<18))))
		body = slices.Grow(body, step)[:have+step]
		if n, err := io.ReadFull(r, body[have:]); err != nil {
			return nil, fmt.Errorf("%w: it ends after %d of %d bytes: %w", ErrCheckpoint, have+n, size, err)
		}
	}
	if crc32.Checksum(body, castagnoli) != binary.LittleEndian.Uint32(header[13:]) {
		return nil, fmt.Errorf("%w: the checksum is wrong", ErrCheckpoint)
	}
	return body, nil
}

func (s *Shard) readSession(d *decoder) {
	s.v.Name, s.v.Closed = d.text(), d.flag()
	s.now, s.end, s.settled, s.v.History = d.time(), d.time(), d.time(), d.time()
	s.localAS, s.v.Updates, s.v.Refused = d.word(), d.number(), d.number()
	peers := d.count("peers")
	if peers > s.limits.Peers {
		d.refuse(fmt.Errorf("%w: the checkpoint has %d peers, and one router may have %d", ErrLimit, peers, s.limits.Peers))
	}
	for ; peers > 0 && d.err == nil; peers-- {
		info := PeerInfo{d.peer(), d.text(), d.flag(), d.addr(), d.addr(), d.word()}
		if s.peers[keyOf(info.ID)] != nil {
			d.fail("peer")
		}
		p := s.addPeer(info)
		p.downAt = d.time()
		p.Updates.Store(d.number())
		for n := d.count("tables"); n > 0 && d.err == nil; n-- {
			s.addTable(table{
				peer: p, id: d.peer(), until: d.time(), ownAS: d.word(),
				rib:    schemas.RIBKind(d.below(len(ribRank), "RIB kind")),
				family: schemas.Family(d.below(256, "family")), external: d.flag(), stale: d.flag(),
			})
		}
	}
}

func (s *Shard) readVias(d *decoder, n int) {
	for i := range n {
		way := via{table: d.below(len(s.v.tables), "table"), rd: schemas.RD(d.number()), hop: d.addr()}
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
	s.pool = newAttrPool(sets, words+words/8)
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
		s.pool.link(offsets[i])
	}
	if len(rest) > 0 {
		d.fail("attribute count")
	}
	s.v.attrs, s.keptAttrs = s.pool.words, len(s.pool.words)
	return offsets
}

func (s *Shard) readPrefix(d *decoder, offsets []uint32) {
	flags, key, bits := d.prefix()
	s.list = s.list[:0]
	for range d.below(MaxRoutesPerPrefix+1, "route count") {
		r := Route{via: d.below(len(s.v.vias), "via"), attrs: d.below(len(offsets), "attribute set")}
		if flags&shapeWide != 0 {
			r.PathID, r.Label = d.word(), d.word()
		}
		if d.err != nil {
			return
		}
		r.attrs = offsets[r.attrs]
		s.list = append(s.list, r)
		s.count(r, 1)
	}
	if len(s.list) == 0 {
		d.fail("route count")
		return
	}
	if s.v.Routes > s.limits.Routes {
		d.refuse(fmt.Errorf("%w: the checkpoint has more than %d routes for one router", ErrLimit, s.limits.Routes))
		return
	}
	switch id := s.v.Index.Add(key, bits).ID(); {
	case id == 0:
		d.refuse(fmt.Errorf("%w: %d distinct prefixes", ErrLimit, s.v.Index.Len()))
	case s.v.Head(id) != 0:
		d.fail("repeated prefix")
	default:
		s.push(id, s.v.version(0), flags&shapeMED != 0)
	}
}

// decoder remembers its first failure, after which it reads zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) refuse(err error) {
	if d.err == nil {
		d.err, d.rest = err, nil
	}
}

func (d *decoder) fail(what string) {
	if d.err == nil {
		d.refuse(fmt.Errorf("%w: bad %s, %d bytes before the end", ErrCheckpoint, what, len(d.rest)))
	}
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail("number")
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) below(limit int, what string) uint32 {
	n := d.number()
	if n >= uint64(limit) || n > math.MaxUint32 {
		d.fail(what)
		return 0
	}
	return uint32(n)
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail("length")
		return nil
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

// count reads the number of some items, each of which takes a byte or more.
func (d *decoder) count(what string) int   { return int(d.below(len(d.rest), "number of "+what)) }
func (d *decoder) word() uint32            { return d.below(math.MaxInt, "number") }
func (d *decoder) flag() bool              { return d.below(2, "flag") == 1 }
func (d *decoder) time() schemas.Timestamp { return schemas.Timestamp(d.number()) }
func (d *decoder) text() string            { return string(d.take(d.count("bytes"))) }

func (d *decoder) addr() netip.Addr {
	b := d.take(d.count("bytes"))
	a, ok := netip.AddrFromSlice(b)
	if !ok && len(b) > 0 {
		d.fail("address")
	}
	return a
}

func (d *decoder) peer() schemas.Peer {
	return schemas.Peer{
		Type: schemas.PeerType(d.below(256, "peer type")), RD: schemas.RD(d.number()), AS: d.word(),
		Addr: d.addr(), BGPID: d.addr(),
	}
}

func (d *decoder) prefix() (flags byte, key index.Key, bits int) {
	head := d.take(2)
	if len(head) < 2 || head[1] > 128 || head[0]&prefixIsV6 == 0 && head[1] > 32 {
		d.fail("prefix")
		return 0, key, 0
	}
	flags, bits = head[0], int(head[1])
	var b [16]byte
	copy(b[:], d.take((bits+7)/8))
	return flags, index.Key{Hi: binary.BigEndian.Uint64(b[:]), Lo: binary.BigEndian.Uint64(b[8:]), V6: flags&prefixIsV6 != 0}, bits
}
