package ingest_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// These helpers write BGP and BMP by hand, so that tests don't lean on the
// library that the parser uses.

func hexBytes(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func be16(n int) []byte    { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func be32(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func sized16(parts ...[]byte) []byte {
	b := slices.Concat(parts...)
	return append(be16(len(b)), b...)
}

func bgpMessage(kind byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(bytes.Repeat([]byte{0xff}, 16), be16(19+len(body)), []byte{kind}, body)
}

// bgpOpen is from AS 64500 with id 192.0.2.1.
func bgpOpen(capabilities string) []byte {
	c := hexBytes(capabilities)
	return bgpMessage(1, hexBytes("04 fbf4 00b4 c0000201"), []byte{byte(len(c) + 2), 2, byte(len(c))}, c)
}

func bgpUpdate(withdrawn, announced string, attributes ...[]byte) []byte {
	return bgpMessage(2, sized16(hexBytes(withdrawn)), sized16(attributes...), hexBytes(announced))
}

func bgpAttribute(flags, kind byte, value string) []byte {
	return append([]byte{flags | 0x10, kind}, sized16(hexBytes(value))...)
}

func asPath(value string) []byte    { return bgpAttribute(0x40, 2, value) }
func mpReach(value string) []byte   { return bgpAttribute(0x80, 14, value) }
func mpUnreach(value string) []byte { return bgpAttribute(0x80, 15, value) }

var (
	viaHop  = bgpAttribute(0x40, 3, "c0000209")
	viaPath = asPath("02 02 0000fbf5 0000fbf6")
)

// withOrigin puts the mandatory ORIGIN last, where it yields to any other.
func withOrigin(withdrawn, announced string, attributes ...[]byte) []byte {
	return bgpUpdate(withdrawn, announced, append(attributes, bgpAttribute(0x40, 1, "02"))...)
}

func announcing(prefixes string) []byte { return withOrigin("", prefixes, viaPath, viaHop) }

func bmpMessage(version, kind byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat([]byte{version}, be32(uint32(6+len(body))), []byte{kind}, body)
}

type bmpPeer struct {
	kind, flags byte
	rd          uint64
	linkLocal   string // the AS and BGP id, in hex, of a peer at fe80::9
}

// header names peer 192.0.2.9 in AS 64501.
func (p bmpPeer) header() []byte {
	if p.linkLocal != "" {
		return slices.Concat([]byte{p.kind, p.flags | 0x80}, make([]byte, 8), hexBytes(local6+p.linkLocal), make([]byte, 8))
	}
	return slices.Concat([]byte{p.kind, p.flags}, binary.BigEndian.AppendUint64(nil, p.rd),
		make([]byte, 12), hexBytes("c0000209 0000fbf5 c0000209"), make([]byte, 8))
}

func (p bmpPeer) up(sent, received string, tlvs ...[]byte) []byte {
	return bmpMessage(3, 3, p.header(), make([]byte, 12), hexBytes("c0000202 00b3 c000"),
		bgpOpen(sent), bgpOpen(received), slices.Concat(tlvs...))
}

func (p bmpPeer) down() []byte                 { return bmpMessage(3, 2, p.header(), []byte{4}) }
func (p bmpPeer) monitor(update []byte) []byte { return bmpMessage(3, 0, p.header(), update) }

func bmpTLV(kind int, text string) []byte { return append(be16(kind), sized16([]byte(text))...) }

func indexedTLV(kind, index int, value []byte) []byte {
	return slices.Concat(be16(kind), be16(len(value)), be16(index), value)
}

// describeUpdate writes an update in one line, leaving out what is zero.
func describeUpdate(u *schemas.RouteUpdate) string {
	words := []string{u.Action.String()}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(u.RIB != schemas.AdjInPre, "%v", u.RIB)
	add(u.Peer.RD != 0, "vrf %v", u.Peer.RD)
	add(u.Family > schemas.IPv4Unicast, "%v", u.Family)
	for _, r := range u.Routes {
		add(true, "%v", r.Prefix)
		add(r.RD != 0, "rd %v", r.RD)
		add(r.PathID != 0, "id %d", r.PathID)
		add(r.Label != 0 && u.Action == schemas.Announce, "label %d", r.Label)
	}
	add(u.NextHop.IsValid() && u.NextHop != netip.MustParseAddr("192.0.2.9"), "via %v", u.NextHop)
	if a := u.Attributes; a != nil {
		add(!slices.Equal(a.ASPath, []uint32{64501, 64502}), "path %v/%d", a.ASPath, a.PathLength)
		add(a.EndsInSet, "from %d", a.OriginAS())
		add(len(u.ConfederationPath) > 0, "within %v", u.ConfederationPath)
		add(len(u.RouteTargets) > 0, "targets %v", u.RouteTargets)
		add(len(a.Communities)+len(a.LargeCommunities) > 0, "%v %v", a.Communities, a.LargeCommunities)
		add(a.Origin != 2 || a.MED != 0 || a.LocalPref != 100, "origin %d med %d pref %d", a.Origin, a.MED, a.LocalPref)
	}
	return strings.Join(words, " ")
}
