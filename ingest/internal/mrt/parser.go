package mrt

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weirflow/weir/ingest/internal/bgpmsg"
	"github.com/weirflow/weir/schemas"
)

// The subtypes of TABLE_DUMP_V2 that Weir reads.
const (
	peerIndexTable    = 1
	ribIPv4           = 2
	ribIPv6           = 4
	ribGeneric        = 6
	ribIPv4AddPath    = 8
	ribIPv6AddPath    = 10
	ribGenericAddPath = 12
)

// The subtypes of BGP4MP. The others hold what the dumping router sent, not what
// it learnt.
const (
	stateChange       = 0
	message           = 1
	entry             = 2 // obsolete, as is the next
	snapshot          = 3
	messageAS4        = 4
	stateChangeAS4    = 5
	messageAddPath    = 8
	messageAS4AddPath = 9
)

const (
	afiIPv6     = 2
	established = 6
)

type parser struct {
	index  []schemas.Peer
	update bgpmsg.Update
	out    schemas.RouteUpdate
	emit   func(*schemas.RouteUpdate)
}

// Parse emits the updates of a batch, and returns an error for each record that
// it skipped. A bad entry of a dump does not keep the others from being emitted.
func Parse(t schemas.Timestamp, batch []byte, emit func(u *schemas.RouteUpdate, dump bool)) (skipped []error) {
	var h header
	p := parser{emit: func(u *schemas.RouteUpdate) { emit(u, h.isDump()) }}
	for ; len(batch) > 0; batch = batch[h.length:] {
		var err error
		if len(batch) >= headerLen {
			h, err = parseHeader(batch)
		}
		if err != nil || len(batch) < max(h.length, headerLen) {
			return append(skipped, cmp.Or(err, errors.New("an MRT record is cut off")))
		}
		p.out = schemas.RouteUpdate{Time: t, RIB: schemas.AdjInPre}
		if err := p.record(h, &fields{rest: batch[headerLen:h.length]}); err != nil {
			skipped = append(skipped, err)
		}
	}
	return skipped
}

func (p *parser) record(h header, f *fields) error {
	switch {
	case h.kind == typeTableDump:
		return p.dumpV1(h.subtype == afiIPv6, f)
	case h.kind == typeTableDumpV2 && h.subtype == peerIndexTable:
		return p.peerIndex(f)
	case h.kind == typeTableDumpV2:
		return p.dumpV2(h.subtype, f)
	case h.kind == typeBGP4MPET:
		f.u32() // microseconds
		return p.bgp4mp(h.subtype, f)
	case h.kind == typeBGP4MP:
		return p.bgp4mp(h.subtype, f)
	}
	return fmt.Errorf("MRT records of type %d are not read", h.kind)
}

func (p *parser) dumpV1(ipv6 bool, f *fields) error {
	f.take(4) // view and sequence numbers
	addr := f.addr(ipv6)
	prefix, err := addr.Prefix(int(f.u8()))
	f.take(5) // status and age
	p.out.Peer.Addr = f.addr(ipv6).Unmap()
	p.out.Peer.AS = f.as(false)
	attrs := f.sized()
	if err := cmp.Or(f.err(), err); err != nil {
		return err
	}
	family := schemas.IPv4Unicast
	if ipv6 {
		family = schemas.IPv6Unicast
	}
	return p.entry(family, schemas.NLRI{Prefix: prefix}, attrs, true)
}

func (p *parser) peerIndex(f *fields) error {
	f.u32()   // the collector's id
	f.sized() // the view's name
	p.index = p.index[:0]
	for range f.u16() {
		kind := f.u8()
		peer := schemas.Peer{BGPID: f.addr(false), Addr: f.addr(kind&1 != 0).Unmap(), AS: f.as(kind&2 != 0)}
		if f.short {
			break
		}
		p.index = append(p.index, peer)
	}
	return f.err()
}

func (p *parser) dumpV2(subtype uint16, f *fields) error {
	f.u32() // sequence number
	var family schemas.Family
	switch subtype {
	case ribIPv4, ribIPv4AddPath:
		family = schemas.IPv4Unicast
	case ribIPv6, ribIPv6AddPath:
		family = schemas.IPv6Unicast
	case ribGeneric, ribGenericAddPath:
		family = bgpmsg.FamilyOf(f.u16(), f.u8())
	}
	if family == 0 {
		return nil
	}
	var id uint32
	if subtype == ribGenericAddPath { // RFC 8050, section 4.2
		id = f.u32()
	}
	route, rest, failed := bgpmsg.NextRoute(family, f.rest)
	if failed != nil || !route.Prefix.IsValid() {
		return failed
	}
	route.PathID, f.rest = id, rest
	for range f.u16() {
		peer := int(f.u16())
		f.u32() // age
		if subtype == ribIPv4AddPath || subtype == ribIPv6AddPath {
			route.PathID = f.u32()
		}
		attrs := f.sized()
		if f.short {
			break
		}
		if peer >= len(p.index) {
			failed = fmt.Errorf("peer %d is not in the index of %d", peer, len(p.index))
			continue
		}
		p.out.Peer = p.index[peer]
		failed = cmp.Or(p.entry(family, route, attrs, false), failed)
	}
	return cmp.Or(f.err(), failed)
}

func (p *parser) entry(family schemas.Family, route schemas.NLRI, attrs []byte, twoByteAS bool) error {
	if err := p.update.DecodeEntry(family, route, attrs, twoByteAS); err != nil {
		return fmt.Errorf("%v from %v: %w", route.Prefix, p.out.Peer.Addr, err)
	}
	p.update.Emit(&p.out, p.emit)
	return nil
}

func (p *parser) bgp4mp(subtype uint16, f *fields) error {
	var enc bgpmsg.Encoding
	switch subtype {
	case stateChange, message, messageAddPath:
		enc.TwoByteAS = true
	case stateChangeAS4, messageAS4, messageAS4AddPath:
	case entry:
		return errors.New("BGP4MP_ENTRY records are obsolete and not read; dump the table as TABLE_DUMP_V2")
	default:
		return nil
	}
	if subtype >= messageAddPath {
		enc.PathIDs = bgpmsg.AllFamilies
	}
	p.out.Peer.AS = f.as(!enc.TwoByteAS)
	localAS := f.as(!enc.TwoByteAS)
	enc.External = localAS != 0 && localAS != p.out.Peer.AS
	f.u16() // interface
	ipv6 := f.u16() == afiIPv6
	p.out.Peer.Addr = f.addr(ipv6).Unmap()
	f.addr(ipv6) // the collector's
	if subtype == stateChange || subtype == stateChangeAS4 {
		return p.stateChange(f)
	}
	kind, body, _, err := bgpmsg.Next(f.rest)
	if err == nil && kind == bgpmsg.TypeUpdate {
		if err = p.update.Decode(body, enc); err == nil {
			p.update.Emit(&p.out, p.emit)
		}
		if p.update.Fault != nil {
			err = fmt.Errorf("treated the routes from %v as withdrawn: %w", p.out.Peer.Addr, p.update.Fault)
		}
	}
	return cmp.Or(f.err(), err)
}

func (p *parser) stateChange(f *fields) error {
	switch before, after := f.u16(), f.u16(); {
	case f.short:
		return errCutOff
	case after == established:
		p.out.Action = schemas.PeerUp
		p.emit(&p.out)
	case before == established:
		p.out.Action = schemas.PeerDown
		p.emit(&p.out)
	}
	return nil
}
