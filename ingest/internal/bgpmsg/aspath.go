package bgpmsg

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/schemas"
)

type segments = []bgp.AsPathParamInterface

func (a *attributes) decodePath(enc Encoding) error {
	value, twoByteAS := a.values[bgp.BGP_ATTR_TYPE_AS_PATH], enc.TwoByteAS
	path, err := decodeSegments(value, twoByteAS)
	if err != nil { // routers pass on a two-byte peer's path without flagging it, and the reverse
		other, otherErr := decodeSegments(value, !twoByteAS)
		if otherErr != nil || hasASZero(other) {
			return fmt.Errorf("AS_PATH: %w", err)
		}
		path, twoByteAS = other, !twoByteAS
	}
	if !enc.Installed && hasASZero(path) {
		return errors.New("AS_PATH holds AS 0") // RFC 7607
	}
	if twoByteAS {
		path = a.withAS4Path(path)
	}
	external := a.values[bgp.BGP_ATTR_TYPE_LOCAL_PREF] == nil
	for i, s := range path {
		kind, numbers := schemas.SegmentType(s.GetType()), s.GetAS()
		if external && i == 0 && kind == schemas.ASSequence && enc.startsWithPrepend(numbers) {
			numbers = numbers[1:]
		}
		if a.kept.AddSegment(kind, numbers); kind.IsConfederation() {
			a.confederation = append(a.confederation, numbers...)
		}
	}
	return nil
}

// startsWithPrepend reports whether the router itself added the first AS of a sequence.
func (enc Encoding) startsWithPrepend(numbers []uint32) bool {
	if enc.PrependedTo != 0 {
		return len(numbers) > 1 && numbers[0] != enc.PrependedTo && numbers[1] == enc.PrependedTo
	}
	return enc.PrependedAS != 0 && len(numbers) > 0 && numbers[0] == enc.PrependedAS
}

var twoByteOption = []*bgp.MarshallingOption{{Use2ByteAS: true}}

// decodeSegments reads the value of AS_PATH or AS4_PATH. gobgp takes only a
// whole attribute and judges its flags, so it gets a header that it accepts.
func decodeSegments(value []byte, twoByteAS bool) (segments, error) {
	var options []*bgp.MarshallingOption
	if twoByteAS {
		options = twoByteOption
	}
	header := [...]byte{byte(wellKnown | bgp.BGP_ATTR_FLAG_EXTENDED_LENGTH), byte(bgp.BGP_ATTR_TYPE_AS_PATH), byte(len(value) >> 8), byte(len(value))}
	var p bgp.PathAttributeAsPath
	err := p.DecodeFromBytes(slices.Concat(header[:], value), options...)
	return p.Value, err
}

func hasASZero(path segments) bool {
	return slices.ContainsFunc(path, func(s bgp.AsPathParamInterface) bool { return slices.Contains(s.GetAS(), 0) })
}

// withAS4Path restores four-byte AS numbers as RFC 6793, section 4.2.3, says.
func (a *attributes) withAS4Path(path segments) segments {
	aggregator := a.values[bgp.BGP_ATTR_TYPE_AGGREGATOR]
	if len(a.values[bgp.BGP_ATTR_TYPE_AS4_AGGREGATOR]) == 8 && len(aggregator) == 6 && binary.BigEndian.Uint16(aggregator) != bgp.AS_TRANS {
		return path // aggregated since AS4_PATH was written
	}
	tail, err := decodeSegments(a.values[bgp.BGP_ATTR_TYPE_AS4_PATH], false)
	tail = slices.DeleteFunc(tail, func(s bgp.AsPathParamInterface) bool { return s.ASLen() == 0 }) // a confederation has no place there
	missing := pathLength(path) - pathLength(tail)
	if err != nil || len(tail) == 0 || missing < 0 || hasASZero(tail) {
		return path
	}
	var head segments
	for _, s := range path {
		if s.ASLen() > missing {
			if missing > 0 {
				head = append(head, bgp.NewAs4PathParam(s.GetType(), s.GetAS()[:missing]))
			}
			break
		}
		head, missing = append(head, s), missing-s.ASLen()
	}
	return append(head, tail...)
}

func pathLength(path segments) (n int) {
	for _, s := range path {
		n += s.ASLen()
	}
	return n
}
