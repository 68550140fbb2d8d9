package shard

import (
	"encoding/binary"
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

type encoder []byte

func (e *encoder) number(ns ...uint64) {
	for _, n := range ns {
		*e = binary.AppendUvarint(*e, n)
	}
}

func (e *encoder) flag(on bool) {
	if on {
		e.number(1)
	} else {
		e.number(0)
	}
}

func (e *encoder) text(s string) {
	e.number(uint64(len(s)))
	*e = append(*e, s...)
}

func (e *encoder) addr(a netip.Addr) { e.text(string(a.AsSlice())) }

func (e *encoder) peer(p schemas.Peer) {
	e.number(uint64(p.Type), uint64(p.RD), uint64(p.AS))
	e.addr(p.Addr)
	e.addr(p.BGPID)
}

func (e *encoder) key(k index.Key, bits int) {
	end := len(*e) + (bits+7)/8
	*e = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(*e, k.Hi), k.Lo)[:end]
}
