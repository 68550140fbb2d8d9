package schemas

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"
)

// AppendJSON appends f as one JSON object, with no newline. Numbers are always
// there; any other value is left out if it is unknown.
func (cs Columns) AppendJSON(b []byte, f *Flow) []byte {
	o := object(b)
	for i := range cs {
		o = o.column(&cs[i], f)
	}
	return o.end(len(b))
}

// AppendJSONLines appends a line of JSON for each route of the update, or a
// single line if it is about a peer. An End-of-RIB yields nothing.
func (u *RouteUpdate) AppendJSONLines(b []byte, router RouterID) []byte {
	switch u.Action {
	case PeerUp, PeerDown:
		b = append(u.openJSON(b, router).end(len(b)), '\n')
	case Announce, Withdraw:
		for _, r := range u.Routes {
			o := u.openJSON(b, router).text("family", u.Family.String()).rd("rd", r.RD).
				prefix("prefix", r.Prefix).number("path_id", uint64(r.PathID)).addr("next_hop", u.NextHop)
			if a := u.Attributes; a != nil {
				o = list(o, "as_path", a.ASPath, appendNumber)
				o = list(o, "communities", a.Communities, appendCommunity)
				o = list(o, "large_communities", a.LargeCommunities, appendLargeCommunity)
			}
			b = append(o.end(len(b)), '\n')
		}
	}
	return b
}

func (u *RouteUpdate) openJSON(b []byte, router RouterID) object {
	return object(b).time("time", u.Time).text("site", router.Site).addr("router", router.Addr).
		text("action", u.Action.String()).addr("peer_addr", u.Peer.Addr).number("peer_as", uint64(u.Peer.AS)).
		rd("peer_rd", u.Peer.RD).text("rib", u.RIB.String())
}

// object is a buffer that ends in the members of a JSON object, each after a comma.
type object []byte

func (o object) column(c *Column, f *Flow) object {
	switch v := c.field(f).(type) {
	case *string:
		return o.text(c.Name, *v)
	case *uint8:
		return o.number(c.Name, uint64(*v))
	case *uint16:
		return o.number(c.Name, uint64(*v))
	case *uint32:
		return o.number(c.Name, uint64(*v))
	case *uint64:
		return o.number(c.Name, *v)
	case *int32:
		return o.number(c.Name, uint64(*v))
	case *int64:
		return o.number(c.Name, uint64(*v))
	case *bool:
		return strconv.AppendBool(o.key(c.Name), *v)
	case *Timestamp:
		return o.time(c.Name, *v)
	case *netip.Addr:
		return o.addr(c.Name, *v)
	case *netip.Prefix:
		return o.prefix(c.Name, *v)
	case *MAC:
		if *v != 0 {
			return o.text(c.Name, v.String())
		}
	case *[]uint32:
		return list(o, c.Name, *v, appendNumber)
	case *[]Community:
		return list(o, c.Name, *v, appendCommunity)
	case *[]LargeCommunity:
		return list(o, c.Name, *v, appendLargeCommunity)
	case *CustomValue:
		return o.custom(c, v)
	case enum:
		return o.text(c.Name, v.String())
	}
	return o
}

func (o object) custom(c *Column, v *CustomValue) object {
	switch c.Kind {
	case KindText:
		return o.text(c.Name, string(v.Bytes))
	case KindAddress:
		addr, _ := netip.AddrFromSlice(v.Bytes)
		return o.addr(c.Name, addr)
	}
	return o.number(c.Name, v.Number)
}

func (o object) key(name string) object {
	return append(append(append(o, ',', '"'), name...), '"', ':')
}

// end closes the object whose members begin at start.
func (o object) end(start int) []byte {
	if len(o) == start {
		return append(o, '{', '}')
	}
	o[start] = '{'
	return append(o, '}')
}

func (o object) number(name string, v uint64) object { return appendUint(o.key(name), v) }

// appendUint is strconv's, with a fast path for small numbers.
func appendUint(b []byte, v uint64) []byte {
	digit := func(v uint64) byte { return '0' + byte(v%10) }
	switch {
	case v < 10:
		return append(b, digit(v))
	case v < 100:
		return append(b, digit(v/10), digit(v))
	case v < 1000:
		return append(b, digit(v/100), digit(v/10), digit(v))
	case v < 10_000:
		return append(b, digit(v/1000), digit(v/100), digit(v/10), digit(v))
	case v < 100_000:
		return append(b, digit(v/10_000), digit(v/1000), digit(v/100), digit(v/10), digit(v))
	}
	return strconv.AppendUint(b, v, 10)
}

func (o object) text(name, v string) object {
	if v == "" {
		return o
	}
	o = o.key(name)
	if plain(v) {
		return append(append(append(o, '"'), v...), '"')
	}
	if !strings.ContainsFunc(v, isTerminalControl) {
		return json.AppendEscape(o, v, 0)
	}
	for _, r := range string(json.AppendEscape(nil, v, 0)) {
		if isTerminalControl(r) {
			o = fmt.Appendf(o, `\u%04x`, r)
		} else {
			o = utf8.AppendRune(o, r)
		}
	}
	return o
}

// plain reports whether s is printable ASCII that needs no escape.
func plain(s string) bool {
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// isTerminalControl reports whether r is a control character that JSON does not
// escape, and that a terminal would act on.
func isTerminalControl(r rune) bool {
	return r >= unicode.MaxASCII && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

func (o object) time(name string, v Timestamp) object {
	if v == 0 {
		return o
	}
	return append(v.Time().AppendFormat(append(o.key(name), '"'), time.RFC3339Nano), '"')
}

func (o object) addr(name string, v netip.Addr) object {
	if !v.IsValid() {
		return o
	}
	return append(v.Unmap().WithZone("").AppendTo(append(o.key(name), '"')), '"')
}

func (o object) prefix(name string, v netip.Prefix) object {
	if !v.IsValid() {
		return o
	}
	return append(v.AppendTo(append(o.key(name), '"')), '"')
}

func (o object) rd(name string, v RD) object {
	if v == 0 {
		return o
	}
	return o.text(name, v.String())
}

func list[T any](o object, name string, values []T, appendOne func([]byte, T) []byte) object {
	if len(values) == 0 {
		return o
	}
	o = append(o.key(name), '[')
	for _, v := range values {
		o = append(appendOne(o, v), ',')
	}
	o[len(o)-1] = ']'
	return o
}

func appendNumber(b []byte, v uint32) []byte { return appendUint(b, uint64(v)) }

func appendCommunity(b []byte, c Community) []byte {
	b = appendNumber(append(b, '"'), uint32(c>>16))
	return append(appendNumber(append(b, ':'), uint32(c&0xffff)), '"')
}

func appendLargeCommunity(b []byte, c LargeCommunity) []byte {
	b = appendNumber(append(b, '"'), c.Global)
	b = appendNumber(append(b, ':'), c.Local1)
	return append(appendNumber(append(b, ':'), c.Local2), '"')
}
