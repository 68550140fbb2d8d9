package flow

import (
	"cmp"

	"github.com/weirflow/weir/schemas"
)

func (d *Decoder) readGateway(f *schemas.Flow, b []byte) bool {
	x := xdr{b: b}
	hop, localAS, srcAS := x.address(), x.uint32(), x.uint32()
	x.uint32() // the source's peer AS
	route := d.attributes.get(b[x.at:])
	if x.short || route.attributes == nil {
		return false
	}
	if hop.IsValid() {
		f.NextHop = hop
	}
	f.SrcAS, f.DstAS, f.DstAttributes = srcAS, cmp.Or(route.origin, localAS), route.attributes
	f.DstPeerAS = route.peer
	return true
}

// attributeCache shares the attributes of gateway records. Flows may be kept
// by the pointer, so an entry never changes.
type attributeCache struct {
	entries      map[string]gatewayRoute
	bytes, limit int
}

type gatewayRoute struct {
	attributes *schemas.Attributes
	origin     uint32 // the attributes' origin AS, which saves following two pointers
	peer       uint32 // and their first AS
}

// attributeOverhead is the bytes that an entry of the cache costs beside its data.
const attributeOverhead = 160

// get reads a gateway record from its AS path on. If that is cut off, the
// result has no attributes.
func (c *attributeCache) get(b []byte) gatewayRoute {
	if route, ok := c.entries[string(b)]; ok {
		return route
	}
	x, a := xdr{b: b}, &schemas.Attributes{}
	for segments := x.uint32(); segments > 0 && !x.short; segments-- {
		a.AddSegment(schemas.SegmentType(x.uint32()), appendWords([]uint32(nil), x.words()))
	}
	a.Communities = appendWords(a.Communities, x.words())
	if a.LocalPref = x.uint32(); x.short {
		return gatewayRoute{}
	}
	route := gatewayRoute{attributes: a, origin: a.OriginAS(), peer: a.PeerAS()}
	if c.bytes += 2*len(b) + attributeOverhead; c.bytes > c.limit {
		*c = attributeCache{limit: c.limit}
	}
	put(&c.entries, string(b), route)
	return route
}

func appendWords[T ~uint32](dst []T, b []byte) []T {
	for ; len(b) >= 4; b = b[4:] {
		dst = append(dst, T(be.Uint32(b)))
	}
	return dst
}
