package flowfile

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

// value is a field, and what a record has in it.
type value struct {
	element, length uint16
	number          uint64
}

func router(element uint16, n uint64) value { return value{element, 4, 0xc0000200 + n} }
func octets(n uint64) value                 { return value{1, 8, n} }
func endAfter(d time.Duration) value        { return value{ieEndMillis, 8, uint64(noon.Add(d).UnixMilli())} }

func set(id uint16, body []byte) []byte {
	return append(be.AppendUint16(be.AppendUint16(nil, id), uint16(4+len(body))), body...)
}

// define makes an options template, whose first field is the scope, if the id is 300 or more.
func define(id uint16, values ...value) []byte {
	kind, b := uint16(templateSet), be.AppendUint16(be.AppendUint16(nil, id), uint16(len(values)))
	if id >= 300 {
		kind, b = optionsSet, be.AppendUint16(b, 1)
	}
	for _, v := range values {
		b = be.AppendUint16(be.AppendUint16(b, v.element), v.length)
	}
	return set(kind, b)
}

func data(id uint16, values ...value) []byte {
	var b []byte
	for _, v := range values {
		b = append(b, be.AppendUint64(nil, v.number)[8-v.length:]...)
	}
	return set(id, b)
}

func both(id uint16, values ...value) []byte {
	return append(define(id, values...), data(id, values...)...)
}

func message(exportedAfter time.Duration, sets ...[]byte) []byte {
	body := slices.Concat(sets...)
	b := be.AppendUint16(be.AppendUint16(nil, ipfixVersion), uint16(headerLen+len(body)))
	return append(be.AppendUint64(be.AppendUint32(b, uint32(noon.Add(exportedAfter).Unix())), 1), body...)
}

func session(n uint64) []byte { return both(300, value{ieSessionScope, 1, 0}, router(130, n)) }
func rate(n uint64) []byte    { return both(301, value{149, 4, 1}, value{34, 4, n}) }

func TestIPFIXFiles(t *testing.T) {
	const day = 24 * time.Hour
	flow := func(n uint64) []byte { return message(time.Duration(n)*time.Second, both(256, octets(n))) }
	for name, tc := range map[string]struct {
		files [][]byte
		want  string
	}{
		"the session and the rate come last": {
			[][]byte{slices.Concat(flow(1), message(day, session(1), rate(100)))}, "1 03-01T12:00:01 1x100",
		},
		"the rate is in the next file, and then changes": {
			[][]byte{slices.Concat(message(0, session(1)), flow(1)), slices.Concat(message(2*time.Second, session(1), rate(100)), flow(3), message(4*time.Second, rate(200)), flow(5))},
			"1 03-01T12:00:01 1x100, 1 03-01T12:00:03 3x100, 1 03-01T12:00:05 5x200",
		},
		"two routers' files are joined": {
			[][]byte{slices.Concat(message(0, session(1), rate(100)), flow(1), message(0, session(2)), flow(2))}, "1 03-01T12:00:01 1x100, 2 03-01T12:00:02 2x1",
		},
		"a mediator names each flow's router": {
			[][]byte{message(0, session(9), rate(10), both(256, octets(1), router(403, 1), router(130, 9)), both(256, octets(2), router(130, 2)))},
			"1 03-01T12:00:00 1x10, 2 03-01T12:00:00 2x10",
		},
		"it was written a month after its flows": {
			[][]byte{message(30*day, session(1), both(256, octets(2), endAfter(day)), data(256, octets(1), endAfter(0)),
				both(257, octets(3), value{151, 4, uint64(noon.Unix()) + 3*86400}), both(258, octets(4), value{157, 8, uint64(noon.Unix()+4*86400+ntpToUnix) << 32}),
				both(259, octets(5), value{ieEndDelta, 4, 2e6}), both(260, octets(6), value{ieBootTime, 8, uint64(noon.UnixMilli())}, value{ieEndUptime, 4, 10 * 86400e3}))},
			"1 03-01T12:00:00 1x1, 1 03-02T12:00:00 2x1, 1 03-04T12:00:00 3x1, 1 03-05T12:00:00 4x1, 1 03-11T12:00:00 6x1, 1 03-31T11:59:58 5x1",
		},
		"its one template comes late, and lasts for days": {
			[][]byte{slices.Concat(message(0, session(1), data(256, octets(1))), message(0, define(256, octets(0))), message(3*day, data(256, octets(2))))},
			"1 03-01T12:00:00 1x1, 1 03-04T12:00:00 2x1",
		},
		"large flows, the later file first": {
			[][]byte{message(day, session(1), both(256, octets(2e10))), message(0, session(1), both(256, octets(3e10)))},
			"1 03-02T12:00:00 20000000000x1, 1 03-01T12:00:00 30000000000x1",
		},
		"its rate is not for flows from nfdump": {
			[][]byte{slices.Concat(message(0, session(1), rate(100)), flow(1)), []byte(object("03-01T12:00:02"))}, "1 03-01T12:00:01 1x100, 1 03-01T12:00:02 100x1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			convert(utc, tc.files...).want(t, func(f *schemas.Flow) string { return strings.TrimPrefix(summary(f), "192.0.2.") }, strings.Split(tc.want, ", ")...)
		})
	}
}

func TestIPFIXFaultsNameThePlaceAndSpoilNoOtherMessage(t *testing.T) {
	good := message(0, both(256, octets(1)))
	for want, tc := range map[string]struct {
		rest  []byte
		flows int
	}{
		"message 2, at byte 40: the file is cut off": {good[:20], 1},
		"has version 9 and length 40":                {append([]byte{0, 9}, good[2:]...), 1},
		"does not fit the 5 bytes that are left":     {slices.Concat(message(0, []byte{1, 0, 0, 9, 1}), good), 2},
		"a template is cut off":                      {slices.Concat(message(0, set(2, []byte{1, 1, 0, 9})), good), 2},
		"the templates of 1 data sets are not":       {slices.Concat(message(0, data(999, octets(1))), good), 2},
	} {
		r := convert(Options{Exporter: netip.MustParseAddr("192.0.2.1")}, slices.Concat(good, tc.rest))
		if r.err == nil || !strings.Contains(r.err.Error(), want) || len(r.flows) != tc.flows {
			t.Errorf("want %q and %d flows, got %v and %d", want, tc.flows, r.err, len(r.flows))
		}
	}
	if err := convert(utc, good).err; err == nil || !strings.Contains(err.Error(), "--exporter") {
		t.Errorf("a file that names no exporter gives %v", err)
	}
}

func FuzzIPFIX(f *testing.F) {
	f.Add(message(0, session(1), rate(100), both(256, octets(1), endAfter(0), router(403, 2))))
	f.Add(message(0, set(2, []byte{1, 0, 0, 2, 0x80, 1, 255, 255, 0, 0, 0, 9, 0, 1, 0, 1}), set(256, []byte{255, 0, 1, 7, 7})))
	f.Fuzz(func(_ *testing.T, content []byte) {
		convert(Options{Exporter: netip.MustParseAddr("192.0.2.1")}, slices.Concat(message(0), content))
	})
}
