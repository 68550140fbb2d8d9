package flow_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
)

// total is a record of a flow from a port. Its times are in seconds after noon.
func total(port, start, end, bytes uint64) record {
	seconds := uint64(noon / 1e9)
	return record{addr(27, "2001:db8::1"), n(7, 2, port), n(150, 4, seconds+start), n(151, 4, seconds+end), n(85, 8, bytes)}
}

func TestRunningTotalsGiveGrowth(t *testing.T) {
	ending := func(r record, reason uint64) record { return append(r, n(136, 1, reason)) }
	marked := func(r record, tos uint64) record { return append(r, n(5, 1, tos)) }
	narrow := func(end, bytes uint64) record { return append(total(1, 0, end, 0)[:4], n(85, 4, bytes)) }
	timeless := func(bytes, reason uint64) record { return record{n(85, 4, bytes), n(136, 1, reason)} }
	for name, tc := range map[string]struct {
		records []record
		want    []uint64
	}{
		"one flow":            {[]record{total(1, 0, 60, 100), total(1, 0, 120, 250), total(1, 0, 180, 250)}, []uint64{100, 150, 0}},
		"two flows":           {[]record{total(1, 0, 60, 100), total(2, 0, 60, 300), total(1, 0, 120, 400)}, []uint64{100, 300, 300}},
		"a new start":         {[]record{total(1, 0, 60, 100), total(1, 60, 120, 250)}, []uint64{100, 250}},
		"out of order":        {[]record{total(1, 0, 120, 250), total(1, 0, 60, 100), total(1, 0, 180, 300)}, []uint64{250, 0, 50}},
		"reset, same start":   {[]record{total(1, 0, 60, 100), total(1, 0, 120, 40), total(1, 0, 180, 70)}, []uint64{100, 40, 70}},
		"32 bits that wrap":   {[]record{narrow(60, 1<<32-100), narrow(120, 50)}, []uint64{1<<32 - 100, 150}},
		"the last, twice":     {[]record{ending(total(1, 0, 60, 100), 2), ending(total(1, 0, 90, 130), 3), ending(total(1, 0, 90, 130), 3)}, []uint64{100, 30, 0}},
		"no times, a new one": {[]record{timeless(100, 2), timeless(130, 1), timeless(200, 2)}, []uint64{100, 30, 200}},
		"a resetting exporter's next flow": {
			[]record{total(1, 0, 60, 90), total(1, 0, 120, 50), total(1, 0, 180, 40), total(2, 0, 180, 10), total(2, 0, 240, 30)}, []uint64{90, 50, 40, 10, 30},
		},
		"cleared once": {
			[]record{total(1, 0, 1, 90), total(1, 0, 2, 1), total(1, 0, 3, 2), total(1, 0, 4, 3), total(1, 0, 5, 4), total(1, 0, 6, 5), total(1, 0, 7, 6), total(1, 0, 8, 7)},
			[]uint64{90, 1, 2, 3, 4, 5, 1, 1},
		},
		"two classes between the same ports": {
			[]record{marked(total(1, 0, 60, 100), 0), marked(total(1, 0, 60, 300), 184), marked(total(1, 0, 120, 150), 2)}, []uint64{100, 300, 50},
		},
		"beside a delta": {[]record{append(total(1, 0, 60, 100), n(1, 4, 100)), append(total(1, 0, 120, 250), n(1, 4, 150))}, []uint64{100, 150}},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(t *testing.T, p protocol) {
				b := plain(t)
				for i, r := range tc.records {
					expect(t, b.send(p.message(0, p.flows(256, r))), has{"Bytes": tc.want[i]})
					b = restarted(t, b)
				}
			})
		})
	}
}

func TestRunningTotalsOfBiflowGrowFromLastEnd(t *testing.T) {
	b := plain(t)
	with := func(end, bytes, reply uint64) []byte {
		return ipfix.message(0, ipfix.flows(256, append(total(1, 0, end, bytes), n(86, 8, bytes/10), n(85, 8, reply).of(29305))))
	}
	b.send(with(60, 100, 1000))
	expect(t, b.send(with(120, 250, 4000)), has{"Bytes": 150, "Packets": 15, "FlowStart": noon.Add(time.Minute)}, has{"Bytes": 3000, "Reverse": true})
}

func TestRunningTotalsSurviveFloodOfShortFlows(t *testing.T) {
	rng, b := rand.New(rand.NewPCG(1, 0)), newBench(t, ingest.DecoderConfig{Limits: ingest.DecoderLimits{Options: 100}})
	var long [20]uint64
	var sent, got uint64
	for minute := range uint64(30) {
		var records []record
		for port := range long {
			more := 10_000 + rng.Uint64N(10_000)
			long[port], sent = long[port]+more, sent+more
			records = append(records, total(uint64(port), 0, 60*minute, long[port]))
		}
		for port := range uint64(200) {
			records, sent = append(records, total(1000+port, 60*minute, 60*minute, 100)), sent+100
		}
		b.now = b.now.Add(time.Minute)
		for _, f := range b.send(ipfix.message(0, ipfix.flows(256, records...))) {
			got += f.Bytes
		}
	}
	if snapshot, _ := b.MarshalBinary(); got != sent || len(snapshot) > 100*60 || len(b.problems) == 0 {
		t.Errorf("got %d of %d bytes, with a snapshot of %d and %d problems", got, sent, len(snapshot), len(b.problems))
	}
	b.problems = nil
}

func TestRunningTotalsStartAnewWithEachImport(t *testing.T) {
	b := plain(t)
	for _, shift := range []time.Duration{time.Hour, 2 * time.Hour} {
		d := b.datagram(router, ipfix.message(0, ipfix.flows(256, total(1, 0, 60, 100), total(1, 0, 120, 250))))
		d.Shift = shift
		expect(t, b.Decode(nil, d), has{"Bytes": 100}, has{"Bytes": 150})
	}
}

func TestResettingExporterWithMostlySteadyFlowsCountsInFull(t *testing.T) {
	rng, b := rand.New(rand.NewPCG(1, 0)), plain(t)
	for minute := range uint64(30) {
		var records []record
		var sent, got uint64
		for port := range uint64(100) {
			bytes := uint64(5000)
			if port < 10 {
				bytes += rng.Uint64N(5000)
			}
			records, sent = append(records, total(port, 0, 60*minute, bytes)), sent+bytes
		}
		for _, f := range b.send(ipfix.message(0, ipfix.flows(256, records...))) {
			got += f.Bytes
		}
		if got != sent && minute != 1 { // the first falls come then
			t.Fatalf("minute %d: got %d of %d bytes", minute, got, sent)
		}
	}
}
