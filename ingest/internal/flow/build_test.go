package flow_test

import (
	"encoding/binary"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

var (
	ip     = netip.MustParseAddr
	subnet = netip.MustParsePrefix
	noon   = schemas.At(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
)

const (
	router   = "192.0.2.1:5000"
	uptime   = 1_000_000 // in every NetFlow header
	variable = 65535
)

func cat(parts ...[]byte) []byte { return slices.Concat(parts...) }

func num(size int, v uint64) []byte { return binary.BigEndian.AppendUint64(nil, v)[8-size:] }

func shorts(values ...int) (b []byte) {
	for _, v := range values {
		b = append(b, num(2, uint64(v))...)
	}
	return b
}

func words(values ...uint32) (b []byte) {
	for _, v := range values {
		b = append(b, num(4, uint64(v))...)
	}
	return b
}

// value is a field's specifier and its bytes in one record.
type value struct {
	id, length int
	enterprise uint32
	bytes      []byte
}

type record []value

func join(parts ...record) record { return slices.Concat(parts...) }

func raw(id int, b []byte) value     { return value{id: id, length: len(b), bytes: b} }
func n(id, size int, v uint64) value { return raw(id, num(size, v)) }
func addr(id int, s string) value    { return raw(id, ip(s).AsSlice()) }

func (v value) of(enterprise uint32) value {
	v.enterprise = enterprise
	return v
}

func varying(id int, b []byte) value {
	if len(b) >= 255 {
		return value{id: id, length: variable, bytes: cat([]byte{255}, shorts(len(b)), b)}
	}
	return value{id: id, length: variable, bytes: cat([]byte{byte(len(b))}, b)}
}

func (r record) specs() (b []byte) {
	for _, v := range r {
		if v.enterprise != 0 {
			b = cat(b, shorts(v.id|0x8000, v.length), words(v.enterprise))
		} else {
			b = cat(b, shorts(v.id, v.length))
		}
	}
	return b
}

func set(id int, body ...[]byte) []byte { return cat(shorts(id, 4+len(cat(body...))), cat(body...)) }

func data(id int, records ...record) []byte {
	var b []byte
	for _, v := range slices.Concat(records...) {
		b = append(b, v.bytes...)
	}
	return set(id, b)
}

// protocol builds NetFlow v9 or IPFIX.
type protocol schemas.FlowType

const (
	v9    = protocol(schemas.NetFlow9)
	ipfix = protocol(schemas.IPFIX)
)

func both(t *testing.T, test func(*testing.T, protocol)) {
	for _, p := range []protocol{v9, ipfix} {
		t.Run(schemas.FlowType(p).String(), func(t *testing.T) { test(t, p) })
	}
}

func (p protocol) template(id int, r record) []byte {
	if p == v9 {
		return set(0, shorts(id, len(r)), r.specs())
	}
	return set(2, shorts(id, len(r)), r.specs())
}

// flows is a template set and its data set.
func (p protocol) flows(id int, records ...record) []byte {
	return cat(p.template(id, records[0]), data(id, records...))
}

// optionsTemplate takes the record's first field as the scope.
func (p protocol) optionsTemplate(id int, r record) []byte {
	if p == v9 {
		return set(1, shorts(id, 4, 4*(len(r)-1)), r.specs())
	}
	return set(3, shorts(id, len(r), 1), r.specs())
}

func (p protocol) options(id int, records ...record) []byte {
	return cat(p.optionsTemplate(id, records[0]), data(id, records...))
}

// system is a scope that covers the whole exporter.
func (p protocol) system() value {
	if p == v9 {
		return n(1, 4, 0)
	}
	return n(144, 4, 1)
}

func (p protocol) message(domain uint32, sets ...[]byte) []byte {
	return p.numbered(domain, 0, sets...)
}

func (p protocol) numbered(domain, sequence uint32, sets ...[]byte) []byte {
	body, seconds := cat(sets...), uint32(noon/1e9)
	if p == v9 {
		return cat(shorts(9, 1), words(uptime, seconds, sequence, domain), body)
	}
	return cat(shorts(10, 16+len(body)), words(seconds, sequence, domain), body)
}

func opaque(b []byte) []byte { return cat(words(uint32(len(b))), b, make([]byte, -len(b)&3)) }

func tagged(format uint32, body ...[]byte) []byte { return cat(words(format), opaque(cat(body...))) }

func sflow(samples ...[]byte) []byte {
	return cat(words(5, 1), ip("10.9.9.9").AsSlice(), words(0, 1, uptime, uint32(len(samples))), cat(samples...))
}

// sample is taken on interface 7, at 1 in 512.
func sample(in, out uint32, records ...[]byte) []byte {
	return tagged(1, words(1, 7, 512, 0, 0, in, out, uint32(len(records))), cat(records...))
}

func header(frame []byte) []byte { return tagged(1, words(1, 1500, 4), opaque(frame)) }

func ethernet(etype int, payload ...[]byte) []byte {
	return cat(num(6, 0x020000000002), num(6, 0x020000000001), shorts(etype), cat(payload...))
}

func ipv4(proto byte, src, dst string, payload ...[]byte) []byte {
	return cat([]byte{0x45, 0x28}, shorts(1400, 0, 0), []byte{61, proto, 0, 0}, ip(src).AsSlice(), ip(dst).AsSlice(), cat(payload...))
}

func ipv6(next byte, src, dst string, payload ...[]byte) []byte {
	return cat(words(0x62800000), shorts(1360), []byte{next, 61}, ip(src).AsSlice(), ip(dst).AsSlice(), cat(payload...))
}

var (
	tcp      = cat(shorts(443, 50000), words(0, 0), shorts(0x5012, 0, 0, 0))
	webIPv4  = ipv4(6, "198.51.100.1", "203.0.113.9", tcp)
	webFrame = ethernet(0x0800, webIPv4)
)

// bench is a decoder and the problems that it has reported.
type bench struct {
	*ingest.Decoder
	t        *testing.T
	config   ingest.DecoderConfig
	now      schemas.Timestamp
	problems []string
}

func newBench(t *testing.T, c ingest.DecoderConfig) *bench {
	b := &bench{t: t, config: c, now: noon}
	c.OnProblem = func(p ingest.Problem) { b.problems = append(b.problems, p.Reason+": "+p.Err.Error()) }
	b.Decoder = ingest.NewDecoder(c)
	t.Cleanup(func() {
		if len(b.problems) > 0 {
			t.Errorf("unexpected problems: %q", b.problems)
		}
	})
	return b
}

func plain(t *testing.T) *bench { return newBench(t, ingest.DecoderConfig{}) }

func (b *bench) from(source string, payload []byte) []schemas.Flow {
	return b.Decode(nil, b.datagram(source, payload))
}

func (b *bench) datagram(source string, payload []byte) *schemas.Datagram {
	return &schemas.Datagram{Time: b.now, Site: "ams", Source: netip.MustParseAddrPort(source), Payload: payload}
}

func (b *bench) send(payload []byte) []schemas.Flow { return b.from(router, payload) }

// reported checks and forgets the problems, by a part of each one's text.
func (b *bench) reported(want ...string) {
	b.t.Helper()
	if !slices.EqualFunc(b.problems, want, strings.Contains) {
		b.t.Errorf("problems are %q, want %q", b.problems, want)
	}
	b.problems = nil
}

// has names fields of a Flow or a NATEvent, and their values. An untyped constant will do for a number.
type has map[string]any

func expect[T any](t *testing.T, flows []T, want ...has) {
	t.Helper()
	if len(flows) != len(want) {
		t.Fatalf("got %d flows, want %d", len(flows), len(want))
	}
	for i := range flows {
		for name, v := range want[i] {
			got := reflect.ValueOf(flows[i]).FieldByName(name)
			wanted := reflect.Zero(got.Type())
			if v != nil {
				wanted = reflect.ValueOf(v).Convert(got.Type())
			}
			if !reflect.DeepEqual(got.Interface(), wanted.Interface()) {
				t.Errorf("flow %d: %s is %v, want %v", i, name, got, wanted)
			}
		}
	}
}

func rate(n int, source schemas.SamplingSource) has {
	return has{"SamplingRate": n, "SamplingSource": source}
}
