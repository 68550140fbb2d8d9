package flow_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// The same bytes mean different things under these two templates.
var (
	asBytes, asPackets = record{n(1, 4, 5)}, record{n(2, 4, 5)}
	five               = data(256, asBytes)
	fiveBytes          = has{"Bytes": 5, "Packets": 0}
	fivePackets        = has{"Bytes": 0, "Packets": 5}
)

func TestTemplatesAreScopedByExporterVersionAndDomain(t *testing.T) {
	b := plain(t)
	b.send(v9.message(1, v9.template(256, asBytes)))
	b.send(v9.message(2, v9.template(256, asPackets)))
	b.send(ipfix.message(1, ipfix.template(256, asPackets)))
	b.from("192.0.2.2:5000", v9.message(1, v9.template(256, asPackets)))
	expect(t, b.send(v9.message(1, five)), fiveBytes)
	expect(t, b.send(v9.message(2, five)), fivePackets)
	expect(t, b.send(ipfix.message(1, five)), fivePackets)
	expect(t, b.from("192.0.2.2:5000", v9.message(1, five)), fivePackets)
	expect(t, b.send(v9.message(3, five)))
}

func TestTemplateOfSamePortComesFirst(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		b.from("192.0.2.1:1", p.message(0, p.template(256, asBytes)))
		b.from("192.0.2.1:2", p.message(0, p.template(256, asPackets)))
		expect(t, b.from("192.0.2.1:1", p.message(0, five)), fiveBytes)
		expect(t, b.from("192.0.2.1:2", p.message(0, five)), fivePackets)
		expect(t, b.from("192.0.2.1:3", p.message(0, five)), fivePackets)
	})
}

func TestTemplateRedefinitionAndWithdrawal(t *testing.T) {
	b := plain(t)
	expect(t, b.send(ipfix.message(0, ipfix.flows(256, asBytes), ipfix.flows(256, asPackets))), fiveBytes, fivePackets)
	for _, id := range []int{256, 2} { // one template, then all
		expect(t, b.send(ipfix.message(0, set(2, shorts(id, 0)), five)))
		expect(t, b.send(ipfix.message(0, ipfix.template(256, asBytes))), fiveBytes)
	}
	expect(t, b.send(ipfix.message(0, set(3, shorts(3, 0)), five)), fiveBytes) // all options templates
}

func TestTemplatesExpire(t *testing.T) {
	// at gives a message the uptime, or the sequence number, of an exporter that has run so long.
	at := func(p protocol, running time.Duration, sets ...[]byte) []byte {
		message := p.numbered(0, uint32(running/time.Second), sets...)
		if p == v9 {
			copy(message[4:], words(uint32(running.Milliseconds())))
		}
		return message
	}
	const day = 24 * time.Hour
	for name, tc := range map[string]struct {
		before, silence, after time.Duration // before and after are how long it has run
		source                 string
		stale                  bool
	}{
		"a long outage":          {day, 20 * time.Hour, day + 20*time.Hour, router, false},
		"days of silence":        {day, 2 * day, 3 * day, router, true},
		"a new port":             {day, 30 * time.Minute, day + 30*time.Minute, "192.0.2.1:1", false},
		"a new port, hours on":   {day, 2 * time.Hour, day + 2*time.Hour, "192.0.2.1:1", true},
		"a reboot":               {day, 5 * time.Minute, time.Minute, router, true},
		"a reboot, a new port":   {day, 5 * time.Minute, time.Minute, "192.0.2.1:1", true},
		"an uptime that wraps":   {1<<32*time.Millisecond - time.Minute, 5 * time.Minute, 1<<32*time.Millisecond + 4*time.Minute, router, false},
		"datagrams out of order": {time.Minute, time.Second, 58 * time.Second, router, false},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(t *testing.T, p protocol) {
				b := plain(t)
				b.send(at(p, tc.before, p.template(256, asBytes)))
				b = restarted(t, b)
				if b.now = noon.Add(tc.silence); !tc.stale {
					expect(t, b.from(tc.source, at(p, tc.after, five)), fiveBytes)
					return
				}
				expect(t, b.from(tc.source, at(p, tc.after, five)))
				expect(t, b.from(tc.source, at(p, tc.after, p.template(256, asPackets))), fivePackets)
			})
		})
	}
}

func TestTemplateInUseDoesNotExpire(t *testing.T) {
	b := plain(t)
	b.send(ipfix.message(0, ipfix.template(256, asBytes)))
	for range 10 {
		b.now = b.now.Add(12 * time.Hour)
		expect(t, b.send(ipfix.message(0, five)), fiveBytes)
	}
}

func TestHeldDataSurvivesRestart(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b, options := plain(t), record{p.system(), n(34, 4, 64)}
		expect(t, b.send(p.message(0, five, data(300, options))))
		if b.OldestHeld() != noon || b.Exporters()[0].Held != 2 {
			t.Errorf("held since %v: %+v", b.OldestHeld(), b.Exporters())
		}
		b = restarted(t, b)
		b.now = noon.Add(time.Minute)
		expect(t, b.send(p.message(0, p.template(256, asBytes), p.optionsTemplate(300, options))),
			has{"Bytes": 5, "Time": noon, "SamplingRate": 64})
		if b = restarted(t, b); b.OldestHeld() != 0 {
			t.Error("data is still held")
		}
		expect(t, b.send(p.message(0, five)), has{"Bytes": 5, "SamplingRate": 64})
	})
}

func restarted(t *testing.T, old *bench) *bench {
	snapshot, err := old.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	b := newBench(t, old.config)
	b.now = old.now
	if err := b.UnmarshalBinary(snapshot); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestHeldDataIsBounded(t *testing.T) {
	b := newBench(t, ingest.DecoderConfig{Limits: ingest.DecoderLimits{HeldBytes: 1200, HoldTime: time.Minute}})
	for i := range 4 {
		b.now = noon.Add(time.Duration(i) * 10 * time.Second)
		b.send(ipfix.message(0, data(256, record{n(1, 4, uint64(i))})))
	}
	b.reported("held_evicted: ipfix: template 256")
	b.now = noon.Add(65 * time.Second)
	expect(t, b.send(ipfix.message(0, ipfix.template(256, asBytes))), has{"Bytes": 1}, has{"Bytes": 2})
	b.reported("held_expired")
}

func TestHeldDataIsReleasedInParts(t *testing.T) {
	b := plain(t)
	for range 8 {
		b.send(ipfix.message(0, data(256, slices.Repeat([]record{asBytes}, 10_000)...)))
	}
	first := len(b.send(ipfix.message(0, ipfix.template(256, asBytes))))
	second := len(restarted(t, b).send(ipfix.message(0)))
	if first != 50_000 || second != 30_000 {
		t.Errorf("released %d flows, then %d", first, second)
	}
}

func TestPaddingIsAccepted(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		expect(t, b.send(cat(p.message(0, p.flows(256, asBytes)), make([]byte, 1001))), fiveBytes)
		expect(t, b.send(p.message(0, five, make([]byte, 1001))), fiveBytes)
		expect(t, b.send(p.message(0, p.template(257, record{n(1, 1, 0)}), set(257, []byte{5, 0, 0, 0}))), fiveBytes)
	})
}

func TestFieldsOfLengthZero(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		expect(t, b.send(p.message(0,
			p.options(300, record{raw(1, nil), n(34, 4, 8)}), p.flows(256, record{raw(1, nil), n(85, 4, 5), raw(8, nil)}))),
			has{"Bytes": 5, "SamplingRate": 8, "SrcAddr": nil})
		expect(t, b.send(p.message(0, p.template(256, record{raw(1, nil)}), five)))
		b.reported("template 256: the field lengths add up to 0 bytes")
	})
}

func TestVariableLengthFields(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		with := func(size int) record {
			return record{n(2, 4, 1), varying(236, make([]byte, size)), n(1, 4, uint64(size))}
		}
		expect(t, plain(t).send(p.message(0, p.flows(256, with(3), with(0), with(300), with(254)))),
			has{"Bytes": 3}, has{"Bytes": 0}, has{"Bytes": 300}, has{"Bytes": 254, "Packets": 1})
	})
}

func TestUnknownRepeatedAndReducedFields(t *testing.T) {
	expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256, record{
		n(1, 4, 999).of(5951), varying(8, []byte("text")).of(5951), raw(30000, make([]byte, 33)),
		n(1, 3, 70_000), n(1, 8, 999), n(2, 1, 9), n(10, 2, 517), addr(8, "10.0.0.1"), addr(8, "10.0.0.2"),
	}))), has{"Bytes": 70_000, "Packets": 9, "InIf": 517, "SrcAddr": ip("10.0.0.1")})

	// NetFlow v9 has no enterprise bit.
	expect(t, plain(t).send(v9.message(0, v9.flows(256, record{n(57590, 2, 1), n(1, 4, 5)}))), fiveBytes)
}

func TestMalformedSetSparesOtherRecords(t *testing.T) {
	good := ipfix.flows(256, asBytes)
	text := ipfix.template(257, record{varying(82, nil)})
	for _, tc := range []struct {
		problem string
		payload []byte
		flows   int
	}{
		{"the template id 7 is below 256", ipfix.message(0, good, set(2, shorts(7, 1, 1, 4)), five), 2},
		{"the field count is 9, and the set holds 1", ipfix.message(0, good, set(2, shorts(258, 9, 1, 4)), five), 2},
		{"the scope count 3 is above the field count 1", ipfix.message(0, good, set(3, shorts(258, 1, 3, 1, 4)), five), 2},
		{"above the limit of 1024", ipfix.message(0, good, ipfix.template(258, slices.Repeat(asBytes, 1025)), five), 2},
		{"the set id 9 is reserved", ipfix.message(0, good, set(9, words(1)), five), 2},
		{"set 257, record 1: field 82 claims 200 of 1 bytes", ipfix.message(0, good, text, set(257, []byte{200, 1}), five), 2},
		{"set 256 claims 400 of 10 bytes", ipfix.message(0, good, shorts(256, 400, 0, 5, 0)), 2},
		{"gives no length", ipfix.message(0, good, shorts(256, 0), five), 1},
		{"the header's length is 44", ipfix.message(0, good, five)[:40], 1},
		{"the header has 10 of 20 bytes", v9.message(0)[:10], 0},
		{"the header's count is 2, and the datagram holds 1", cat(shorts(5, 2), make([]byte, 20+48+5)), 1},
		{"the length of sample 2 of 2", sflow(sample(1, 2, header(webFrame)), words(1, 4000)), 1},
		{"sample 1: its header is cut off", sflow(tagged(1, words(1)), sample(1, 2, header(webFrame))), 1},
		{"its gateway record is cut off", sflow(sample(1, 2, header(webFrame), tagged(1003, words(0, 1, 2, 3, 1<<31)))), 1},
	} {
		t.Run(tc.problem, func(t *testing.T) {
			b := plain(t)
			if got := len(b.send(tc.payload)); got != tc.flows || b.Exporters()[0].Malformed != 1 {
				t.Errorf("got %d flows, want %d; statistics: %+v", got, tc.flows, b.Exporters())
			}
			b.reported(tc.problem)
		})
	}
}

func TestUnknownProtocolAddsNoExporter(t *testing.T) {
	b := plain(t)
	b.send([]byte("GET / HTTP/1.1"))
	if b.reported("unknown_protocol: 14 bytes that start with [47 45 54 20]"); len(b.Exporters()) != 0 {
		t.Errorf("exporters: %v", b.Exporters())
	}
}

func TestUnsupportedVersionIsNamed(t *testing.T) {
	b := plain(t)
	b.send(words(4, 1, 0, 0, 0, 0))
	b.send(cat(shorts(7, 1), make([]byte, 72)))
	b.reported("unknown_protocol: this is sFlow version 4", "unknown_protocol: this is NetFlow version 7")
}

func TestLimits(t *testing.T) {
	b := newBench(t, ingest.DecoderConfig{Limits: ingest.DecoderLimits{Exporters: 2, Templates: 2, Options: 1}})
	b.send(ipfix.message(0, ipfix.template(256, asBytes), ipfix.template(257, asBytes), ipfix.template(256, asBytes)))
	expect(t, b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(1, 10), ipfix.sampler(2, 20), ipfix.sampler(1, 30)), five)),
		rate(30, schemas.SamplingOptions))
	b.reported("template_limit: template 257", "options_limit")

	flows := ipfix.message(0, ipfix.flows(256, asBytes))
	expect(t, b.from("192.0.2.2:1", flows), fiveBytes)
	expect(t, b.from("192.0.2.3:1", flows))
	b.reported("exporter_limit")
	b.now = noon.Add(2 * time.Hour)
	expect(t, b.from("192.0.2.3:1", flows), fiveBytes)
}

func TestSequenceGapsAcrossARestore(t *testing.T) {
	for _, tc := range []struct {
		name          string
		before, after []uint32
		missed        uint64
	}{
		{"a gap while stopped is counted", []uint32{1}, []uint32{12, 13}, 10},
		{"an earlier gap is not counted again", []uint32{1, 12}, []uint32{13, 14}, 0},
		{"the router's restart is no loss", []uint32{5000}, []uint32{0, 1}, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := plain(t)
			send := func(numbers []uint32) {
				for _, number := range numbers {
					b.send(v9.numbered(0, number, v9.flows(256, asBytes)))
				}
			}
			send(tc.before)
			b = restarted(t, b)
			send(tc.after)
			if got := b.Exporters()[0].Missed; got != tc.missed {
				t.Errorf("missed %d, want %d", got, tc.missed)
			}
		})
	}
}

func TestSequenceGaps(t *testing.T) {
	for _, tc := range []struct {
		p       protocol
		numbers []uint32
		missed  uint64
	}{
		{v9, []uint32{1, 2, 5, 6}, 2},
		{v9, []uint32{1, 3, 2, 4}, 0},
		{v9, []uint32{1<<32 - 1, 0, 2}, 1},
		{v9, []uint32{5000, 5002, 0, 1}, 1}, // a restart
		{ipfix, []uint32{0, 2, 4, 10}, 4},   // it counts records
	} {
		t.Run(fmt.Sprint(tc.numbers), func(t *testing.T) {
			b := plain(t)
			for _, number := range tc.numbers {
				b.send(tc.p.numbered(0, number, tc.p.flows(256, asBytes, asBytes)))
			}
			if got := b.Exporters()[0].Missed; got != tc.missed {
				t.Errorf("missed %d, want %d", got, tc.missed)
			}
		})
	}
}
